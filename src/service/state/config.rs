//! The settings that the workers use, and the intervals that follow from them.

use crate::domain::{Millis, Rules, Timestamp};
use crate::wire::sources::Sources;

#[derive(Clone, Debug)]
pub struct Config {
    pub namespace: String,
    pub commands_topic: String,
    pub rules: Rules,
    pub sources: Sources,
    /// The percentage of Redis's `maxmemory` above which registrations are refused.
    pub memory_limit: u64,
    /// The records of a batch that go through the store together.
    pub chunk: usize,
}

impl Config {
    /// Fewer would mean more calls to Redis, and more would mean more memory.
    pub const CHUNK: usize = 4096;

    /// How often the frontier moves. Three ticks must fit well within the tolerance, or ordered
    /// decisions would wait in normal running.
    pub fn tick(&self) -> Millis {
        Millis((self.rules.tolerance.0 / 10).min(200))
    }

    /// Whether an idle worker may still rely on a status that it has read. Only a new one shows that Redis is there.
    pub fn is_current(&self, status_at: Timestamp, now: Timestamp) -> bool {
        (status_at..status_at + Millis(self.tick().0 * 5)).contains(&now)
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
