//! What amendments have done to one member of a condition.
//!
//! Nothing is ever taken out of an activity. Each change has its time, so the condition can still
//! be evaluated as it stood at any moment.

use serde::{Deserialize, Serialize};

use crate::base::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// Absent if the registration gave the member.
    pub added: Option<Addition>,
    pub waived: Option<Timestamp>,
    pub removed: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addition {
    /// How many amendments the activity had applied before the one that brought it.
    pub amendment: u32,
    /// Its events count from this time.
    pub since: Timestamp,
    /// Absent if it repeats a plain record that its group had already.
    pub joined: Option<Timestamp>,
}

impl Membership {
    pub fn of(stored: &Option<Box<Self>>) -> Self {
        stored.as_deref().copied().unwrap_or_default()
    }

    pub fn is_present_at(&self, time: Timestamp) -> bool {
        self.added.is_none_or(|added| added.joined.is_some_and(|joined| joined <= time))
            && self.removed.is_none_or(|removed| removed > time)
    }

    /// When it was waived or removed, or else never.
    pub fn excused_at(&self) -> Timestamp {
        self.waived.into_iter().chain(self.removed).fold(Timestamp::MAX, Ord::min)
    }

    /// After all the amendments that have been applied.
    pub fn is_present(&self) -> bool {
        self.is_present_at(Timestamp::MAX)
    }
}
