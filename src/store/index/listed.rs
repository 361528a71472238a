//! How a shard's index names an activity.

use crate::rules::Label;
use crate::store::Bytes;
use crate::store::backend::packed::FIELD_SIZE;
use crate::store::encoding::codec;

/// Begins a member that lists an activity under a label.
const LABELLED: u8 = b'l';

/// The two halves of a shard's index. A member is this byte and an `activity_id`. Most ids of
/// the second half are in [`blocks`](super::blocks) instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Listed {
    Waiting = b'w',
    Completed = b'c',
}

pub fn label_hash(label: &Label) -> Bytes {
    xxhash_rust::xxh3::xxh3_128(&codec::encode(b"", label)).to_le_bytes()[..FIELD_SIZE].to_vec()
}

impl Listed {
    /// What comes before the id of each activity in this half that has `label`.
    pub fn under(self, label: &Label) -> Bytes {
        [&[LABELLED, self as u8][..], &label_hash(label)].concat()
    }

    pub fn member(self, activity_id: &str) -> Bytes {
        [&[self as u8], activity_id.as_bytes()].concat()
    }
}
