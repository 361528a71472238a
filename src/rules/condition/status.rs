//! How each member stood at some moment, and by which events.

use std::ops::Range;

use smallvec::SmallVec;

use super::evaluate::Evaluation;
use super::tally;
use super::tree::{Member, MemberKind};
use crate::base::{Millis, Text, Timestamp};
use crate::rules::activity::slot::{Mark, Moment};
use crate::rules::{Membership, Need, Tally};

/// A member as it stood at some moment.
#[derive(Debug)]
pub struct MemberStatus<'a> {
    pub name: Option<Text>,
    pub state: MemberState,
    /// Absent while it waits for its turn.
    pub start: Option<Moment<'a>>,
    pub met: Option<Moment<'a>>,
    /// When its events met it, if that was before an amendment added it.
    met_before_joining: Option<Moment<'a>>,
    /// An amendment has excused it. If its own events had met it by then, they still count.
    pub is_waived: bool,
    /// Its own events that count towards it, each with its slot.
    pub marks: Vec<(u32, &'a Mark)>,
    /// Those that were present.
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

/// The part of time that a member's status is about.
#[derive(Clone, Copy)]
struct Period<'a> {
    /// Absent if it has not had its turn.
    start: Option<Moment<'a>>,
    /// No event counts after this.
    end: Moment<'a>,
    /// An amendment up to this time shows, even in a step that was over by then.
    amended_by: Timestamp,
}

fn unmet<'a>(member: &Member, start: Option<Moment<'a>>, state: MemberState) -> MemberStatus<'a> {
    let (name, marks, members) = (member.name.clone(), Vec::new(), Vec::new());
    let (met, met_before_joining) = (None, None);
    MemberStatus { name, state, start, met, met_before_joining, is_waived: false, marks, members }
}

impl<'a> Evaluation<'a> {
    /// How a root stood at `end`.
    pub fn status(self, root: &Member, start: Moment<'a>, end: Moment<'a>) -> MemberStatus<'a> {
        self.own_status(root, Period { start: Some(start), end, amended_by: end.time })
    }

    /// Returns when the last of those that `member` stands for was removed, if any was.
    fn add_status(
        self,
        member: &Member,
        period: Period<'a>,
        all: &mut Vec<MemberStatus<'a>>,
    ) -> Option<Timestamp> {
        let MemberKind::Records { slots, tally } = &member.kind else {
            let own = |own| self.inside(member, period.start).own_status(member, own);
            return self.add_amended(&member.membership, period, all, own);
        };
        let add = |slot| {
            let own = |own| self.record_status(member, slot, tally, own);
            self.add_amended(&self.slots.get(slot)?.membership, period, all, own)
        };
        slots.clone().filter_map(add).max()
    }

    /// Adds a member's `own` status as amendments have changed it, or returns when it was removed.
    fn add_amended(
        self,
        membership: &Option<Box<Membership>>,
        period @ Period { start, end, amended_by }: Period<'a>,
        all: &mut Vec<MemberStatus<'a>>,
        own: impl FnOnce(Period<'a>) -> MemberStatus<'a>,
    ) -> Option<Timestamp> {
        let Some(changes @ Membership { added, waived, removed }) = membership.as_deref() else {
            all.push(own(period));
            return None;
        };
        if !changes.is_present_at(amended_by) {
            return removed.filter(|&time| time <= amended_by);
        }
        let waived = waived.filter(|&time| time <= amended_by).map(Moment::before);
        let mut status = own(Period {
            start: start.map(|start| self.start_of(membership, start)),
            end: waived.map_or(end, |waived| waived.min(end)),
            amended_by,
        });
        let joined = added.and_then(|added| added.joined).unwrap_or(Timestamp::MIN);
        status.met_before_joining = status.met.filter(|&met| met < Moment::before(joined));
        status.met = status.met.map(|met| met.max(Moment::before(joined)));
        status.is_waived = waived.is_some();
        if let Some(waived) = waived.filter(|_| status.met.is_none()) {
            status.met = start.map(|start| start.max(waived));
            status.marks.clear();
        }
        all.push(status);
        None
    }

    fn record_status(
        self,
        member: &Member,
        slot: u32,
        tally: &Tally,
        Period { start, end, .. }: Period<'a>,
    ) -> MemberStatus<'a> {
        let marks = start.map_or(&[][..], |start| self.marks(slot, start, end));
        let tally::Standing { marks, is_met, seen, sum } = tally::standing(tally, marks);
        let unreported =
            sum.as_ref().map_or(0, |_| marks.len().saturating_sub(tally::SUMMED_EVENTS));
        let sum = sum.map(|sum| sum.to_plain_string());
        MemberStatus {
            met: marks.last().filter(|_| is_met).map(|&mark| mark.moment()),
            marks: marks.into_iter().skip(unreported).map(|mark| (slot, mark)).collect(),
            ..unmet(member, start, MemberState::Record { slot, tally: tally.clone(), seen, sum })
        }
    }

    fn own_status(
        self,
        member: &Member,
        period @ Period { start, end, .. }: Period<'a>,
    ) -> MemberStatus<'a> {
        match &member.kind {
            MemberKind::Records { slots, tally } => {
                self.record_status(member, slots.start, tally, period)
            }
            MemberKind::Group { need, members } => {
                let mut group = unmet(member, start, MemberState::Sequence);
                group.members.reserve(members.iter().map(|one| one.width() as usize).sum());
                let removals =
                    members.iter().map(|one| self.add_status(one, period, &mut group.members));
                // Removing the last member that it lacked makes it met.
                let removed = removals.max().flatten().filter(|_| *need == Need::All);
                let need = need.of(group.members.len() as u32);
                let met = match need.checked_sub(1) {
                    None => start.filter(|&start| start <= end),
                    Some(last) => {
                        let met = group.members.iter().filter_map(|one| one.met);
                        let (mut met, last) = (SmallVec::<[_; 4]>::from_iter(met), last as usize);
                        (last < met.len()).then(|| *met.select_nth_unstable(last).1)
                    }
                };
                let met = met.map(|met| removed.map_or(met, |time| met.max(Moment::before(time))));
                MemberStatus { state: MemberState::Group { need }, met, ..group }
            }
            MemberKind::Sequence(steps) => {
                let mut sequence =
                    MemberStatus { met: start, ..unmet(member, start, MemberState::Sequence) };
                let mut reached = start;
                for step in steps {
                    let (start, present) = (sequence.met, sequence.members.len());
                    sequence.met = start
                        .and_then(|start| self.first_met(step, start))
                        .filter(|&met| met <= end);
                    // A step is final the first time that it is met.
                    let period = Period { start, end: sequence.met.unwrap_or(end), ..period };
                    let removed = self.add_status(step, period, &mut sequence.members);
                    // Removing the last steps that it lacked makes it met, as it does a group.
                    let removed = removed.filter(|_| sequence.members.len() == present);
                    reached = sequence.met.or_else(|| Some(reached?.max(Moment::before(removed?))));
                }
                sequence.met = reached;
                sequence
            }
            MemberKind::Quiet { length, slots } => {
                let (ends_at, last) =
                    start.map(|start| self.quiet_end(*length, slots, start)).unzip();
                let met = ends_at.filter(|&time| time <= self.timers.1).map(Moment::after);
                let state = MemberState::Quiet { length: *length, slots: slots.clone(), ends_at };
                MemberStatus {
                    met: met.filter(|&met| met <= end),
                    marks: Vec::from_iter(last.flatten()),
                    ..unmet(member, start, state)
                }
            }
        }
    }
}

impl<'a> MemberStatus<'a> {
    /// When each met member was met, and its place; the earliest first.
    pub fn met_members(&self) -> SmallVec<[(Moment<'a>, usize); 4]> {
        let met = self.members.iter().zip(0..).filter_map(|(one, place)| Some((one.met?, place)));
        let mut met: SmallVec<[(Moment, usize); 4]> = met.collect();
        met.sort_unstable_by_key(|&(met, place)| {
            (met, self.members[place].met_before_joining.unwrap_or(met), place)
        });
        met
    }

    /// Visits it and all that is under it, unless it is waived.
    pub fn visit_unwaived<'s>(&'s self, visit: &mut impl FnMut(&'s Self)) {
        if !self.is_waived {
            visit(self);
            self.members.iter().for_each(|member| member.visit_unwaived(visit));
        }
    }

    /// How many wait records it is, or has.
    pub fn records(&self) -> u32 {
        let own = matches!(self.state, MemberState::Record { .. });
        self.members.iter().map(Self::records).sum::<u32>() + u32::from(own)
    }

    /// Adds the events that made it met, or if it is not, those of the members that are.
    pub fn add_events(&self, all: &mut Vec<(u32, &'a Mark)>) {
        match self.state {
            MemberState::Group { need }
                if self.met.is_some()
                    && self.members.len() > need as usize
                    && self.met_members().len() >= need as usize =>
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
