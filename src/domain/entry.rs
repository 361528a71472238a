//! What an `activity_id` stands for, and what commands do to that.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::{
    Activity, CommandPlace, Digest, Labels, Lookup, Messages, Millis, OwnedMoment, Progress,
    ReadAmendment, Refusal, RefusedCommand, RegistrationId, Rules, Source, Staging, Text,
    Timestamp, TriggeredEnd, amendment_hash,
};

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is an activity")]
pub enum Entry {
    #[default]
    Free,
    Early(EarlyCommands),
    Activity(Activity),
    Restored(Restored),
}

/// Commands that found no registration. It has at least one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EarlyCommands {
    pub cancels: Option<EarlyCancels>,
    /// In order of time.
    pub amendments: Vec<ReadAmendment>,
    /// The end of the triggered activity whose place these took.
    pub after: Option<OwnedMoment>,
}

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
    /// Stored after the rest, as format 1 had none.
    #[serde(skip)]
    pub details: RestoredDetails,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoredDetails {
    pub labels: Labels,
    /// The hashes of the ids of its amendments.
    pub amendments: Vec<[u8; 8]>,
    /// The completion may not have had room for them all.
    pub is_truncated: bool,
    pub triggered_end: Option<TriggeredEnd>,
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
    /// The amendments that were read before it may be `refused`.
    pub fn register(
        &mut self,
        registration: RegistrationId,
        digest: Digest,
        at: Timestamp,
        rules: &Rules,
        create: impl FnOnce() -> Result<Activity, Refusal>,
        refused: &mut Vec<RefusedCommand>,
    ) -> Admission {
        if self.rerun(registration) {
            return Admission::Subscribe;
        }
        match self.claim(at, rules) {
            Some(known) if known == digest => Admission::Repeat,
            Some(_) => Admission::Refused(Refusal::conflict(rules.history)),
            None => match create() {
                Ok(mut activity) => {
                    if let Self::Early(early) = self {
                        early.apply_to(&mut activity, rules, refused);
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
        self.make_room_for_command(time, rules);
        match self {
            Self::Early(EarlyCommands { cancels, .. }) => match cancels {
                None => *cancels = Some(EarlyCancels { earliest: cancel.clone(), latest: cancel }),
                Some(cancels) if time < cancels.earliest.0 => cancels.earliest = cancel,
                Some(cancels) if time > cancels.latest.0 => cancels.latest = cancel,
                Some(_) => {}
            },
            Self::Activity(activity) => activity.head.cancel(time, reason),
            Self::Free | Self::Restored(_) => {}
        }
    }

    /// Takes in an amendment. See [`Activity::stage`].
    pub fn amend(
        &mut self,
        read: &ReadAmendment,
        is_checkpointed: impl Fn(CommandPlace) -> bool,
        rules: &Rules,
    ) -> Staging {
        self.make_room_for_command(read.time, rules);
        match self {
            Self::Activity(activity) => return activity.stage(read, is_checkpointed, rules),
            Self::Restored(Restored { closed_at, details, .. }) => {
                let may_be_left_out = details.is_truncated && read.time <= *closed_at;
                if !may_be_left_out && !details.amendments.contains(&amendment_hash(&read.amend.id))
                {
                    return Staging::Refused(read.refused(Refusal::already_completed()));
                }
            }
            Self::Early(EarlyCommands { amendments, .. }) => {
                let order = |read: &ReadAmendment| (read.time, read.place);
                if let Err(place) = amendments.binary_search_by_key(&order(read), order) {
                    amendments.insert(place, read.clone());
                }
            }
            Self::Free => {}
        }
        Staging::Nothing
    }

    /// A command for an id that is free at its time waits for a registration.
    fn make_room_for_command(&mut self, time: Timestamp, rules: &Rules) {
        if matches!(self, Self::Free) || self.is_history(time, rules) {
            let end = match self {
                Self::Activity(activity) => activity.head.triggered_end(),
                Self::Restored(restored) => restored.details.triggered_end.take(),
                Self::Free | Self::Early(_) => None,
            };
            let after = end.map(|end| end.moment);
            *self = Self::Early(EarlyCommands { after, ..EarlyCommands::default() });
        }
    }

    /// Drops what the frontier has passed, if it is not an activity.
    pub fn expire(&mut self, progress: Progress, rules: &Rules, messages: &mut Messages) {
        let has_passed = |due: Timestamp| due <= progress.frontier.all;
        let is_over = match self {
            Self::Early(EarlyCommands { cancels, amendments, .. }) => {
                cancels.take_if(|cancels| has_passed(rules.forgets(cancels.latest.0)));
                let due =
                    amendments.partition_point(|read| has_passed(rules.gives_up_on(read.time)));
                messages.refusals.extend(amendments.drain(..due).map(|read| read.not_found()));
                cancels.is_none() && amendments.is_empty()
            }
            Self::Restored(restored) => has_passed(rules.forgets(restored.closed_at)),
            Self::Free | Self::Activity(_) => false,
        };
        if is_over {
            *self = Self::Free;
        }
    }

    pub fn labels(&self) -> Option<&Labels> {
        match self {
            Self::Activity(activity) => Some(&activity.head.labels),
            Self::Restored(restored) => Some(&restored.details.labels),
            Self::Free | Self::Early(_) => None,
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
            Self::Early(EarlyCommands { cancels, amendments, .. }) => {
                let cancels = cancels.iter().map(|cancels| rules.forgets(cancels.latest.0));
                cancels.chain(amendments.first().map(|first| rules.gives_up_on(first.time))).min()
            }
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
            Self::Free | Self::Early(_) => None,
        }
    }

    /// Whether the id is free for a command with the timestamp `time`, however far sweeping has got.
    fn is_history(&self, time: Timestamp, rules: &Rules) -> bool {
        let end = match self {
            Self::Activity(activity) => activity.head.end(),
            Self::Restored(restored) => Some(restored.end()),
            Self::Free | Self::Early(_) => None,
        };
        end.is_some_and(|end| end.time + rules.history < time)
    }
}

impl EarlyCommands {
    /// The registration subscribes for the records that these amendments add.
    pub(super) fn apply_to(
        &self,
        activity: &mut Activity,
        rules: &Rules,
        refused: &mut Vec<RefusedCommand>,
    ) {
        for (time, reason) in self.cancels.iter().flat_map(|both| [&both.earliest, &both.latest]) {
            if *time + rules.history >= activity.head.registered_at {
                activity.head.cancel(*time, reason.as_ref());
            }
        }
        for read in &self.amendments {
            match activity.stage(read, |_| false, rules) {
                Staging::Refused(refusal) => refused.push(refusal),
                _ => activity.has_subscribed((read.time, read.place), &Lookup::EveryPage),
            }
        }
    }
}

impl Rules {
    /// The frontier at which no unread registration can be the one for an amendment at `time`.
    fn gives_up_on(&self, time: Timestamp) -> Timestamp {
        self.passes(time + self.tolerance)
    }

    /// The frontier at which no unread command can fall in a history period begun at `time`.
    pub fn forgets(&self, time: Timestamp) -> Timestamp {
        time + self.history + self.tolerance + Millis(1)
    }

    /// The time of the latest event that is more than a window before anything unread.
    pub fn outside_window(&self, frontier: Timestamp) -> Timestamp {
        frontier - self.event_window - self.tolerance - Millis(1)
    }
}
