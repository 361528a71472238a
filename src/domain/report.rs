//! What a message says about an activity.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::{
    Activity, EventKey, Head, Json, Millis, Occurrence, Outcome, Reminder, State, Text, Timestamp,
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
    /// Each with its filter.
    pub missing: Vec<(&'a EventKey, Option<&'a str>)>,
    pub reason: Option<&'a Text>,
    pub cancelled_by: Option<(&'a EventKey, &'a Occurrence)>,
}

impl Activity {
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
                .map(|(_, s)| (&s.key, self.filter(s)))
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
