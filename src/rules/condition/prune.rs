//! Dropping the marks that can no longer matter, once every event up to some time has been read.
//!
//! Two things hold afterwards. Evaluating gives what it gave before, from that time on. And a slot that
//! had an event still has one, which tells a cursor that its key was not empty.

use std::ops::Range;

use super::evaluate::Evaluation;
use super::tally::{self, SUMMED_EVENTS, newest, unrepeated};
use super::tree::{Condition, Member, MemberKind};
use crate::base::{Millis, Timestamp};
use crate::rules::activity::slot::{Moment, Reading, Slot, Slots};
use crate::rules::{Membership, Tally};

/// The part of time in which a member's events count.
#[derive(Clone, Copy)]
struct Turn<'a> {
    /// Absent unless it is certain. It is then later than `settled`.
    start: Option<Moment<'a>>,
    /// Nothing up to here can change.
    settled: Moment<'a>,
    /// It ended at `settled`, as its step of a sequence was met.
    is_over: bool,
}

/// The places of the marks that one slot keeps, and a new reading for one of them.
struct Keep {
    slot: u32,
    places: Vec<usize>,
    reading: Option<(usize, Reading)>,
}

/// Returns whether any mark went.
pub fn prune(
    slots: &mut Slots,
    condition: &Condition,
    timers: (Timestamp, Timestamp),
    (since, settled): (Timestamp, Timestamp),
) -> bool {
    let turn = Turn {
        start: Some(Moment::before(since)),
        settled: Moment::after(settled),
        is_over: false,
    };
    let mut plan = Vec::new();
    for root in [&condition.top, &condition.cancel_on] {
        plan_member(Evaluation { slots, timers, since }, root, turn, &mut plan);
    }
    let mut has_dropped = false;
    for Keep { slot, places, reading } in plan {
        let Some(Slot { marks, .. }) = slots.get_mut(slot) else { continue };
        if let Some((place, reading)) = reading {
            marks[place].reading = reading;
        }
        let (before, mut each) = (marks.len(), 0..);
        let is_kept =
            |place| places.binary_search(&place).is_ok() || (places.is_empty() && place == 0);
        marks.retain(|_| each.next().is_some_and(is_kept));
        has_dropped |= marks.len() < before;
    }
    has_dropped
}

fn plan_member<'a>(
    evaluation: Evaluation<'a>,
    member: &Member,
    turn: Turn<'a>,
    plan: &mut Vec<Keep>,
) {
    let own = move |turn: Turn<'a>, membership: &_| Turn {
        start: turn.start.map(|at| evaluation.start_of(membership, at)),
        // A waiver comes before the events of its millisecond, and reports what there was by then.
        settled: turn.settled.min(Moment::before(Membership::of(membership).excused_at())),
        ..turn
    };
    let (evaluation, turn) = (evaluation.inside(member, turn.start), own(turn, &member.membership));
    match &member.kind {
        MemberKind::Records { slots, tally } => {
            let slots = slots.clone().filter_map(|n| Some((n, evaluation.slots.get(n)?)));
            plan.extend(slots.filter(|(_, slot)| slot.marks.len() > 1).map(|(number, slot)| {
                plan_record(number, slot, tally, own(turn, &slot.membership))
            }));
        }
        MemberKind::Group { members, .. } => {
            members.iter().for_each(|member| plan_member(evaluation, member, turn, plan));
        }
        MemberKind::Sequence(steps) => {
            let mut start = turn.start;
            for step in steps {
                let end = start.and_then(|start| evaluation.first_met(step, start));
                let end = end.filter(|&end| end <= turn.settled);
                let (settled, is_over) =
                    end.map_or((turn.settled, turn.is_over), |end| (end, true));
                plan_member(evaluation, step, Turn { start, settled, is_over }, plan);
                start = end;
            }
        }
        MemberKind::Quiet { length, slots } => plan_quiet(evaluation, *length, slots, turn, plan),
    }
}

fn plan_record(number: u32, slot: &Slot, tally: &Tally, turn: Turn) -> Keep {
    let early = slot.marks_through(turn.start.unwrap_or(turn.settled));
    let settled = slot.marks_through(turn.settled).max(early);
    let mut end = if turn.is_over { settled } else { slot.marks.len() };
    // The last few from before its turn stay, in case an earlier step's event breaks the tolerance.
    let mut places = Vec::from_iter(early.saturating_sub(tally.count() as usize)..early);
    let (own, mut reading) = (&slot.marks[early..settled], None);
    match tally {
        _ if turn.start.is_none() => {}
        Tally::Count { count, .. } => {
            let counted = unrepeated(&slot.marks[early..end]).take(*count as usize);
            places.extend(counted.map(|place| early + place));
            end = settled;
        }
        Tally::Latest { .. } => places.extend(newest(own).into_iter().map(|place| early + place)),
        Tally::Sum { .. } => {
            let standing = tally::standing(tally, own);
            let counted = Vec::from_iter(unrepeated(own).take(standing.marks.len()));
            let folded = counted.len().saturating_sub(SUMMED_EVENTS);
            places.extend(counted[folded..].iter().map(|place| early + place));
            if folded > 0 {
                let first = counted[folded];
                reading = tally::fold(&own[..=first]).map(|reading| (early + first, reading));
            }
            end = if standing.is_met { settled } else { end };
        }
    }
    places.extend(settled..end);
    Keep { slot: number, places, reading }
}

/// The last event that is known to come before the quiet period stands for all earlier ones. If an
/// earlier step's event then breaks the tolerance, the period starts late, and never too soon.
fn plan_quiet(
    evaluation: Evaluation,
    length: Millis,
    slots: &Range<u32>,
    turn: Turn,
    plan: &mut Vec<Keep>,
) {
    let (end, last) = turn.start.map(|start| evaluation.quiet_end(length, slots, start)).unzip();
    let passed =
        last.flatten().map(|(_, mark)| mark.moment()).or(turn.start).unwrap_or(turn.settled);
    let is_over = turn.is_over || end.is_some_and(|end| Moment::after(end) <= turn.settled);
    for (number, slot) in slots.clone().filter_map(|n| Some((n, evaluation.slots.get(n)?))) {
        let before = slot.marks_through(passed);
        let from = before.saturating_sub(1);
        plan.push(Keep {
            slot: number,
            places: Vec::from_iter(from..if is_over { before } else { slot.marks.len() }),
            reading: (before > 0).then_some((from, Reading::Run { from: Timestamp::MIN })),
        });
    }
}
