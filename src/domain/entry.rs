//! What an `activity_id` stands for, and what commands do to that.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::{
    Activity, Digest, Millis, Progress, Refusal, RegistrationId, Rules, Source, Text, Timestamp,
};

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is an activity")]
pub enum Entry {
    #[default]
    Free,
    Cancelled(EarlyCancels),
    Activity(Activity),
    Restored(Restored),
}

/// Cancels that found no registration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlyCancels {
    earliest: (Timestamp, Option<Text>),
    /// Still counts when the earliest is older than the history period.
    latest: (Timestamp, Option<Text>),
}

/// A completed activity that is known only from its completion, after a rebuild.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restored {
    pub digest: Digest,
    pub closed_at: Timestamp,
    pub completion: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The activity is this record's, and its subscriptions must be made.
    Subscribe,
    /// The same command has been accepted before.
    Repeat,
    Refused(Refusal),
}

impl Entry {
    /// Applies a registration with the timestamp `at`. `create` is called only if the id is free.
    pub fn register(
        &mut self,
        registration: RegistrationId,
        digest: Digest,
        at: Timestamp,
        rules: &Rules,
        create: impl FnOnce() -> Result<Activity, Refusal>,
    ) -> Admission {
        if self.rerun(registration) {
            return Admission::Subscribe;
        }
        match self.claim(at, rules) {
            Some(known) if known == digest => Admission::Repeat,
            Some(_) => Admission::Refused(Refusal::conflict(rules.history)),
            None => match create() {
                Ok(mut activity) => {
                    if let Self::Cancelled(cancels) = self {
                        for (time, reason) in [&cancels.earliest, &cancels.latest] {
                            if *time + rules.history >= at {
                                activity.head.cancel(*time, reason.as_ref());
                            }
                        }
                    }
                    *self = Self::Activity(activity);
                    Admission::Subscribe
                }
                Err(refusal) => Admission::Refused(refusal),
            },
        }
    }

    /// Whether `registration` created this activity and must run its steps again. Only the
    /// record that created an activity does so: Kafka redelivers it until a run has finished.
    pub fn rerun(&mut self, registration: RegistrationId) -> bool {
        let Some(activity) = self.waiting(registration) else {
            return false;
        };
        activity.head.repeated = true;
        true
    }

    /// Applies a cancel command with the timestamp `time`.
    pub fn cancel(&mut self, time: Timestamp, reason: Option<&Text>, rules: &Rules) {
        let cancel = (time, reason.cloned());
        if self.is_history(time, rules) {
            *self = Self::Free;
        }
        match self {
            Self::Free => {
                *self = Self::Cancelled(EarlyCancels { earliest: cancel.clone(), latest: cancel });
            }
            Self::Cancelled(cancels) if time < cancels.earliest.0 => cancels.earliest = cancel,
            Self::Cancelled(cancels) if time > cancels.latest.0 => cancels.latest = cancel,
            Self::Activity(activity) => activity.head.cancel(time, reason),
            Self::Cancelled(_) | Self::Restored(_) => {}
        }
    }

    /// The activity, if `registration` created it and it has not closed.
    pub fn waiting(&mut self, registration: RegistrationId) -> Option<&mut Activity> {
        match self {
            Self::Activity(activity)
                if activity.head.registration == registration && !activity.head.is_closed() =>
            {
                Some(activity)
            }
            _ => None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Activity(activity) if !activity.head.is_closed())
    }

    /// The frontier at which the entry needs another look: to decide an activity, or to drop
    /// anything else. A closed activity is dropped only after its completion is published.
    pub fn timer(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        match self {
            Self::Free => None,
            Self::Cancelled(cancels) => Some(rules.forgets(cancels.latest.0)),
            Self::Activity(activity) => activity.head.timer(progress, rules),
            Self::Restored(restored) => Some(rules.forgets(restored.closed_at)),
        }
    }

    /// The digest of the registration that has the id at `time`.
    pub fn claim(&self, time: Timestamp, rules: &Rules) -> Option<Digest> {
        match self {
            _ if self.is_history(time, rules) => None,
            Self::Activity(activity) => Some(activity.head.digest),
            Self::Restored(restored) => Some(restored.digest),
            Self::Free | Self::Cancelled(_) => None,
        }
    }

    /// Whether the id is free for a command with the timestamp `time`, however far sweeping has got.
    fn is_history(&self, time: Timestamp, rules: &Rules) -> bool {
        let closed_at = match self {
            Self::Activity(activity) => activity.head.closed_at(),
            Self::Restored(restored) => Some(restored.closed_at),
            Self::Free | Self::Cancelled(_) => None,
        };
        closed_at.is_some_and(|closed_at| closed_at + rules.history < time)
    }
}

impl Rules {
    /// The frontier at which no unread command can fall in a history period begun at `time`.
    pub fn forgets(&self, time: Timestamp) -> Timestamp {
        time + self.history + self.tolerance + Millis(1)
    }

    /// The time of the latest event that is more than a window before anything unread.
    pub fn outside_window(&self, frontier: Timestamp) -> Timestamp {
        frontier - self.event_window - self.tolerance - Millis(1)
    }
}
