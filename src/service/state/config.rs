//! The settings that the workers use, and the intervals that follow from them.

use std::sync::Arc;

use super::schemas::SchemaCache;
use crate::base::{Millis, Partition};
use crate::rules::Rules;
use crate::store::Shard;
use crate::wire::Trigger;
use crate::wire::sources::Sources;

#[derive(Clone, Debug)]
pub struct Config {
    pub namespace: String,
    pub commands_topic: String,
    pub rules: Rules,
    pub sources: Sources,
    pub triggers: Vec<Trigger>,
    pub schemas: Arc<SchemaCache>,
    /// The percentage of Redis's `maxmemory` above which registrations are refused.
    pub memory_limit: u64,
    pub batching: Batching,
}

/// How much work goes into one step. No outcome depends on these. Less means more calls to Redis,
/// and more means more memory. The simulation makes them small, to reach every boundary.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    /// Records that a reader reads in one step.
    pub records: usize,
    /// Bytes of records that a reader has fetched and not yet read, above which it pauses partitions.
    /// At half of that it stops asking for more.
    pub fetched_bytes: usize,
    /// Subscribers read in one round trip, and subscriptions made in one.
    pub subscribers: usize,
    pub subscriptions: usize,
    /// Held events read in one round trip, at first. Each may be as large as a Kafka record.
    pub held_events: usize,
    /// Bytes in all inboxes together, above which the readers wait.
    pub inbox_bytes: usize,
    /// An owner commits once it has this many bytes of timelines in hand, or of messages.
    pub desk_bytes: usize,
    pub transaction_bytes: usize,
    /// Bytes of stored timelines that an owner keeps, so as not to read them again.
    pub shelf_bytes: usize,
    /// Timers fired in one step.
    pub timers: usize,
    /// Fields of a snapshot in one commit, and the bytes of changes that are never worth a snapshot.
    pub snapshot_fields: usize,
    pub snapshot_slack: i64,
    /// Completed activities of a shard whose ids are packed into its index together.
    pub packed_ids: usize,
    /// A partition's watermark is the earliest timestamp among this many of its last records, so
    /// that a few with wrong timestamps do not drag it forward.
    pub watermark_records: usize,
    /// Records that the partition which is furthest behind may read at once, whatever their times.
    pub catch_up_records: usize,
    /// Filter steps after which a step puts the rest off. The default takes about a quarter of a second.
    pub filter_steps: u64,
}

impl Default for Batching {
    fn default() -> Self {
        Self {
            records: 4096,
            fetched_bytes: 16 << 20,
            subscribers: 4096,
            subscriptions: 8192,
            held_events: 64,
            inbox_bytes: 8 << 20,
            desk_bytes: 16 << 20,
            transaction_bytes: 4 << 20,
            shelf_bytes: 24 << 20,
            timers: 4096,
            snapshot_fields: 1024,
            snapshot_slack: 64 << 10,
            packed_ids: 512,
            watermark_records: 256,
            catch_up_records: 1024,
            filter_steps: 8_000_000,
        }
    }
}

impl Config {
    /// How often the frontier moves.
    pub fn tick(&self) -> Millis {
        Millis((self.rules.tolerance.0 / 10).min(200))
    }

    /// How long a partition with unread records may stand still before it counts as stalled.
    pub fn stalled_after(&self) -> Millis {
        Millis((self.rules.tolerance.0 * 2).max(3000))
    }

    /// Whether a record of this partition can give a command.
    pub fn gives_commands(&self, partition: &Partition) -> bool {
        !self.triggers.is_empty() || partition.topic == self.commands_topic
    }

    /// The bytes in one inbox above which the readers wait.
    pub fn inbox_limit(&self, shards: Shard) -> u64 {
        self.batching.inbox_bytes.div_ceil(shards.into()) as u64
    }

    /// The least time between two snapshots of a shard. Healing reads this much of its log, at most,
    /// besides three times its state.
    pub fn snapshot_interval(&self) -> Millis {
        Millis(self.rules.history.0 / 24)
            .min(self.rules.event_window)
            .clamp(Millis::seconds(1), Millis::seconds(3600))
    }

    /// With patterns, a sample has to list all of the cluster's topics to cover a new one. That
    /// costs more, so it is done as seldom as leaves the frontier within the tolerance.
    pub fn sample_interval(&self) -> Millis {
        match self.sources.patterns[..] {
            [] => self.tick(),
            _ => Millis(self.rules.tolerance.0 / 2).min(Millis::seconds(30)),
        }
    }
}
