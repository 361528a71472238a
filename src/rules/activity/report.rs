//! What a message says about an activity.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::cursor::KeyUses;
use super::slot::{FilterError, Mark, Moment};
use crate::base::{EventKey, Json, Millis, Occurrence, Text, Timestamp};
use crate::rules::condition::{Evaluation, MAX_TREE_SIZE};
use crate::rules::{
    Activity, AmendmentRecord, AppliedChanges, Head, LoopCursor, MemberState, MemberStatus,
    Outcome, Patience, Reminder, State, Tally,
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
    pub activity: &'a Activity,
    pub head: &'a Head,
    pub context: Option<&'a Json>,
    /// Present in a completion.
    pub outcome: Option<Outcome>,
    /// When it completed, or when the notice was due.
    pub time: Timestamp,
    /// Oldest first.
    pub events: Vec<(&'a EventKey, &'a Occurrence)>,
    pub missing: Vec<Unsatisfied<'a>>,
    /// How many wait records it had.
    pub total: u32,
    /// Those that had been applied, oldest first.
    pub amendments: Vec<(&'a AmendmentRecord, &'a AppliedChanges)>,
    /// The names of the members that were met, in order of time. A flat activity has none.
    pub met: Option<Vec<Text>>,
    pub reason: Option<&'a Text>,
    pub cancelled_by: Option<(&'a EventKey, &'a Occurrence)>,
    /// Present in a completion, unless the activity is too large for a loop.
    pub next_cursor: Option<LoopCursor>,
    pub top: MemberStatus<'a>,
    pub cancel_on: MemberStatus<'a>,
}

/// A wait record that was not met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsatisfied<'a> {
    pub key: &'a EventKey,
    pub filter: Option<&'a str>,
    /// The first event by then on which an expression failed.
    pub error: Option<&'a FilterError>,
    /// Absent while it waits for its turn.
    pub start: Option<Moment<'a>>,
    /// From when its events count, if an amendment added it.
    pub since: Option<Timestamp>,
    /// How many events count towards it, if it may need several.
    pub seen: Option<u64>,
    pub sum: Option<String>,
}

impl Activity {
    /// Every page must be loaded.
    pub fn report<'a>(&'a self, activity_id: &'a str, kind: &'a MessageKind) -> Report<'a> {
        self.report_by(activity_id, kind, Timestamp::MAX)
    }

    /// Like [`Self::report`], for a waiting activity whose input is read up to `read`. A quiet
    /// period that ends later is not met yet.
    pub fn report_by<'a>(
        &'a self,
        activity_id: &'a str,
        kind: &'a MessageKind,
        read: Timestamp,
    ) -> Report<'a> {
        let head = &self.head;
        let deadline = head.deadline.as_ref().map_or(Timestamp::MAX, |deadline| deadline.at);
        let (outcome, time) = match (kind, head.state) {
            (MessageKind::Reminder(reminder), _) => (None, deadline - reminder.before),
            (MessageKind::DeadlinePassed, _) => (None, deadline),
            (MessageKind::Completion, State::Closed { outcome, decided_at, .. }) => {
                (Some(outcome), decided_at)
            }
            (MessageKind::Completion, State::Waiting) => (None, Timestamp::MAX),
        };
        let cancellation =
            head.cancellation.as_ref().filter(|_| outcome == Some(Outcome::Cancelled));

        let (condition, mut evaluation) = (self.condition(), self.evaluation());
        if outcome.is_none() {
            evaluation.timers.1 = evaluation.timers.1.min(read);
        }
        let start = Moment::before(head.since());
        let status = |root, met: Option<Moment<'a>>, end: Moment<'a>| {
            let end = end.min(Moment::after(head.until()));
            evaluation.status(root, start, met.map_or(end, |met| met.min(end)))
        };
        // A cancel wins against whatever has the same timestamp.
        let end = if cancellation.is_some() { Moment::before(time) } else { Moment::after(time) };
        let (top, cancel_on) = (&condition.top, &condition.cancel_on);
        let mut top = status(top, head.top_met(evaluation, top), end);
        let cancels =
            cancel_on.members().first().and_then(|_| evaluation.first_met(cancel_on, start));
        let is_by_command = cancellation.is_some_and(|cancellation| cancellation.slot.is_none());
        let cancel_on =
            status(cancel_on, cancels, if is_by_command { end } else { Moment::after(time) });
        // The notice of a deadline that was past at registration may follow a seal of that millisecond.
        let is_sealed_later = || {
            self.applied_by(Timestamp::MAX)
                .iter()
                .any(|(own, changes)| changes.sealed && own.time > time)
        };
        let is_open = head.is_open() || (outcome.is_none() && is_sealed_later());
        top.met = top.met.filter(|_| !is_open);
        if !is_open {
            drop_surplus(&mut top);
        }

        let marks_of = |status: &MemberStatus<'a>| {
            let mut marks = Vec::with_capacity(status.members.len());
            status.add_events(&mut marks);
            marks.sort_by_key(|&(slot, mark): &(u32, &Mark)| (mark.moment(), slot));
            marks
        };
        let event = |&(slot, mark): &(u32, &'a Mark)| Some((&self.slot(slot)?.key, &mark.event));
        let marks = marks_of(&top);
        let cancelling = match cancellation.and_then(|cancellation| cancellation.slot) {
            Some(_) => marks_of(&cancel_on),
            None => Vec::new(),
        };
        let has_cursor = outcome.is_some() && head.slots as usize <= MAX_TREE_SIZE;
        Report {
            activity_id,
            kind,
            activity: self,
            head,
            total: top.records(),
            amendments: self.applied_by(if outcome.is_some() { Timestamp::MAX } else { time }),
            context: self.context.as_ref(),
            outcome,
            time: time.max(head.registered_at),
            missing: self.unsatisfied(&top, time),
            met: head.is_tree.then(|| names_met([&top, &cancel_on])),
            reason: cancellation.and_then(|cancellation| cancellation.reason.as_ref()),
            cancelled_by: cancelling.last().and_then(event),
            next_cursor: has_cursor
                .then(|| self.next_cursor(marks.iter().chain(&cancelling), time)),
            events: marks.iter().filter_map(event).collect(),
            top,
            cancel_on,
        }
    }

    fn applied_by(&self, time: Timestamp) -> Vec<(&AmendmentRecord, &AppliedChanges)> {
        let logged = self.log.values().filter(|record| record.time <= time);
        let mut applied =
            Vec::from_iter(logged.filter_map(|one| Some((one, one.result.as_ref().ok()?))));
        applied.sort_by_key(|(record, _)| record.number);
        applied
    }

    pub(in crate::rules) fn evaluation(&self) -> Evaluation<'_> {
        let cursor = self.condition.as_ref().and_then(|condition| condition.cursor.as_ref());
        // The events of an earlier round are hidden, which must not pass for silence.
        let round_before = self.head.triggered.as_ref().and_then(|own| own.after.as_ref());
        let earlier_end = cursor.map(LoopCursor::ended).or(round_before.map(|end| end.time));
        let from = earlier_end.unwrap_or(Timestamp::MIN);
        Evaluation {
            slots: &self.slots,
            timers: (from, self.head.until()),
            since: self.head.since(),
        }
    }

    /// How many of a tree's top members are met. A quiet period inside it may have ended unseen, so
    /// none is counted.
    pub(in crate::rules) fn members_met_by_events(&self) -> u32 {
        let mut evaluation = self.evaluation();
        evaluation.timers.1 = Timestamp::MIN;
        let (start, end) = (Moment::before(self.head.since()), Moment::after(Timestamp::MAX));
        evaluation.status(&self.condition().top, start, end).met_members().len() as u32
    }

    /// The wait records under `status` that are not met, with their errors up to the time `by`.
    pub fn unsatisfied<'a>(
        &'a self,
        status: &MemberStatus<'a>,
        by: Timestamp,
    ) -> Vec<Unsatisfied<'a>> {
        let mut all = Vec::new();
        status.visit_unwaived(&mut |member| {
            if let (MemberState::Record { slot, tally, seen, sum }, None) =
                (&member.state, member.met)
                && let Some(slot) = self.slot(*slot)
            {
                all.push(Unsatisfied {
                    key: &slot.key,
                    filter: self.filter(slot),
                    error: slot.error.as_deref().filter(|error| error.time <= by),
                    start: member.start,
                    since: slot.since(),
                    seen: (*tally != Tally::FIRST).then_some(*seen),
                    sum: sum.clone(),
                });
            }
        });
        all
    }

    fn next_cursor<'a>(
        &'a self,
        used: impl Iterator<Item = &'a (u32, &'a Mark)>,
        ended: Timestamp,
    ) -> LoopCursor {
        let mut keys = self.key_uses(ended);
        for &(slot, mark) in used {
            keys[slot as usize].used.push(&mark.event);
        }
        let inherited = self.condition.as_ref().and_then(|condition| condition.cursor.clone());
        let mut cursor = inherited.unwrap_or_else(|| LoopCursor::new(self.head.since()));
        cursor.advance(
            KeyUses::new(keys),
            ended.max(self.head.registered_at),
            self.patience() == Patience::Tolerance,
        );
        cursor
    }
}

/// One event may meet more records of the top than it needs. The rest count as missing.
fn drop_surplus(top: &mut MemberStatus) {
    if let MemberState::Group { need } = top.state
        && top.members.len() > need as usize
    {
        for (_, place) in top.met_members().into_iter().skip(need as usize) {
            if let member @ MemberStatus {
                state: MemberState::Record { .. },
                name: None,
                is_waived: false,
                ..
            } = &mut top.members[place]
            {
                member.met = None;
            }
        }
    }
}

fn names_met(roots: [&MemberStatus; 2]) -> Vec<Text> {
    fn add<'a>(status: &'a MemberStatus, all: &mut Vec<(Moment<'a>, &'a Text)>) {
        // A group comes after the member that made it met.
        status.members.iter().for_each(|member| add(member, all));
        all.extend(status.met.zip(status.name.as_ref()));
    }
    let (mut all, mut seen) = (Vec::new(), foldhash::HashSet::default());
    roots.into_iter().for_each(|root| add(root, &mut all));
    all.sort_by_key(|&(met, _)| met);
    all.into_iter().filter(|(_, name)| seen.insert(*name)).map(|(_, name)| name.clone()).collect()
}

impl Report<'_> {
    /// The `since` for the next round of a loop.
    pub fn next_since(&self) -> Timestamp {
        self.events.last().map_or(self.head.since(), |(_, last)| last.time + Millis(1))
    }

    /// How many wait records were met.
    pub fn satisfied(&self) -> usize {
        self.total as usize - self.missing.len()
    }
}
