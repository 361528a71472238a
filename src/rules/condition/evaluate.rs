//! When a member is met.

use std::ops::Range;

use super::tally::{self, Transition, Transitions};
use super::tree::{Member, MemberKind};
use crate::base::{Millis, Timestamp};
use crate::rules::activity::slot::{Mark, Moment, Slots};
use crate::rules::{Membership, Need};

/// The marks of an activity whose slots are all loaded.
#[derive(Clone, Copy)]
pub struct Evaluation<'a> {
    pub slots: &'a Slots,
    /// No quiet period begins before the first of these times, or ends after the second.
    pub timers: (Timestamp, Timestamp),
    /// That of the activity, or of the added member that is being looked [`Self::inside`].
    pub since: Timestamp,
}

impl<'a> Evaluation<'a> {
    /// Those of `slot` after `start`, and not after `end`.
    pub(super) fn marks(self, slot: u32, start: Moment, end: Moment) -> &'a [Mark] {
        let Some(slot) = self.slots.get(slot) else { return &[] };
        slot.marks.get(slot.marks_through(start)..slot.marks_through(end)).unwrap_or_default()
    }

    /// Where a member starts, if its group does at `start`. One that was added has its own `since`,
    /// which may be before the activity's.
    pub fn start_of(self, membership: &Option<Box<Membership>>, start: Moment<'a>) -> Moment<'a> {
        match Membership::of(membership).added.map(|added| Moment::before(added.since)) {
            Some(own) if start == Moment::before(self.since) => own,
            own => own.map_or(start, |own| own.max(start)),
        }
    }

    /// For the members of `member`, whose group starts at `start`. Unless a step comes before it, those
    /// that are added to it later may look back further than it does.
    pub fn inside(self, member: &Member, start: Option<Moment>) -> Self {
        match Membership::of(&member.membership).added {
            Some(added) if start == Some(Moment::before(self.since)) => {
                Self { since: added.since, ..self }
            }
            _ => self,
        }
    }

    /// The first moment at which a root or a step is met, if it starts at `start`.
    pub fn first_met(self, member: &Member, start: Moment<'a>) -> Option<Moment<'a>> {
        self.first_met_from(member, start, Timestamp::MIN)
    }

    /// The same, but not before the time `earliest`.
    pub fn first_met_from(
        self,
        member: &Member,
        start: Moment<'a>,
        earliest: Timestamp,
    ) -> Option<Moment<'a>> {
        let mut transitions = Transitions::new();
        self.transitions(member, start, true, &mut transitions);
        transitions.iter_mut().for_each(|(at, _)| *at = Moment::before(earliest).max(*at));
        first_reaching(1, transitions).next().map(|(moment, _)| moment)
    }

    /// Where all members are `needed`, one that is absent counts as met. Elsewhere it does not.
    fn transitions(
        self,
        member: &Member,
        start: Moment<'a>,
        needed: bool,
        all: &mut Transitions<'a>,
    ) {
        let MemberKind::Records { slots, tally } = &member.kind else {
            let inside = self.inside(member, Some(start));
            let own = |start, all: &mut _| inside.own_transitions(member, start, all);
            return self.amend_transitions(&member.membership, start, needed, all, own);
        };
        for number in slots.clone() {
            let Some(slot) = self.slots.get(number) else { continue };
            self.amend_transitions(&slot.membership, start, needed, all, |start, all| {
                tally::transitions(
                    tally,
                    self.marks(number, start, Moment::after(Timestamp::MAX)),
                    all,
                );
            });
        }
    }

    /// Adds a member's `own` transitions, as amendments have changed them.
    fn amend_transitions(
        self,
        membership: &Option<Box<Membership>>,
        start: Moment<'a>,
        needed: bool,
        all: &mut Transitions<'a>,
        own: impl FnOnce(Moment<'a>, &mut Transitions<'a>),
    ) {
        let Some(Membership { added, waived, removed }) = membership.as_deref() else {
            return own(start, all);
        };
        let (at, mut is_met) = (|time| Moment::before(time).max(start), false);
        let mut set = |moment, met| {
            all.extend((std::mem::replace(&mut is_met, met) != met).then_some((moment, met)));
        };
        set(start, needed);
        let Some(joined) = added.map_or(Some(start), |added| added.joined.map(at)) else { return };
        set(joined, false);
        let (mut inner, end) =
            (Transitions::new(), waived.iter().chain(removed).min().map(|&t| at(t)));
        own(self.start_of(membership, start), &mut inner);
        let in_time =
            inner.into_iter().take_while(|&(moment, _)| end.is_none_or(|end| moment < end));
        in_time.for_each(|(moment, met)| set(moment.max(joined), met));
        waived.iter().for_each(|&time| set(at(time), true));
        removed.iter().for_each(|&time| set(at(time), needed));
    }

    fn own_transitions(self, member: &Member, start: Moment<'a>, all: &mut Transitions<'a>) {
        match &member.kind {
            MemberKind::Records { .. } => {}
            MemberKind::Group { need, members } => {
                let (mut inner, needed) = (Transitions::new(), *need == Need::All);
                members.iter().for_each(|one| self.transitions(one, start, needed, &mut inner));
                match need.of(members.iter().map(Member::width).sum()) {
                    0 => all.push((start, true)),
                    count => all.extend(first_reaching(count, inner)),
                }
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
}

/// The transitions of a group that needs `need` members, from those of its members. One event can
/// meet a member and unmeet another, so those of one moment are taken together.
fn first_reaching(need: u32, mut members: Transitions) -> impl Iterator<Item = Transition> {
    let before = (need as usize).saturating_sub(1);
    let mut met = 0_i64;
    if members.iter().all(|&(_, becomes_met)| becomes_met) {
        // None is undone, so only the one that makes them enough matters.
        let last = (before < members.len()).then(|| *members.select_nth_unstable(before).1);
        members.clear();
        members.extend(last);
        met = before as i64;
    }
    members.sort_unstable_by_key(|&(moment, _)| moment);
    let (mut members, mut was_met) = (members.into_iter().peekable(), false);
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
