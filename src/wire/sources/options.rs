//! What every format needs besides the record.

use std::cell::RefCell;

use super::{Only, Selector};
use crate::domain::Limits;

#[derive(Clone, Copy)]
pub struct ReadOptions<'a> {
    pub only: Option<&'a Only>,
    /// Where the match key of a CloudEvent is, if not in `subject`.
    pub match_key: &'a [Selector],
    /// Where the time of a CloudEvent or a native event is, if not in the record's timestamp.
    pub time: &'a [Selector],
    pub limits: &'a Limits,
    /// A schema has made JSON of the value, whatever its content type says.
    pub is_decoded: bool,
    /// Only `check` collects these.
    pub warnings: Option<&'a RefCell<Vec<String>>>,
}

impl ReadOptions<'_> {
    /// `find` runs only if warnings are collected.
    pub fn warn(self, find: impl FnOnce() -> Option<String>) {
        if let Some(warnings) = self.warnings {
            warnings.borrow_mut().extend(find());
        }
    }
}
