//! What an owner knows of one shard, besides its timelines.

use super::label_cancels::LabelCancels;
use crate::base::{Offsets, Text, Timestamp};
use crate::store::{
    Bytes, LogPosition, Queue, Span, StoreError, TriggerCounts, UnsentMessage, Window, raise,
};

#[derive(Default)]
pub struct OwnedShard {
    /// After its last commit, with the totals as they are now.
    pub position: LogPosition,
    /// Its timelines have had all input before these offsets.
    pub received: Offsets,
    pub watermarks: Offsets,
    /// See [`Span::passed`]. The times are in milliseconds.
    pub passed: Offsets,
    pub cancels: LabelCancels,
    pub counts: TriggerCounts,
    pub window: Window,
    /// Those of the next commit's messages that are to be in its state until Kafka has them.
    pub unsent: Vec<(Text, UnsentMessage)>,
    pub uncommitted: Uncommitted,
    /// The earliest time in each queue, as far as is known.
    pub due: [Option<Timestamp>; Queue::ALL.len()],
    pub snapshot: Option<Snapshot>,
    /// The completed ids that its index has gained since it was packed.
    pub unpacked: usize,
}

/// What the next commit has, besides timelines.
#[derive(Default)]
pub struct Uncommitted {
    pub applied: Offsets,
    pub watermarks: Offsets,
    /// Elements of the inbox, and their bytes.
    pub consumed: (usize, usize),
    /// Some of those elements had items.
    pub has_input: bool,
    pub removals: Bytes,
    pub dequeued: Vec<(Queue, Vec<Bytes>)>,
    pub counts: TriggerCounts,
    pub has_window: bool,
    pub has_unsent: bool,
}

/// Which shards a commit is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Committed {
    All,
    /// It leaves out those that have only heard how far the readers are. Every batch tells that to every
    /// shard, and each shard in a transaction costs the brokers a request and a marker.
    Changed,
}

/// A snapshot that is being written.
#[derive(Default)]
pub struct Snapshot {
    /// Where the log stood before its first commit. It is absent until that is made.
    pub start: Option<LogPosition>,
    pub cursor: Option<Bytes>,
}

impl OwnedShard {
    pub fn has_uncommitted(&self) -> bool {
        self.uncommitted.consumed.0 > 0
            || !self.uncommitted.applied.is_empty()
            || self.has_changes()
    }

    /// Whether it has more to commit than how far the readers are.
    pub fn has_changes(&self) -> bool {
        let Uncommitted { has_input, has_unsent, dequeued, .. } = &self.uncommitted;
        *has_input
            || *has_unsent
            || !dequeued.is_empty()
            || self.cancels.has_changes()
            || self.snapshot.is_some()
    }

    /// Call it after taking the input that came before the span.
    pub fn pass(&mut self, span: &Span) -> Result<(), StoreError> {
        let Span { partition, offsets, watermark, passed, latest, .. } = span;
        let received = self.received.get(partition).copied();
        if received.is_some_and(|received| received < offsets.start) {
            // Only another owner can have taken the elements between.
            return Err(StoreError::Overtaken);
        }
        let totals = &mut self.position.totals;
        totals.latest_event =
            latest.map_or(totals.latest_event, |time| time.0.max(totals.latest_event));
        if received < Some(offsets.end) {
            self.received.insert(partition.clone(), offsets.end);
            self.uncommitted.applied.insert(partition.clone(), offsets.end);
            self.uncommitted.has_window |=
                self.window.note_refusals(span, Timestamp(totals.latest_event));
        }
        if let Some(time) = watermark.filter(|time| self.watermarks.get(partition) < Some(&time.0))
        {
            self.watermarks.insert(partition.clone(), time.0);
            self.uncommitted.watermarks.insert(partition.clone(), time.0);
        }
        passed.iter().for_each(|time| raise(&mut self.passed, partition, time.0));
        Ok(())
    }
}
