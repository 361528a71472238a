//! The settings that the workers use, and the intervals that follow from them.

use std::sync::Arc;

use super::schemas::SchemaCache;
use crate::domain::{Millis, Rules};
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
    /// Records of a batch that go through the store together.
    pub chunk: usize,
    /// Activities marked in one update, and subscribers or queued commands read in one round trip.
    pub activities: usize,
    /// Subscriptions made in one round trip.
    pub subscriptions: usize,
    /// Held events read in one round trip. Each may be as large as a Kafka record.
    pub held_events: usize,
    /// Bytes of outbox that one transaction publishes.
    pub transaction_bytes: usize,
    /// Completed activities of a shard whose ids are packed into its index together.
    pub packed_ids: usize,
    /// A partition's watermark is the earliest timestamp among this many of its last records, so
    /// that a few with wrong timestamps do not drag it forward.
    pub watermark_records: usize,
    /// Records that the partition which is furthest behind may apply at once, whatever their times.
    pub catch_up_records: usize,
    /// Filter steps after which a batch is split. The default takes about a quarter of a second.
    pub filter_steps: u64,
    /// Each wait record that a batch visits adds this many. Smaller batches read and write the same
    /// activities more often, so splitting pays only where filters cost more than that does.
    pub filter_steps_per_visit: u64,
}

impl Default for Batching {
    fn default() -> Self {
        Self {
            chunk: 4096,
            activities: 4096,
            subscriptions: 8192,
            held_events: 64,
            transaction_bytes: 1 << 20,
            packed_ids: 512,
            watermark_records: 256,
            catch_up_records: 1024,
            filter_steps: 8_000_000,
            filter_steps_per_visit: 300,
        }
    }
}

impl Config {
    /// How often the frontier moves. Three ticks must fit well within the tolerance, or ordered
    /// decisions would wait in normal running.
    pub fn tick(&self) -> Millis {
        Millis((self.rules.tolerance.0 / 10).min(200))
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
