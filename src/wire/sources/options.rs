//! What every format needs besides the record.

use std::cell::RefCell;

use super::select::Surroundings;
use super::{Only, Selector};
use crate::rules::Limits;

/// What differs for a record that `check` or a scenario only tries.
#[derive(Default)]
pub struct Trial {
    /// The value is written as the JSON that its schema would give.
    pub is_decoded: bool,
    /// The name of that schema's type.
    pub schema: Option<String>,
    /// What is valid, but perhaps not what was meant.
    pub warnings: RefCell<Vec<String>>,
}

#[derive(Clone, Copy)]
pub struct ReadOptions<'a> {
    pub only: Option<&'a Only>,
    /// Where the match key of a CloudEvent is, if not in `subject`.
    pub match_key: &'a [Selector],
    /// Where the time of a CloudEvent or a native event is, if not in the record's timestamp.
    pub time: &'a [Selector],
    pub limits: &'a Limits,
    pub around: Surroundings<'a>,
    /// A schema has made JSON of the value, whatever its content type says.
    pub is_decoded: bool,
    pub trial: Option<&'a Trial>,
}

impl ReadOptions<'_> {
    /// `find` runs only in a trial.
    pub fn warn(self, find: impl FnOnce() -> Option<String>) {
        if let Some(trial) = self.trial {
            trial.warnings.borrow_mut().extend(find());
        }
    }
}
