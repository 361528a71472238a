//! What an `activity_id` is given: commands and events, each with its place in the one order.

use serde::{Deserialize, Serialize};

use crate::base::{Data, Digest, EventKey, Occurrence, Refusal, Source, Text, Timestamp};
use crate::rules::{
    Activity, Amend, CommandPlace, Firing, Labels, Moment, OwnedMoment, RefusedCommand, Rules,
};

/// A command from the commands topic or from a trigger.
#[derive(Clone, Debug, PartialEq)]
pub struct TimedCommand {
    pub time: Timestamp,
    /// Its record, or that of the event which fired its trigger.
    pub source: Source,
    pub firing: Option<Box<Firing>>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Without labels, it is a cancel by id.
    Cancel {
        reason: Option<Text>,
        labels: Labels,
    },
    Register(Box<Activity>),
    Unfit(Box<UnfitRegistration>),
    Amend(Box<Amend>),
}

/// A registration that cannot start an activity. It is refused only if its id is free, since it may
/// repeat one that was accepted when there was room, or under other limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnfitRegistration {
    pub digest: Digest,
    pub refusal: Refusal,
    /// Where it would have started, if it is a round.
    pub round: Option<OwnedMoment>,
}

/// What comes first among the commands of one millisecond. Events follow them all, and then timers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Cancel,
    Registration,
    Amendment,
}

/// An event with its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyedEvent {
    pub key: EventKey,
    pub event: Occurrence,
    /// It has had its turn, and is kept only for a command that may look back to it.
    pub is_applied: bool,
}

/// News that an event repeats one which is earlier, but was read after it. The event and the commands
/// of its triggers are then void.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    pub time: Timestamp,
    pub source: Source,
    /// As [`Firing::event`].
    pub number: u16,
    pub key: EventKey,
    pub id: Text,
}

impl TimedCommand {
    pub fn rank(&self) -> Rank {
        match self.action {
            Action::Cancel { .. } => Rank::Cancel,
            Action::Register(_) | Action::Unfit(_) => Rank::Registration,
            Action::Amend(_) => Rank::Amendment,
        }
    }

    /// No two commands have the same.
    pub fn order(&self) -> (Timestamp, Rank, &Source, Option<(u16, u8)>) {
        let firing = self.firing.as_ref().map(|firing| (firing.event, firing.number));
        (self.time, self.rank(), &self.source, firing)
    }

    pub fn place(&self) -> CommandPlace {
        self.firing
            .as_deref()
            .map_or_else(|| CommandPlace::of(&self.source), CommandPlace::of_firing)
    }

    pub fn activity(&self) -> Option<&Activity> {
        if let Action::Register(activity) = &self.action { Some(activity) } else { None }
    }

    /// The moment of the event that starts a round, if it is the registration of one.
    pub fn round(&self) -> Option<Moment<'_>> {
        match &self.action {
            Action::Register(activity) if activity.head.rearms() => Some(activity.head.start()),
            Action::Unfit(unfit) => unfit.round.as_ref().map(OwnedMoment::borrowed),
            _ => None,
        }
    }

    /// The keys that it would wait on, each once.
    pub fn keys(&self) -> Vec<&EventKey> {
        match &self.action {
            Action::Register(activity) => activity.keys_of(0..activity.head.slots),
            Action::Amend(amend) => amend.added_keys(),
            Action::Cancel { .. } | Action::Unfit(_) => Vec::new(),
        }
    }

    /// The time of the earliest event that it could count, or narrowly miss.
    pub fn reach(&self, rules: &Rules) -> Option<Timestamp> {
        let since = match &self.action {
            Action::Register(activity) => activity.head.since(),
            Action::Amend(amend) if amend.adds() => {
                self.time - amend.lookback.min(rules.event_window)
            }
            _ => return None,
        };
        Some(since - rules.tolerance)
    }

    /// Makes a registration one that is refused if its id is free.
    pub fn make_unfit(&mut self, refusal: Refusal) {
        if let Some(activity) = self.activity() {
            let (digest, round) = (activity.head.digest, self.round().map(Moment::to_owned));
            self.action = Action::Unfit(Box::new(UnfitRegistration { digest, refusal, round }));
        }
    }

    pub fn refused(&self, refusal: Refusal) -> RefusedCommand {
        let amendment_id =
            if let Action::Amend(amend) = &self.action { Some(amend.id.clone()) } else { None };
        let firing = self.firing.as_deref().cloned();
        RefusedCommand { amendment_id, time: self.time, place: self.place(), firing, refusal }
    }
}

impl KeyedEvent {
    /// One record can have several events, and any of them can be delivered twice.
    pub(in crate::rules) fn identity(&self) -> impl Ord {
        let Occurrence { id, origin, raised_by, data, .. } = &self.event;
        let small = if let Data::Kept(json) = data { Some(json) } else { None };
        let large = data.large().map(|large| large.digest);
        (self.event.order(), &self.key, id, origin, raised_by, small, large)
    }
}

impl Repeat {
    pub fn is_of_event(&self, key: &EventKey, event: &Occurrence) -> bool {
        event.source == self.source && *key == self.key && event.id.as_ref() == Some(&self.id)
    }

    pub fn is_of_command(&self, command: &TimedCommand) -> bool {
        let firing = command.firing.as_ref();
        firing.is_some_and(|firing| firing.source == self.source && firing.event == self.number)
    }
}
