//! How a shard's index names an activity.

use super::Bytes;
use crate::domain::Entry;

/// The two halves of a shard's index. A member is this byte and an `activity_id`. Most ids of
/// the second half are in [`blocks`](super::blocks) instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Listed {
    Waiting = b'w',
    Completed = b'c',
}

impl Listed {
    pub fn of(entry: &Entry) -> Option<Self> {
        match entry {
            Entry::Free | Entry::Cancelled(_) => None,
            _ if entry.is_waiting() => Some(Self::Waiting),
            _ => Some(Self::Completed),
        }
    }

    pub fn member(self, activity_id: &str) -> Bytes {
        [&[self as u8], activity_id.as_bytes()].concat()
    }
}
