//! Registrations that are accepted, though they hardly mean what they say.

use serde::{Deserialize, Serialize};

/// Each is a bit in the stored format. Stored activities may have bits 5 to 7 set, which mean nothing,
/// so the next warning is `= 8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistrationWarning {
    NoEvents,
    RepeatedRecord,
    AlsoCancels,
    NoTime,
    SkippedReminder,
}

impl RegistrationWarning {
    const ALL: [Self; 5] = {
        use RegistrationWarning::*;
        [NoEvents, RepeatedRecord, AlsoCancels, NoTime, SkippedReminder]
    };

    pub fn code(self) -> &'static str {
        match self {
            Self::NoEvents => "no-events",
            Self::RepeatedRecord => "repeated-record",
            Self::AlsoCancels => "also-cancels",
            Self::NoTime => "no-time",
            Self::SkippedReminder => "skipped-reminder",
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

    pub fn is_empty(self) -> bool {
        self.iter().next().is_none()
    }

    pub fn iter(self) -> impl Iterator<Item = RegistrationWarning> {
        RegistrationWarning::ALL.into_iter().filter(move |&one| self.0 & (1 << one as u32) != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_5_to_7_of_a_stored_set_mean_nothing() {
        let stored = |bits: u32| -> RegistrationWarnings {
            postcard::from_bytes(&postcard::to_stdvec(&bits).unwrap()).unwrap()
        };
        assert!(stored(0b1110_0000).is_empty());
        assert_eq!(
            Vec::from_iter(stored(0b1111_0000).iter()),
            [RegistrationWarning::SkippedReminder]
        );
    }
}
