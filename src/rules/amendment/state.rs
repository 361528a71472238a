//! What is stored about amendments. The order of variants and fields is part of the stored format.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::{Code, Refusal, Text, Timestamp};
use crate::rules::{CommandPlace, Firing};

/// An activity takes no more amendments once it has applied this many, or this many bytes of them.
/// The members that they add have their own limits.
const MAX_AMENDMENTS: u32 = 20_000;
const MAX_BYTES: u64 = 8 << 20;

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
    /// How many have been applied, and their size.
    pub count: u32,
    pub bytes: u64,
    /// How many refused ones the log has.
    pub refused: u32,
}

/// By the [`amendment_hash`] of each one's id, and its place.
pub type AmendmentLog = BTreeMap<(u64, CommandPlace), AmendmentRecord>;

/// An amendment that was applied or refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AmendmentRecord {
    /// How many had been applied before it.
    pub number: u32,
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

pub fn amendment_hash(id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}

impl AmendmentRecord {
    pub fn key(&self) -> (u64, CommandPlace) {
        (amendment_hash(&self.id), self.place)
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
            count: 0,
            bytes: 0,
            refused: 0,
        }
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
