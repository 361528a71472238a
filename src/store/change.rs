//! What callers give to an update, and what they get back.

use super::{Bytes, Marker, Shard};
use crate::domain::{Activity, Entry, Part, RefusedCommand, Source, Text, Timestamp};

/// What to do to one `activity_id`.
pub trait Change {
    fn activity_id(&self) -> &Text;

    /// The parts that [`Change::apply`] will touch. It is asked again after those are loaded.
    fn parts(&self, _activity: &Activity) -> Vec<Part> {
        Vec::new()
    }

    /// Records that the checkpoints under these markers must not cover at the time of the write.
    fn guards(&self) -> impl Iterator<Item = (Marker, &Source)> {
        std::iter::empty()
    }

    /// A time at which its shard must still have a queued command, at the time of the write.
    fn queued_at(&self) -> Option<Timestamp> {
        None
    }

    /// Runs again on the fresh entry after a lost race, so it must start its findings afresh.
    fn apply(&mut self, entry: &mut Entry);

    /// A frontier that holds for this entry after the last [`Change::apply`], if not for all.
    fn frontier(&self) -> Option<Timestamp> {
        None
    }

    /// The amendments that the last [`Change::apply`] refused.
    fn take_refusals(&mut self) -> Vec<RefusedCommand> {
        Vec::new()
    }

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

/// Changes nothing, which leaves only the deciding that follows every change.
pub(super) struct Recheck(pub Text);

impl Change for Recheck {
    fn activity_id(&self) -> &Text {
        &self.0
    }

    fn apply(&mut self, _: &mut Entry) {}
}
