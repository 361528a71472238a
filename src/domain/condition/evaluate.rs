//! When a member is met, and by which events.

use std::ops::Range;

use smallvec::SmallVec;

use super::tally::{self, Transition, Transitions};
use super::tree::{Member, MemberKind};
use crate::domain::slot::{Mark, Moment, Pages, slot_in};
use crate::domain::{Millis, Tally, Text, Timestamp};

/// The marks of an activity whose pages are all loaded.
#[derive(Clone, Copy)]
pub struct Evaluation<'a> {
    pub pages: &'a Pages,
    /// No quiet period begins before the first of these times, or ends after the second.
    pub timers: (Timestamp, Timestamp),
}

/// A member as it stood at some moment.
#[derive(Debug)]
pub struct MemberStatus<'a> {
    pub name: Option<Text>,
    pub state: MemberState,
    /// Absent while it waits for its turn.
    pub start: Option<Moment<'a>>,
    pub met: Option<Moment<'a>>,
    /// Its own events that count towards it, each with its slot.
    pub marks: Vec<(u32, &'a Mark)>,
    pub members: Vec<Self>,
}

#[derive(Debug)]
pub enum MemberState {
    Record {
        slot: u32,
        tally: Tally,
        seen: u64,
        sum: Option<String>,
    },
    Group {
        need: u32,
    },
    Sequence,
    /// It ends then unless another event comes.
    Quiet {
        length: Millis,
        slots: Range<u32>,
        ends_at: Option<Timestamp>,
    },
}

impl<'a> Evaluation<'a> {
    /// Those of `slot` after `start`, and not after `end`.
    fn marks(self, slot: u32, start: Moment, end: Moment) -> &'a [Mark] {
        let Some(slot) = slot_in(self.pages, slot) else { return &[] };
        slot.marks.get(slot.marks_through(start)..slot.marks_through(end)).unwrap_or_default()
    }

    /// The first moment at which `member` is met, if it starts at `start`.
    pub fn first_met(self, member: &Member, start: Moment<'a>) -> Option<Moment<'a>> {
        let mut transitions = Transitions::new();
        self.transitions(member, start, &mut transitions);
        first_reaching(1, transitions).next().map(|(moment, _)| moment)
    }

    fn transitions(self, member: &Member, start: Moment<'a>, all: &mut Transitions<'a>) {
        match &member.kind {
            MemberKind::Records { slots, tally } => {
                for slot in slots.clone() {
                    tally::transitions(
                        tally,
                        self.marks(slot, start, Moment::after(Timestamp::MAX)),
                        all,
                    );
                }
            }
            MemberKind::Group { need: 0, .. } => all.push((start, true)),
            MemberKind::Group { need, members } => {
                let mut inner = Transitions::new();
                members.iter().for_each(|member| self.transitions(member, start, &mut inner));
                all.extend(first_reaching(*need, inner));
            }
            MemberKind::Sequence(steps) => {
                let end = steps.iter().try_fold(start, |start, step| self.first_met(step, start));
                all.extend(end.map(|end| (end, true)));
            }
            MemberKind::Quiet { length, slots } => {
                let (end, _) = self.quiet_end(*length, slots, start);
                all.extend((end <= self.timers.1).then_some((Moment::after(end), true)));
            }
        }
    }

    /// When the first quiet period after `start` ends, and the last event before it.
    pub fn quiet_end(
        self,
        length: Millis,
        slots: &Range<u32>,
        start: Moment,
    ) -> (Timestamp, Option<(u32, &'a Mark)>) {
        let of_slot = |slot| {
            let marks = self.marks(slot, start, Moment::after(Timestamp::MAX));
            marks.iter().map(move |mark| (slot, mark))
        };
        let mut runs = Vec::from_iter(slots.clone().flat_map(of_slot));
        runs.sort_by_key(|(_, mark)| mark.run_start());
        let (mut end, mut last) = (start.time.max(self.timers.0) + length, None::<(u32, &Mark)>);
        for (slot, mark) in runs {
            // As with a deadline, an event at the very end is in time.
            if mark.run_start() > end {
                break;
            }
            end = end.max(mark.event.time + length);
            if last.is_none_or(|(other, last)| (last.moment(), slot) < (mark.moment(), other)) {
                last = Some((slot, mark));
            }
        }
        (end, last)
    }

    /// How a group stood at `end`.
    pub fn status(self, group: &Member, start: Moment<'a>, end: Moment<'a>) -> MemberStatus<'a> {
        let mut all = Vec::with_capacity(1);
        self.add_status(group, Some(start), end, &mut all);
        all.swap_remove(0)
    }

    fn add_status(
        self,
        member: &Member,
        start: Option<Moment<'a>>,
        end: Moment<'a>,
        all: &mut Vec<MemberStatus<'a>>,
    ) {
        let unmet = |state| {
            let name = member.name.clone();
            MemberStatus { name, state, start, met: None, marks: Vec::new(), members: Vec::new() }
        };
        match &member.kind {
            MemberKind::Records { slots, tally } => all.extend(slots.clone().map(|slot| {
                let marks = start.map_or(&[][..], |start| self.marks(slot, start, end));
                let tally::Standing { marks, is_met, seen, sum } = tally::standing(tally, marks);
                let unreported =
                    sum.as_ref().map_or(0, |_| marks.len().saturating_sub(tally::SUMMED_EVENTS));
                let sum = sum.map(|sum| sum.to_plain_string());
                MemberStatus {
                    met: marks.last().filter(|_| is_met).map(|&mark| mark.moment()),
                    marks: marks.into_iter().skip(unreported).map(|mark| (slot, mark)).collect(),
                    ..unmet(MemberState::Record { slot, tally: tally.clone(), seen, sum })
                }
            })),
            MemberKind::Group { need, members } => {
                let mut group = unmet(MemberState::Group { need: *need });
                members.iter().for_each(|one| self.add_status(one, start, end, &mut group.members));
                group.met = match need.checked_sub(1) {
                    None => start.filter(|&start| start <= end),
                    Some(last) => group.met_members().get(last as usize).map(|&(met, _)| met),
                };
                all.push(group);
            }
            MemberKind::Sequence(steps) => {
                let mut sequence = MemberStatus { met: start, ..unmet(MemberState::Sequence) };
                for step in steps {
                    let start = sequence.met;
                    sequence.met = start
                        .and_then(|start| self.first_met(step, start))
                        .filter(|&met| met <= end);
                    // A step is final the first time that it is met.
                    self.add_status(
                        step,
                        start,
                        sequence.met.unwrap_or(end),
                        &mut sequence.members,
                    );
                }
                all.push(sequence);
            }
            MemberKind::Quiet { length, slots } => {
                let (ends_at, last) =
                    start.map(|start| self.quiet_end(*length, slots, start)).unzip();
                let met = ends_at.filter(|&time| time <= self.timers.1).map(Moment::after);
                all.push(MemberStatus {
                    met: met.filter(|&met| met <= end),
                    marks: Vec::from_iter(last.flatten()),
                    ..unmet(MemberState::Quiet { length: *length, slots: slots.clone(), ends_at })
                });
            }
        }
    }
}

/// The transitions of a group that needs `need` members, from those of its members. One event can
/// meet a member and unmeet another, so those of one moment are taken together.
fn first_reaching(need: u32, mut members: Transitions) -> impl Iterator<Item = Transition> {
    members.sort_unstable_by_key(|&(moment, _)| moment);
    let (mut members, mut met, mut was_met) = (members.into_iter().peekable(), 0_i64, false);
    std::iter::from_fn(move || {
        loop {
            let (moment, becomes_met) = members.next()?;
            met += if becomes_met { 1 } else { -1 };
            let is_last = members.peek().is_none_or(|&(next, _)| next != moment);
            if is_last && was_met != (met >= i64::from(need)) {
                was_met = !was_met;
                return Some((moment, was_met));
            }
        }
    })
}

impl<'a> MemberStatus<'a> {
    /// When each met member was met, and its place; the earliest first.
    pub fn met_members(&self) -> SmallVec<[(Moment<'a>, usize); 4]> {
        let met = self.members.iter().zip(0..).filter_map(|(one, place)| Some((one.met?, place)));
        let mut met = SmallVec::from_iter(met);
        met.sort_unstable();
        met
    }

    /// Visits it and all that is under it.
    pub fn visit<'s>(&'s self, visit: &mut impl FnMut(&'s Self)) {
        visit(self);
        self.members.iter().for_each(|member| member.visit(visit));
    }

    /// Adds the events that made it met, or if it is not, those of the members that are.
    pub fn add_events(&self, all: &mut Vec<(u32, &'a Mark)>) {
        match self.state {
            MemberState::Group { need }
                if self.met.is_some() && self.members.len() > need as usize =>
            {
                let mut needed = self.met_members();
                needed.truncate(need as usize);
                needed.into_iter().for_each(|(_, place)| self.members[place].add_events(all));
            }
            MemberState::Group { .. } | MemberState::Sequence => {
                self.members.iter().for_each(|member| member.add_events(all));
            }
            _ => all.extend(self.marks.iter().filter(|_| self.met.is_some())),
        }
    }
}
