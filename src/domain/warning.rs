//! Registrations that are accepted, though they hardly mean what they say.

use serde::{Deserialize, Serialize};

/// The order is part of the stored format: add only at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistrationWarning {
    NoEvents,
    RepeatedRecord,
    AlsoCancels,
    NoTime,
    SkippedReminder,
    WholeDivision,
    TextComparison,
    UnlikeTypes,
}

impl RegistrationWarning {
    const ALL: [Self; 8] = {
        use RegistrationWarning::*;
        [
            NoEvents,
            RepeatedRecord,
            AlsoCancels,
            NoTime,
            SkippedReminder,
            WholeDivision,
            TextComparison,
            UnlikeTypes,
        ]
    };

    pub fn code(self) -> &'static str {
        match self {
            Self::NoEvents => "no-events",
            Self::RepeatedRecord => "repeated-record",
            Self::AlsoCancels => "also-cancels",
            Self::NoTime => "no-time",
            Self::SkippedReminder => "skipped-reminder",
            Self::WholeDivision => "whole-division",
            Self::TextComparison => "text-comparison",
            Self::UnlikeTypes => "unlike-types",
        }
    }

    /// The cause and the remedy.
    pub fn message(self) -> &'static str {
        match self {
            Self::NoEvents => {
                "events is empty, so the activity is satisfied at once, whatever its deadline and \
                 cancel_on say; to learn that something does not happen, wait for {\"quiet\": DURATION, \"events\": […]}"
            }
            Self::RepeatedRecord => {
                "a wait record is listed more than once, and one event satisfies all of its copies; \
                 to wait for several such events, give it a count"
            }
            Self::AlsoCancels => {
                "a wait record is in cancel_on too, so its event can only cancel the activity; \
                 remove one of the two, or tell them apart with where"
            }
            Self::NoTime => {
                "the deadline is before the time from which events count, so none can; give a later \
                 deadline, or a lookback"
            }
            Self::SkippedReminder => {
                "a reminder would be due before the registration, and is not sent; make it shorter \
                 than the time to the deadline"
            }
            Self::WholeDivision => {
                "a filter divides with /, which drops the remainder when both numbers are whole: \
                 120 / 7 is 17; write 7.0 or use decimal() to keep it, or use int() if that is meant"
            }
            Self::TextComparison => {
                "a filter compares strings that look like numbers as text, in which \"99\" is more \
                 than \"120\"; put decimal() around both sides"
            }
            Self::UnlikeTypes => {
                "a filter compares values of unlike types, such as a string and a number, which are \
                 never equal and have no order; write both sides alike"
            }
        }
    }
}

/// A set of warnings. No outcome depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistrationWarnings(u32);

impl RegistrationWarnings {
    pub fn insert(&mut self, warning: RegistrationWarning) {
        self.0 |= 1 << warning as u32;
    }

    pub fn add_all(&mut self, others: Self) {
        self.0 |= others.0;
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = RegistrationWarning> {
        RegistrationWarning::ALL.into_iter().filter(move |&one| self.0 & (1 << one as u32) != 0)
    }
}
