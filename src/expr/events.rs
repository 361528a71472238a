//! Events that many filters will see.

use std::cell::OnceCell;

use super::values::{Parsed, event_value};
use crate::base::{EventKey, Occurrence};

/// Events of one key. Each is parsed when a filter first sees it, and stays parsed until this is
/// dropped, so give the same one to every activity that waits on the key.
pub struct KeyEvents<'a> {
    key: &'a EventKey,
    occurrences: &'a [Occurrence],
    /// Most keys meet no filter, and allocate nothing here.
    parsed: OnceCell<Box<[OnceCell<Parsed>]>>,
}

impl<'a> KeyEvents<'a> {
    /// `occurrences` are sorted by [`Occurrence::order`].
    pub fn new(key: &'a EventKey, occurrences: &'a [Occurrence]) -> Self {
        Self { key, occurrences, parsed: OnceCell::new() }
    }

    pub fn key(&self) -> &'a EventKey {
        self.key
    }

    pub fn occurrences(&self) -> &'a [Occurrence] {
        self.occurrences
    }

    pub(super) fn parsed(&self, place: usize) -> &Parsed {
        let cells =
            self.parsed.get_or_init(|| self.occurrences.iter().map(|_| OnceCell::new()).collect());
        cells[place].get_or_init(|| event_value(self.key, &self.occurrences[place]))
    }
}
