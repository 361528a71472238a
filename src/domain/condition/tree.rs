//! A condition as it is stored. The order of variants and fields is part of the stored format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::domain::{LoopCursor, Millis, Tally, Text};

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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberKind {
    /// Each of these slots is a member of its own. A step of a sequence has just one.
    Records {
        slots: Range<u32>,
        tally: Tally,
    },
    Group {
        need: u32,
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

impl<'a> SlotRole<'a> {
    pub fn of(condition: Option<&'a Condition>, slot: u32) -> Self {
        let role =
            condition.and_then(|c| c.top.role(slot, true).or_else(|| c.cancel_on.role(slot, true)));
        role.unwrap_or(Self::Record { tally: &FIRST, starts_first: true })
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
    pub(super) fn group(need: u32, members: Vec<Self>) -> Self {
        Self { name: None, kind: MemberKind::Group { need, members } }
    }

    pub(super) fn plain(slots: Range<u32>) -> Self {
        Self { name: None, kind: MemberKind::Records { slots, tally: Tally::FIRST } }
    }

    pub fn members(&self) -> &[Self] {
        match &self.kind {
            MemberKind::Group { members, .. } | MemberKind::Sequence(members) => members,
            MemberKind::Records { .. } | MemberKind::Quiet { .. } => &[],
        }
    }

    /// Visits it and all that is under it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.members().iter().for_each(|member| member.visit(visit));
    }

    fn role(&self, slot: u32, starts_first: bool) -> Option<SlotRole<'_>> {
        match &self.kind {
            MemberKind::Records { slots, tally } => {
                slots.contains(&slot).then_some(SlotRole::Record { tally, starts_first })
            }
            MemberKind::Quiet { length, slots } => {
                slots.contains(&slot).then_some(SlotRole::Quiet(*length))
            }
            MemberKind::Group { members, .. } => {
                members.iter().find_map(|member| member.role(slot, starts_first))
            }
            MemberKind::Sequence(steps) => (0..)
                .zip(steps)
                .find_map(|(place, step)| step.role(slot, starts_first && place == 0)),
        }
    }
}

impl Condition {
    /// That of a flat activity, which stores only these numbers.
    pub fn flat(need: u32, total: u32, slots: u32) -> Self {
        let cancels = Vec::from_iter((slots > total).then(|| Member::plain(total..slots)));
        Self {
            top: Member::group(need, vec![Member::plain(0..total)]),
            cancel_on: Member::group(1, cancels),
            cancel_from: total,
            cursor: None,
        }
    }

    /// Those of all its records.
    pub fn tallies(&self) -> Vec<&Tally> {
        let mut tallies = Vec::new();
        for root in [&self.top, &self.cancel_on] {
            root.visit(&mut |member| {
                if let MemberKind::Records { tally, .. } = &member.kind {
                    tallies.push(tally);
                }
            });
        }
        tallies
    }

    /// About how many bytes it takes in the store.
    pub fn size(&self) -> usize {
        postcard::experimental::serialized_size(self).unwrap_or(usize::MAX / 2)
    }
}
