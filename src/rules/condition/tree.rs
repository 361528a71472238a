//! A condition as it is stored. The order of variants and fields is part of the stored format.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::base::{Millis, Text, Timestamp};
use crate::rules::{LoopCursor, Membership, Need, Slot, Tally};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// A group.
    pub top: Member,
    /// A group that needs any one member.
    pub cancel_on: Member,
    /// The first slot of `cancel_on`. Those of the top's quiet periods come just before it.
    pub cancel_from: u32,
    pub cursor: Option<LoopCursor>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: Option<Text>,
    pub kind: MemberKind,
    /// Absent unless an amendment has added or changed it. A wait record has this in its slot.
    pub membership: Option<Box<Membership>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberKind {
    /// Each of these slots is a member of its own. A step of a sequence has just one.
    Records {
        slots: Range<u32>,
        tally: Tally,
    },
    Group {
        need: Need,
        members: Vec<Member>,
    },
    Sequence(Vec<Member>),
    Quiet {
        length: Millis,
        slots: Range<u32>,
    },
}

/// What a slot keeps its marks for.
#[derive(Clone, Copy)]
pub enum SlotRole<'a> {
    /// A record `starts_first` unless it follows a step of a sequence.
    Record {
        tally: &'a Tally,
        starts_first: bool,
    },
    Quiet(Millis),
}

static FIRST: Tally = Tally::FIRST;

/// The role of each slot of a tree by its number, and when a member around it was waived or removed.
pub struct SlotRoles<'a>(SmallVec<[(SlotRole<'a>, Timestamp); 8]>);

impl<'a> SlotRoles<'a> {
    pub fn of(&self, slot: u32) -> SlotRole<'a> {
        self.0.get(slot as usize).map_or(SlotRole::PLAIN, |(role, _)| *role)
    }

    /// The time from which the slot takes no events, since it or a member around it was waived or removed.
    pub fn excused_at(&self, slot: &Slot) -> Timestamp {
        let around = self.0.get(slot.number as usize).map_or(Timestamp::MAX, |(_, time)| *time);
        around.min(Membership::of(&slot.membership).excused_at())
    }

    fn add(&mut self, member: &'a Member, starts_first: bool, excused_at: Timestamp) {
        let excused_at = excused_at.min(Membership::of(&member.membership).excused_at());
        let (slots, role) = match &member.kind {
            MemberKind::Records { slots, tally } => {
                (slots, SlotRole::Record { tally, starts_first })
            }
            MemberKind::Quiet { length, slots } => (slots, SlotRole::Quiet(*length)),
            MemberKind::Group { members, .. } => {
                return members.iter().for_each(|one| self.add(one, starts_first, excused_at));
            }
            MemberKind::Sequence(steps) => {
                for (place, step) in steps.iter().enumerate() {
                    self.add(step, starts_first && place == 0, excused_at);
                }
                return;
            }
        };
        self.0.resize(self.0.len().max(slots.end as usize), (SlotRole::PLAIN, Timestamp::MAX));
        self.0[slots.start as usize..slots.end as usize].fill((role, excused_at));
    }
}

impl<'a> SlotRole<'a> {
    const PLAIN: Self = Self::Record { tally: &FIRST, starts_first: true };

    pub fn all(condition: &'a Option<Box<Condition>>) -> SlotRoles<'a> {
        let mut roles = SlotRoles(SmallVec::new());
        condition
            .iter()
            .flat_map(|all| all.members())
            .for_each(|member| roles.add(member, true, Timestamp::MAX));
        roles
    }

    /// How many events the record needs, if only its first ones can be those.
    pub fn first_few(self) -> Option<usize> {
        match self {
            Self::Record { tally: Tally::Count { count, .. }, starts_first: true } => {
                Some(*count as usize)
            }
            _ => None,
        }
    }
}

impl Member {
    pub(super) fn group(need: Need, members: Vec<Self>) -> Self {
        Self { name: None, kind: MemberKind::Group { need, members }, membership: None }
    }

    pub(super) fn plain(slots: Range<u32>) -> Self {
        Self {
            name: None,
            kind: MemberKind::Records { slots, tally: Tally::FIRST },
            membership: None,
        }
    }

    pub fn members(&self) -> &[Self] {
        match &self.kind {
            MemberKind::Group { members, .. } | MemberKind::Sequence(members) => members,
            MemberKind::Records { .. } | MemberKind::Quiet { .. } => &[],
        }
    }

    pub fn members_mut(&mut self) -> &mut [Self] {
        match &mut self.kind {
            MemberKind::Group { members, .. } | MemberKind::Sequence(members) => members,
            MemberKind::Records { .. } | MemberKind::Quiet { .. } => &mut [],
        }
    }

    /// How many members of its parent it stands for.
    pub(in crate::rules) fn width(&self) -> u32 {
        if let MemberKind::Records { slots, .. } = &self.kind { slots.len() as u32 } else { 1 }
    }

    /// Visits it and all that is under it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.members().iter().for_each(|member| member.visit(visit));
    }
}

impl Condition {
    /// That of a flat activity, which stores only these numbers. Its slots are the `total` that were
    /// registered, those of `cancel_on`, and those that were `added`.
    pub fn flat(need: Need, total: u32, added: Range<u32>) -> Self {
        let plain = |slots: Range<u32>| (!slots.is_empty()).then(|| Member::plain(slots));
        Self {
            cancel_on: Member::group(Need::Any, Vec::from_iter(plain(total..added.start))),
            top: Member::group(need, plain(0..total).into_iter().chain(plain(added)).collect()),
            cancel_from: total,
            cursor: None,
        }
    }

    /// The members of the top and of `cancel_on`.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.top.members().iter().chain(self.cancel_on.members())
    }

    /// Whether it needs all its members, and nothing can undo one or end it otherwise.
    pub(in crate::rules) fn only_accumulates(&self) -> bool {
        let mut accumulates = self.cursor.is_none() && self.cancel_on.members().is_empty();
        self.top.visit(&mut |member| {
            accumulates &= matches!(
                member.kind,
                MemberKind::Group { need: Need::All, .. }
                    | MemberKind::Records { tally: Tally::Count { .. }, .. }
            );
        });
        accumulates
    }

    /// About how many bytes it takes in the store.
    pub fn size(&self) -> usize {
        postcard::experimental::serialized_size(self).unwrap_or(usize::MAX / 2)
    }
}

/// Those of all the records in `members`.
pub fn tallies<'a>(members: impl IntoIterator<Item = &'a Member>) -> Vec<&'a Tally> {
    let mut tallies = Vec::new();
    for member in members {
        member.visit(&mut |member| {
            if let MemberKind::Records { tally, .. } = &member.kind {
                tallies.push(tally);
            }
        });
    }
    tallies
}
