//! What an id stood for in formats 1 and 2. The order of variants and fields is that of their bytes.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use crate::base::{Digest, Millis, Source, Text, Timestamp};
use crate::rules::{
    Activity, Amend, AmendmentRecord, CommandPlace, Head, Labels, Member, Outcome, OwnedMoment,
    RegistrationId, State,
};

pub enum OldEntry {
    /// Commands that found no registration. Only the earliest and the latest cancel were kept.
    Early {
        cancels: Option<[OldCancel; 2]>,
        amendments: Vec<ReadAmendment>,
    },
    Activity(Box<OldActivity>),
    Restored(Box<Restored>),
}

/// Its time and its reason.
pub type OldCancel = (Timestamp, Option<Text>);

pub struct OldActivity {
    /// If it has ended, `forget_at` is still the time at which its history period began.
    pub activity: Activity,
    /// It had not been given the events that were held.
    pub is_opening: bool,
    /// Its context, slots and amendments are in fields of their own.
    pub has_parts: bool,
    /// A bit for each part of its log that has a record.
    pub buckets: [u64; 4],
    /// A tree's marks up to this time may have been dropped or summed.
    pub settled: Timestamp,
    /// The amendments that were read and not applied. What they add had slots already.
    pub staged: Vec<StagedAmendment>,
    /// For a tree, the members over those slots, each with its amendment's number.
    pub staged_members: Vec<(u32, Member)>,
    /// In no order, and without their numbers.
    pub log: Vec<AmendmentRecord>,
}

#[derive(Deserialize)]
pub struct ReadAmendment {
    pub amend: Amend,
    pub time: Timestamp,
    pub place: CommandPlace,
}

#[derive(Deserialize)]
pub struct StagedAmendment {
    /// Without the members that it adds.
    pub read: ReadAmendment,
    pub number: u32,
    pub slots: Range<u32>,
    _has_subscribed: bool,
    _search: SlotSearch,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "it is read only to find where it ends")]
enum SlotSearch {
    EveryPage,
    Subscriptions,
    Pages(Vec<u32>),
}

/// The staged amendments by the time at which each takes effect.
pub type StagedQueue = BTreeMap<(Timestamp, CommandPlace), StagedAmendment>;

/// An ended activity that a rebuild knew only from its completion.
#[derive(Deserialize)]
pub struct Restored {
    pub digest: Digest,
    pub closed_at: Timestamp,
    pub completion: Source,
    /// Stored after the entry's timer, if there are any.
    #[serde(skip)]
    pub details: RestoredDetails,
}

#[derive(Default, Deserialize)]
pub struct RestoredDetails {
    pub labels: Labels,
    _amendment_hashes: Vec<[u8; 8]>,
    _is_truncated: bool,
    /// For one that a trigger started: its end, and whether it was a round.
    pub triggered_end: Option<(OwnedMoment, bool)>,
}

#[derive(Clone, Copy, Deserialize)]
pub enum OldState {
    Opening,
    Open,
    Closed { outcome: Outcome, decided_at: Timestamp, closed_at: Timestamp },
}

impl OldEntry {
    /// The record that its conversion needs.
    pub fn completion(&self) -> Option<&Source> {
        if let Self::Restored(restored) = self { Some(&restored.completion) } else { None }
    }
}

impl OldActivity {
    /// One that needs all of its `total` wait records, and has nothing else.
    pub fn new(
        state: OldState,
        (registration, registered_at, digest): (RegistrationId, Timestamp, Digest),
        total: u32,
    ) -> Self {
        let head = Head {
            state: match state {
                OldState::Opening | OldState::Open => State::Waiting,
                OldState::Closed { outcome, decided_at, closed_at } => {
                    State::Closed { outcome, decided_at, forget_at: Some(closed_at) }
                }
            },
            registration,
            registered_at,
            digest,
            definition: None,
            definition_version: None,
            lookback: Millis(0),
            need: total,
            needs_all: true,
            total,
            slots: total,
            marked: 0,
            ends_at: None,
            applied_through: Timestamp::MIN,
            remembered: 0,
            cancellation: None,
            deadline: None,
            data_size: 0,
            is_exact: false,
            filtered: false,
            trace: None,
            completion: None,
            warnings: Default::default(),
            is_tree: false,
            labels: Labels::default(),
            amendments: None,
            triggered: None,
        };
        Self {
            activity: Activity::of_head(head),
            is_opening: matches!(state, OldState::Opening),
            has_parts: false,
            buckets: [0; 4],
            settled: Timestamp::MIN,
            staged: Vec::new(),
            staged_members: Vec::new(),
            log: Vec::new(),
        }
    }

    pub fn closed_at(&self) -> Option<Timestamp> {
        match self.activity.head.state {
            State::Closed { forget_at, .. } => forget_at,
            State::Waiting => None,
        }
    }

    /// Its slots were stored in order, and without their numbers.
    pub fn next_slot(&self) -> u32 {
        self.activity.slots.iter().len() as u32
    }
}
