//! The pieces in which a large activity is loaded, so that an input costs the same in any size.
//!
//! A page is chosen by a hash, and not by a slot's number. Whoever has an event's key or an
//! amendment's id then knows its page, without an index to keep.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cursor::key_hash;
use crate::base::EventKey;
use crate::rules::Slot;

/// About how many slots, or remembered items, a page has.
pub const PAGE: u32 = 16;

/// The order of the variants is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Part {
    /// With the filters and the condition.
    Context,
    Slots(u32),
    /// Amendments and event ids.
    Memory(u32),
}

/// The parts that are to be loaded before the rules can go on. Nothing has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lacking(pub BTreeSet<Part>);

impl Lacking {
    /// About how many bytes they will take in memory.
    pub fn weight(&self) -> usize {
        self.0.len() * PAGE as usize * size_of::<Slot>()
    }
}

/// How an activity is stored. What has no page is kept with its head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paging {
    pub has_context: bool,
    pub slot_pages: u32,
    pub memory_pages: u32,
}

/// The paging of an activity that has parts, and which of them are loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoadedParts {
    pub paging: Paging,
    pub loaded: BTreeSet<Part>,
}

impl Paging {
    pub fn parts(self) -> impl Iterator<Item = Part> {
        let context = self.has_context.then_some(Part::Context);
        let slots = (0..self.slot_pages).map(Part::Slots);
        context.into_iter().chain(slots).chain((0..self.memory_pages).map(Part::Memory))
    }

    pub(in crate::rules) fn len(self) -> usize {
        usize::from(self.has_context) + (self.slot_pages + self.memory_pages) as usize
    }

    pub fn page_of_key(self, key: &EventKey) -> Option<Part> {
        let hash = || u64::from_le_bytes(key_hash(key));
        (self.slot_pages > 0).then(|| Part::Slots((hash() % u64::from(self.slot_pages)) as u32))
    }

    pub fn page_of_memory(self, hash: u64) -> Option<Part> {
        Some(Part::Memory(hash.checked_rem(self.memory_pages.into())? as u32))
    }

    /// Whether its pages have come to hold twice what they should.
    pub fn is_outgrown_by(self, slots: u32, remembered: u32) -> bool {
        let has_outgrown = |pages: u32, items: u32| items > 2 * PAGE * pages.max(1);
        has_outgrown(self.slot_pages, slots) || has_outgrown(self.memory_pages, remembered)
    }
}
