//! The compiled filters that a thread keeps, since compiling costs hundreds of evaluations.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::program::Program;

/// The weight that a thread keeps: 10,000 filters of 290 bytes, or 26,000 of 30.
const CAPACITY: usize = 4 << 20;

thread_local! {
    static COMPILED: RefCell<Cache<Rc<Program>>> = RefCell::new(Cache::new(CAPACITY));
}

pub fn compiled(source: &str) -> Result<Rc<Program>, String> {
    COMPILED.with_borrow_mut(|cache| cache.get_or(source, || Program::compile(source).map(Rc::new)))
}

/// A tree's size follows the length of its source, and even the smallest has some.
fn weight(source: &str) -> usize {
    source.len() + 128
}

struct Cache<T> {
    entries: HashMap<Box<str>, T>,
    weight: usize,
    capacity: usize,
}

impl<T: Clone> Cache<T> {
    fn new(capacity: usize) -> Self {
        Self { entries: HashMap::new(), weight: 0, capacity }
    }

    fn get_or(
        &mut self,
        source: &str,
        make: impl FnOnce() -> Result<T, String>,
    ) -> Result<T, String> {
        if let Some(known) = self.entries.get(source) {
            return Ok(known.clone());
        }
        let made = make()?;
        self.entries.insert(source.into(), made.clone());
        self.weight += weight(source);
        // An eighth of a full cache outweighs any one filter.
        if self.weight > self.capacity {
            self.evict();
        }
        Ok(made)
    }

    /// Drops every eighth entry, which the map's order makes a random choice. The waits of a key
    /// are visited in a cycle, so dropping the oldest would drop each just before it is needed.
    fn evict(&mut self) {
        let mut places = (0..8).cycle();
        self.entries.retain(|_, _| places.next() != Some(0));
        self.weight = self.entries.keys().map(|source| weight(source)).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks up `count` different sources of `length` bytes, and returns how many were absent.
    fn misses(cache: &mut Cache<()>, count: usize, length: usize) -> usize {
        let mut misses = 0;
        for number in 0..count {
            let make = || {
                misses += 1;
                Ok(())
            };
            cache.get_or(&format!("{number:length$}"), make).unwrap();
        }
        misses
    }

    #[test]
    fn ten_thousand_different_filters_are_compiled_once() {
        let mut cache = Cache::new(CAPACITY);
        assert_eq!([(); 2].map(|()| misses(&mut cache, 10_000, 290)), [10_000, 0]);
    }

    #[test]
    fn a_cache_that_overflows_drops_an_eighth() {
        // A source of 72 bytes weighs 200.
        let mut cache = Cache::new(799 * 200);
        misses(&mut cache, 799, 72);
        assert_eq!(cache.entries.len(), 799);
        misses(&mut cache, 800, 72);
        assert_eq!((cache.entries.len(), cache.weight), (700, 700 * 200));
    }
}
