//! How a shard's index names an activity.

use super::Bytes;
use super::codec;
use super::packed::FIELD_SIZE;
use crate::domain::{Entry, Label};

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
    pub fn of(entry: &Entry) -> Option<Self> {
        match entry {
            Entry::Free | Entry::Early(_) => None,
            _ if entry.is_waiting() => Some(Self::Waiting),
            _ => Some(Self::Completed),
        }
    }

    /// What comes before the id of each activity in this half that has `label`.
    pub fn under(self, label: &Label) -> Bytes {
        [&[LABELLED, self as u8][..], &label_hash(label)].concat()
    }

    /// What comes before the id in each member for an entry's labels.
    pub fn under_labels(entry: &Entry) -> Vec<Bytes> {
        let Some((half, labels)) = Self::of(entry).zip(entry.labels()) else { return Vec::new() };
        labels.all().iter().map(|label| half.under(label)).collect()
    }

    pub fn member(self, activity_id: &str) -> Bytes {
        [&[self as u8], activity_id.as_bytes()].concat()
    }
}
