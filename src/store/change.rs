//! What callers give to an update, and what they get back.

use super::{Bytes, Marker, Shard};
use crate::domain::{Entry, Head, Source, Text};

/// What to do to one `activity_id`.
pub trait Change {
    fn activity_id(&self) -> &Text;

    /// The pages that [`Change::apply`] will touch.
    fn pages(&self, _head: &Head) -> Vec<u32> {
        Vec::new()
    }

    /// Records that the checkpoints under these markers must not cover at the time of the write.
    fn guards(&self) -> impl Iterator<Item = (Marker, &Source)> {
        std::iter::empty()
    }

    /// Runs again on the fresh entry after a lost race, so it must start its findings afresh.
    fn apply(&mut self, entry: &mut Entry);

    /// What the entry most likely is, which saves reading it. A wrong guess costs only time.
    fn guess(&mut self) -> Option<CachedEntry> {
        None
    }

    /// Is told what was written, as a guess for a later change.
    fn written(&mut self, _cached: CachedEntry) {}
}

/// An entry as it was stored at some time. The default is that of a free id.
#[derive(Debug, Default)]
pub struct CachedEntry {
    pub(super) value: Bytes,
    /// The count of its shard's swaps at that time.
    pub(super) as_of: Option<u64>,
}

impl CachedEntry {
    pub(super) fn value(&self) -> Option<&[u8]> {
        Some(&self.value[..]).filter(|value| !value.is_empty())
    }
}

#[derive(Debug, Default)]
pub struct Updated {
    /// The shards whose outbox grew, with repeats.
    pub outboxes: Vec<Shard>,
}
