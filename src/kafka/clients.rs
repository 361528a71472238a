//! What the service needs of Kafka, as traits, so that the simulation can stand in for it.

use std::collections::{BTreeMap, BTreeSet};

use super::{BrokerError, Message, MessageSizes, Record, Topics};
use crate::base::{Millis, Offsets, Partition, Source, Timestamp};

/// A cluster, with the topics of one namespace.
pub trait Kafka {
    fn topics(&self) -> &Topics;

    fn input(&self, role: Role) -> Result<Box<dyn Input + '_>, BrokerError>;

    fn publisher(&self, shards: u16) -> Result<Box<dyn Publisher + '_>, BrokerError>;

    fn sink(&self) -> Box<dyn Sink + Send + '_>;

    /// Whether [`Publisher::publish`] is all or nothing.
    fn has_transactions(&self) -> bool;

    /// Above 1 while Kafka takes messages slowly, as under a quota. Divide a transaction by it.
    fn slowdown(&self) -> usize {
        1
    }

    /// Reads each partition in `ends` from its offset in `from`.
    fn reader(&self, from: &Offsets, ends: Offsets) -> Result<Box<dyn Reader + '_>, BrokerError>;

    fn has_topic(&self, topic: &str) -> Result<bool, BrokerError>;

    fn ranges(&self, topics: &[&String]) -> Result<OffsetRanges, BrokerError>;

    /// The ranges of commands and of every event topic, including those that match a pattern.
    fn input_ranges(&self) -> Result<OffsetRanges, BrokerError>;

    /// For each partition, an offset before which no record has a timestamp from `time` on.
    fn offsets_at(&self, ranges: &OffsetRanges, time: Timestamp) -> Result<Offsets, BrokerError>;

    /// How long `topic` is sure to keep every record. Zero if it may drop one at any time, or if
    /// that is not known.
    fn sure_retention(&self, topic: &str) -> Millis;

    /// The records at `sources`, in any order, without those that Kafka no longer has.
    fn fetch(&self, sources: &BTreeSet<Source>) -> Result<Vec<Record>, BrokerError>;

    /// Reads what `topics` now hold, from the first record with a timestamp from `since` on.
    fn read_since(
        &self,
        topics: &[&String],
        since: Timestamp,
    ) -> Result<Box<dyn Reader + '_>, BrokerError> {
        let ranges = self.ranges(topics)?;
        let from = if since.0 > 0 { self.offsets_at(&ranges, since)? } else { starts(&ranges) };
        self.reader(&from, ends(&ranges)?)
    }
}

/// The three consumer groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Commands,
    Events,
    Relay,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Commands, Self::Events, Self::Relay];

    /// Whether this group reads `partition`, which is one of the input.
    pub fn reads(self, partition: &Partition, topics: &Topics) -> bool {
        self == if partition.topic == topics.commands { Self::Commands } else { Self::Events }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Commands => "commands",
            Self::Events => "events",
            Self::Relay => "relay",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetRange {
    /// At or before the first record.
    pub start: i64,
    /// After the last record, committed or not. Absent while the partition has no leader.
    pub end: Option<i64>,
}

impl OffsetRange {
    pub fn known_end(&self, partition: &Partition) -> Result<i64, BrokerError> {
        self.end.ok_or_else(|| {
            BrokerError::Unavailable(format!("the partition {partition} has no leader"))
        })
    }
}

pub type OffsetRanges = BTreeMap<Partition, OffsetRange>;

pub fn starts(ranges: &OffsetRanges) -> Offsets {
    ranges.iter().map(|(partition, range)| (partition.clone(), range.start)).collect()
}

/// Fails unless every partition has a leader.
pub fn ends(ranges: &OffsetRanges) -> Result<Offsets, BrokerError> {
    ranges
        .iter()
        .map(|(partition, range)| Ok((partition.clone(), range.known_end(partition)?)))
        .collect()
}

/// The committed records between two offsets of each of some partitions.
pub trait Reader {
    /// How many offsets lay ahead at the start.
    fn total(&self) -> i64;

    /// The partitions that are not yet read to their end, with that end.
    fn unfinished(&self) -> &Offsets;

    /// Like [`Input::pause`].
    fn pause(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), BrokerError>;

    /// Up to `limit` records that have arrived, after a very short wait for the first.
    fn poll(&mut self, limit: usize) -> Result<Vec<Record>, BrokerError>;

    /// The next records, up to `limit`; none at the end.
    fn next_batch(&mut self, limit: usize) -> Result<Vec<Record>, BrokerError>;

    fn for_each(&mut self, visit: &mut dyn FnMut(Record)) -> Result<(), BrokerError> {
        loop {
            let batch = self.next_batch(1024)?;
            if batch.is_empty() {
                return Ok(());
            }
            batch.into_iter().for_each(&mut *visit);
        }
    }
}

/// A member of a consumer group that reads input.
pub trait Input {
    /// The group's offsets that this service committed; those set by anyone else are left out.
    fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets, BrokerError>;

    /// Where to start partitions that get assigned; from the beginning if one is not listed.
    fn resume_from(&mut self, offsets: &Offsets);

    /// Returns up to `limit` records, and fewer if they are large. It waits up to `wait` for the first.
    fn poll(&mut self, limit: usize, wait: Millis) -> Result<Vec<Record>, BrokerError>;

    /// Stops fetching these partitions, and fetches all others. Some records may still slip through.
    fn pause(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), BrokerError>;

    /// The partitions owned; absent until the group has been joined.
    fn owned(&self) -> Option<Vec<Partition>>;

    /// How far polling has got, which is past transaction markers and aborted records too.
    fn positions(&self) -> Offsets;

    /// Commits in the background. The client does not say whether that succeeds.
    fn commit(&mut self, offsets: &Offsets);
}

/// Sends messages at least once.
pub trait Sink {
    fn sizes(&self) -> MessageSizes;

    /// Begins to connect in the background, so that the first message need not wait for that.
    fn connect(&mut self) {}

    /// Returns once Kafka has them all.
    fn send(&mut self, messages: &[Message]) -> Result<(), BrokerError>;
}

/// A member of the group that shares out the shards, and publishes for them.
pub trait Publisher {
    fn sizes(&self) -> MessageSizes;

    /// The shards now owned, if the group has rebalanced.
    fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError>;

    /// Waits for the group to make progress.
    fn idle(&mut self, wait: Millis) {
        std::thread::sleep(wait.into());
    }

    /// Serves the group during long work. A rebalance is left for [`Self::poll`] to report.
    fn keep_membership(&mut self) -> Result<(), BrokerError>;

    /// The text that the group has for each shard, once no transaction that could change it is open.
    fn metadata(&mut self, shards: &[u16]) -> Result<Vec<String>, BrokerError>;

    /// Publishes the messages, then the records that `state` makes, and commits the shards' metadata: all or
    /// nothing, and nothing if the shards have gone to another member. `state` is told where each message
    /// is, and this returns where each record is, if Kafka said.
    ///
    /// Without transactions it only keeps to that order.
    fn publish(
        &mut self,
        metadata: &[(u16, String)],
        messages: Vec<Message>,
        state: &mut StateRecords<'_>,
    ) -> Result<Vec<Option<Source>>, BrokerError>;
}

pub type StateRecords<'a> = dyn FnMut(&[Option<Source>]) -> Vec<Message> + 'a;
