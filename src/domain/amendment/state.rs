//! What is stored about amendments. The order of variants and fields is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::domain::wording::quote;
use crate::domain::{Amend, Code, CommandPlace, Firing, PAGE, Refusal, Text, Timestamp};

/// An activity takes no more amendments once it has read this many, or this many bytes of them.
/// The members that they add have their own limits.
const MAX_AMENDMENTS: u32 = 20_000;
const MAX_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadAmendment {
    pub amend: Amend,
    pub time: Timestamp,
    pub place: CommandPlace,
}

/// What the head of an activity knows of its amendments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AmendmentProgress {
    /// The slots from here on were added.
    pub first_added: u32,
    /// How many members the top has now.
    pub members: u32,
    /// It cannot be satisfied until it is sealed.
    pub is_open: bool,
    /// The time of the last that was applied. The activity was not satisfied before it.
    pub applied_at: Timestamp,
    /// The time of the last that replaced the deadline.
    pub deadline_set_at: Option<Timestamp>,
    /// The time of the earliest that is pending, and whether its records have subscribed.
    pub next: Option<(Timestamp, bool)>,
    /// How many have been read, and their size.
    pub count: u32,
    pub bytes: u64,
    /// A bit for each bucket of the log that has a record.
    pub buckets: [u64; 4],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// By the time at which each takes effect.
    pub queue: BTreeMap<(Timestamp, CommandPlace), PendingAmendment>,
    /// In each partition, the offset of the last command that made subscriptions.
    pub subscribed_by: BTreeMap<i32, i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingAmendment {
    /// Without the members that it adds, which have `slots`.
    pub read: ReadAmendment,
    pub number: u32,
    pub slots: Range<u32>,
    pub has_subscribed: bool,
    pub lookup: Lookup,
}

/// How to find, among the slots before an amendment's own, those with the keys that it names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lookup {
    EveryPage,
    /// The subscriptions of those keys name them. They are still to be read.
    Subscriptions,
    Pages(BTreeSet<u32>),
}

/// An amendment that was applied or refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AmendmentRecord {
    pub id: Text,
    pub by: Option<Text>,
    pub reason: Option<Text>,
    pub time: Timestamp,
    pub place: CommandPlace,
    pub firing: Option<Firing>,
    pub slots: Range<u32>,
    pub result: Result<AppliedChanges, Refusal>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedChanges {
    pub added: Vec<ChangedMember>,
    pub removed: Vec<ChangedMember>,
    pub waived: Vec<ChangedMember>,
    /// The new deadline, or none, if it was replaced.
    pub deadline: Option<Option<Timestamp>>,
    pub sealed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangedMember {
    Slot(u32),
    Named(Text),
}

/// What a `command-refused` notice says of a command that is refused after its record was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedCommand {
    pub amendment_id: Option<Text>,
    pub time: Timestamp,
    pub place: CommandPlace,
    pub firing: Option<Firing>,
    pub refusal: Refusal,
}

pub fn amendment_hash(id: &str) -> [u8; 8] {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes()).to_le_bytes()
}

/// The log is spread by `id`, so that telling a repeat loads little of it.
pub fn bucket_of(id: &str) -> u8 {
    amendment_hash(id)[0]
}

impl Lookup {
    /// Each pending amendment lists its pages. For more than this, it loads them all.
    const FEW_PAGES: usize = 64;

    pub fn of_slots(slots: &[u32]) -> Self {
        let pages = BTreeSet::from_iter(slots.iter().map(|slot| slot / PAGE));
        if pages.len() <= Self::FEW_PAGES { Self::Pages(pages) } else { Self::EveryPage }
    }
}

impl AmendmentProgress {
    /// For an activity with so many slots, and members of its top.
    pub fn new(slots: u32, members: u32, is_open: bool) -> Self {
        Self {
            first_added: slots,
            members,
            is_open,
            applied_at: Timestamp::MIN,
            deadline_set_at: None,
            next: None,
            count: 0,
            bytes: 0,
            buckets: [0; 4],
        }
    }

    pub fn has_bucket(&self, bucket: u8) -> bool {
        self.buckets[usize::from(bucket / 64)] >> (bucket % 64) & 1 == 1
    }

    pub(super) fn add_bucket(&mut self, bucket: u8) {
        self.buckets[usize::from(bucket / 64)] |= 1 << (bucket % 64);
    }

    pub fn check_room(&self) -> Result<(), Refusal> {
        if self.count < MAX_AMENDMENTS && self.bytes < MAX_BYTES {
            return Ok(());
        }
        let message = format!(
            "an activity takes at most {MAX_AMENDMENTS} amendments, of {} MiB in all; cancel it, and \
             register what is left",
            MAX_BYTES >> 20
        );
        Err(Refusal::new(Code::LimitExceeded, message))
    }
}

impl ReadAmendment {
    pub fn refused(&self, refusal: Refusal) -> RefusedCommand {
        let (amendment_id, firing) = (Some(self.amend.id.clone()), self.amend.firing.clone());
        RefusedCommand { amendment_id, time: self.time, place: self.place, firing, refusal }
    }

    pub fn not_found(&self) -> RefusedCommand {
        let message = format!(
            "no activity had the id {} at the amendment's time; check the id, and register it first",
            quote(&self.amend.activity_id)
        );
        self.refused(Refusal::new(Code::NotFound, message))
    }
}
