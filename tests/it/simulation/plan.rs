//! The sizes, thresholds and kinds of fault of one schedule.

use eventwait::domain::{Millis, Rules};
use eventwait::service::{Batching, Config};
use fastrand::Rng;

use super::store::NODES;
use crate::support::SECOND;
use crate::support::time::Ms;
use crate::support::workload::Sizes;
use crate::support::workload::triggers::triggers;

pub const START: Ms = 1_800_000_000_000;
pub const SPAN: Ms = 60 * SECOND;
pub const TOLERANCE: Ms = SECOND;
/// Every command about an activity then falls within its history.
pub const HISTORY: Ms = SPAN;
pub const NAMESPACE: &str = "sim";

#[derive(Clone, Debug)]
pub struct Plan {
    pub sizes: Sizes,
    /// Begins every id and match key. The longer it is, the fewer subscribers a key's value holds.
    pub label: String,
    pub config: Config,
    pub shards: u16,
    /// Each shard has a replica that can take over.
    pub replicated: bool,
    /// Redis is sometimes above its limit.
    pub fills_up: bool,
    /// Shards are sometimes emptied, or restored from an old snapshot.
    pub loses_writes: bool,
    /// A rebuild changes the number of shards to this.
    pub reshard_to: Option<u16>,
    /// The service starts this late, and finds a backlog.
    pub outage: Ms,
    /// An event partition sometimes cannot be read.
    pub loses_topics: bool,
}

impl Plan {
    pub fn new(rng: &mut Rng) -> Self {
        let activities = rng.usize(2..=5);
        let small = Sizes {
            activities,
            waits: 4,
            keys: 4 * activities,
            padding: 0,
            trees: rng.usize(..=2),
            amended: rng.usize(..=3).saturating_sub(1),
            triggered: rng.usize(..=6).saturating_sub(3),
            rearms: rng.u8(..4) > 0,
        };
        let sizes = match rng.u8(..8) {
            // More wait records than a page has.
            0 => Sizes { activities: 2, waits: 40, keys: 100, ..small },
            // More events than a key's value holds, and more data than an activity's does.
            1 => Sizes { keys: 2, padding: 2500, ..small },
            // More subscribers than that.
            2 => Sizes { activities: rng.usize(6..=16), keys: 1, padding: 1500, ..small },
            _ => small,
        };
        let batching = Batching {
            chunk: rng.usize(1..=5),
            activities: rng.usize(1..=6),
            subscriptions: rng.usize(1..=12),
            held_events: rng.usize(1..=3),
            transaction_bytes: rng.choice([1, 1000, 1 << 20]).unwrap(),
            packed_ids: rng.usize(1..=4),
            watermark_records: rng.usize(1..=3),
            catch_up_records: rng.usize(1..=4),
            filter_steps: rng.choice([0, 1_000_000]).unwrap(),
            filter_steps_per_visit: 0,
        };
        let rules = Rules {
            tolerance: Millis(TOLERANCE),
            event_window: Millis(SPAN / 6),
            history: Millis(HISTORY),
            ..Rules::default()
        };
        let triggers = if sizes.triggered > 0 { triggers(sizes.rearms) } else { Vec::new() };
        let config = Config {
            namespace: NAMESPACE.into(),
            commands_topic: format!("{NAMESPACE}.commands"),
            rules,
            sources: Default::default(),
            triggers: serde_json::from_value(triggers.into()).unwrap(),
            schemas: Default::default(),
            memory_limit: 80,
            batching,
        };
        let (replicated, trouble) = (rng.u8(..3) == 0, rng.u8(..6));
        let (fills_up, loses_writes) = (trouble < 2, trouble == 1 || trouble > 3);
        Self {
            label: "-".repeat(if sizes.keys <= 2 { 400 } else { 0 }),
            sizes,
            config,
            shards: rng.u16(1..=3),
            replicated,
            fills_up,
            loses_writes,
            reshard_to: (loses_writes && rng.u8(..3) == 0).then(|| rng.u16(1..=NODES)),
            outage: rng.choice([0, 0, SPAN / 2, SPAN, 10 * SPAN]).unwrap(),
            loses_topics: rng.u8(..6) == 0,
        }
    }
}
