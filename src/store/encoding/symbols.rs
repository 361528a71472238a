//! Small numbers that stand for classes with their types, and for topics.
//!
//! A table only grows. Each element of an inbox has its own, and each shard has one for its state and
//! one for its held events. A symbol is used only after the shard has it, so
//! a snapshot or a replica that has a value also has its symbols. A connection may keep a copy,
//! because a shard that goes back also ends its connections or changes its token.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::base::Text;
use crate::store::{Shard, StoreError};

/// Further names, and longer ones, are written in full.
pub const MOST_SYMBOLS: usize = 1024;
const LONGEST: usize = 256;

pub const UNKNOWN_SYMBOL: StoreError = StoreError::Corrupt("a symbol");

pub type Name = (Text, Text);

#[derive(Default)]
pub struct Symbols {
    names: Vec<Name>,
    by_hash: HashMap<u64, u32>,
    /// Names that were written in full, and should get a symbol.
    wanted: Mutex<Vec<Name>>,
    /// It has one writer, which stores it with the values. So a new name gets its symbol at once.
    is_growing: bool,
}

/// Comparing with an empty text reads at a dangling address, which some processors take very long over.
fn is_named((own_first, own_second): &Name, first: &str, second: &str) -> bool {
    own_first == first
        && if second.is_empty() { own_second.is_empty() } else { own_second == second }
}

impl Symbols {
    pub fn new(names: Vec<Name>) -> Self {
        let mut symbols = Self::default();
        for ((first, second), number) in names.iter().zip(0..) {
            symbols.by_hash.insert(symbols.hash(first, second), number);
        }
        Self { names, ..symbols }
    }

    pub fn growing(names: Vec<Name>) -> Self {
        Self { is_growing: true, ..Self::new(names) }
    }

    pub fn names(&self) -> &[Name] {
        &self.names
    }

    /// All the names of a growing table, if it has new ones.
    pub fn grown(self) -> Option<Vec<Name>> {
        let new = self.wanted.into_inner();
        (!new.is_empty()).then(|| [self.names, new].concat())
    }

    fn hash(&self, first: &str, second: &str) -> u64 {
        self.by_hash.hasher().hash_one((first, second))
    }

    pub fn get(&self, number: u32) -> Option<&Name> {
        self.names.get(number as usize)
    }

    /// The symbol of a name that the table has.
    pub fn known(&self, first: &str, second: &str) -> Option<u32> {
        let is_it = |name: &Name| is_named(name, first, second);
        // Most namespaces have a few names, and comparing those costs less than one hash.
        let near = self.names.iter().take(6).position(is_it).map(|number| number as u32);
        near.or_else(|| {
            let number = *self.by_hash.get(&self.hash(first, second))?;
            self.get(number).is_some_and(is_it).then_some(number)
        })
    }

    pub fn find(&self, first: &str, second: &str) -> Option<u32> {
        self.known(first, second).or_else(|| self.want(first, second))
    }

    fn want(&self, first: &str, second: &str) -> Option<u32> {
        let is_it = |name: &Name| is_named(name, first, second);
        if self.by_hash.contains_key(&self.hash(first, second)) {
            return None;
        }
        let wanted = &mut *self.wanted.lock();
        let fits =
            self.names.len() + wanted.len() < MOST_SYMBOLS && first.len() + second.len() <= LONGEST;
        let place = wanted.iter().position(is_it).or_else(|| {
            fits.then(|| wanted.push((first.into(), second.into())))?;
            Some(wanted.len() - 1)
        });
        place.filter(|_| self.is_growing).map(|place| (self.names.len() + place) as u32)
    }
}

/// A connection's copy of each shard's table. Its forks share it.
#[derive(Clone)]
pub struct SymbolCache(Arc<Mutex<Vec<Arc<Symbols>>>>);

impl SymbolCache {
    pub fn new(shards: Shard) -> Self {
        Self(Arc::new(Mutex::new((0..shards).map(|_| Arc::default()).collect())))
    }

    pub fn of(&self, shard: Shard) -> Arc<Symbols> {
        self.0.lock()[usize::from(shard)].clone()
    }

    /// For each shard that has some, the names that were written in full since the last call.
    pub fn take_wanted(&self) -> Vec<(Shard, Vec<Name>)> {
        let take = |(shard, known): (Shard, &Arc<Symbols>)| {
            Some((shard, std::mem::take(&mut *known.wanted.lock()))).filter(|(_, w)| !w.is_empty())
        };
        (0..).zip(self.0.lock().iter()).filter_map(take).collect()
    }

    pub fn set(&self, shard: Shard, names: Vec<Name>) {
        let known = &mut self.0.lock()[usize::from(shard)];
        if names.len() > known.names.len() {
            *known = Arc::new(Symbols::new(names));
        }
    }
}
