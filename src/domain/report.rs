//! What a message says about an activity.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::{
    Activity, EventKey, FilterError, Head, Json, Millis, Occurrence, Outcome, Reminder, Slot,
    State, Text, Timestamp,
};

/// The messages that an activity can give rise to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MessageKind {
    Completion,
    Reminder(Reminder),
    DeadlinePassed,
}

/// An activity as it stood at the time that a message is about. Marks from after that time are
/// left out, so the report does not depend on how far reading had got.
#[derive(Debug)]
pub struct Report<'a> {
    pub activity_id: &'a str,
    pub kind: &'a MessageKind,
    pub head: &'a Head,
    pub context: Option<&'a Json>,
    /// Present in a completion.
    pub outcome: Option<Outcome>,
    /// When it completed, or when the notice was due.
    pub time: Timestamp,
    /// Oldest first.
    pub events: Vec<(&'a EventKey, &'a Occurrence)>,
    pub missing: Vec<Unsatisfied<'a>>,
    pub reason: Option<&'a Text>,
    pub cancelled_by: Option<(&'a EventKey, &'a Occurrence)>,
}

/// A wait record that no event had satisfied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsatisfied<'a> {
    pub key: &'a EventKey,
    pub filter: Option<&'a str>,
    /// The first event by then on which the filter failed.
    pub error: Option<&'a FilterError>,
}

impl Activity {
    fn unsatisfied<'a>(&'a self, slot: &'a Slot, by: Timestamp) -> Unsatisfied<'a> {
        let error = slot.error.as_deref().filter(|error| error.time <= by);
        Unsatisfied { key: &slot.key, filter: self.filter(slot), error }
    }

    /// The records of `cancel_on`, whose pages are loaded.
    pub fn cancel_on(&self) -> Vec<Unsatisfied<'_>> {
        let slots = self.slots().skip(self.head.total as usize);
        slots.map(|(_, slot)| self.unsatisfied(slot, Timestamp::MAX)).collect()
    }

    /// Every page must be loaded.
    pub fn report<'a>(&'a self, activity_id: &'a str, kind: &'a MessageKind) -> Report<'a> {
        let head = &self.head;
        let deadline = head.deadline.as_ref().map_or(Timestamp::MAX, |deadline| deadline.at);
        let (outcome, time) = match (kind, head.state) {
            (MessageKind::Reminder(reminder), _) => (None, deadline - reminder.before),
            (MessageKind::DeadlinePassed, _) => (None, deadline),
            (MessageKind::Completion, State::Closed { outcome, decided_at, .. }) => {
                (Some(outcome), decided_at)
            }
            (MessageKind::Completion, State::Opening | State::Open) => (None, Timestamp::MAX),
        };
        let cancellation =
            head.cancellation.as_ref().filter(|_| outcome == Some(Outcome::Cancelled));

        let waits = || self.slots().take(head.total as usize);
        let mut marks: Vec<_> = waits()
            .filter_map(|(number, slot)| Some((number, &slot.key, slot.mark.as_ref()?)))
            .filter(|(_, _, mark)| {
                mark.time < time || (mark.time == time && cancellation.is_none())
            })
            .collect();
        marks.sort_by_key(|(_, _, mark)| mark.order());
        marks.truncate(head.need as usize);
        let mut reported = vec![false; head.total as usize];
        for (number, _, _) in &marks {
            reported[*number as usize] = true;
        }

        Report {
            activity_id,
            kind,
            head,
            context: self.context.as_ref(),
            outcome,
            time: time.max(head.registered_at),
            events: marks.into_iter().map(|(_, key, mark)| (key, mark)).collect(),
            missing: waits()
                .filter(|(n, _)| !reported[*n as usize])
                .map(|(_, slot)| self.unsatisfied(slot, time))
                .collect(),
            reason: cancellation.and_then(|cancellation| cancellation.reason.as_ref()),
            cancelled_by: cancellation
                .and_then(|cancellation| self.slot(cancellation.slot?))
                .and_then(|slot| Some((&slot.key, slot.mark.as_ref()?))),
        }
    }
}

impl Report<'_> {
    /// The `since` for the next round of a loop.
    pub fn next_since(&self) -> Timestamp {
        self.events.last().map_or(self.head.since(), |(_, last)| last.time + Millis(1))
    }
}
