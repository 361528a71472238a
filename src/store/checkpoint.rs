//! The numbers that every shard keeps about each input partition.

use std::ops::{Index, IndexMut};

use crate::domain::{Offsets, Partition, Source};

/// What a checkpoint's number says about its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// Every record before this offset is applied.
    Applied,
    /// A time, in milliseconds. The timestamps of the applied records show that all that Kafka held
    /// at that time is applied. It is saved only in a backlog, and only together with `Applied`.
    Watermark,
    /// No registration before this offset may create an activity any more. It is saved before a
    /// refusal is sent, so that the refusal stays true when the record is read again.
    Decided,
    /// Registrations before this offset that created no activity were refused as `store-full`.
    StoreFull,
    /// A time, in milliseconds: the clock by which the timestamps before `Decided` were judged.
    Clock,
    /// The commands for the records before this offset have been queued. A rebuild saves it before it
    /// sets `Applied` back.
    Queued,
    /// Not about a partition: how far queued commands have subscribed.
    Subscriptions,
}

impl Marker {
    pub const ALL: [Self; 7] = [
        Self::Applied,
        Self::Watermark,
        Self::Decided,
        Self::StoreFull,
        Self::Clock,
        Self::Queued,
        Self::Subscriptions,
    ];
}

/// A number to save. It never lowers the saved one, unless it is forced.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub marker: Marker,
    pub partition: Partition,
    /// What the writer saw saved before. A shard that has less has lost writes, and ignores this
    /// checkpoint and all that follow it in the same call.
    pub seen: Option<i64>,
    pub next: i64,
    pub force: bool,
}

impl Checkpoint {
    pub fn new(marker: Marker, partition: &Partition, next: i64) -> Self {
        Self { marker, partition: partition.clone(), seen: None, next, force: false }
    }
}

/// The saved numbers, by marker and partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoints([Offsets; Marker::ALL.len()]);

impl Checkpoints {
    /// Whether the offset under `marker` is past the record at `source`.
    pub fn cover(&self, marker: Marker, source: &Source) -> bool {
        self[marker].get(&source.partition).is_some_and(|&next| next > source.offset)
    }
}

impl Index<Marker> for Checkpoints {
    type Output = Offsets;

    fn index(&self, marker: Marker) -> &Offsets {
        &self.0[marker as usize]
    }
}

impl IndexMut<Marker> for Checkpoints {
    fn index_mut(&mut self, marker: Marker) -> &mut Offsets {
        &mut self.0[marker as usize]
    }
}
