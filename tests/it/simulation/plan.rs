//! The history, the sizes and the kinds of fault of one schedule.

use eventwait::base::{LARGE_DATA, Millis};
use eventwait::rules::{PAGE, Rules};
use eventwait::service::{Batching, Config};
use eventwait::store::Shard;
use fastrand::Rng;
use serde_json::{Value, json};

use super::store::MOST_SHARDS;
use crate::histories::generator::{History, Mix, TICK, generate};
use crate::histories::model::{Periods, TRIGGERS};
use crate::histories::{DEFAULTS, SHORT};
use crate::support::time::Ms;
use crate::support::{SECOND, cancel, event};

pub const START: Ms = 1_800_000_000_000;
pub const NAMESPACE: &str = "sim";

#[derive(Clone, Debug)]
pub struct Plan {
    pub mix: Mix,
    pub periods: Periods,
    pub bulk: Bulk,
    pub batching: Batching,
    pub instances: usize,
    pub shards: Shard,
    /// Of each input topic.
    pub partitions: i32,
    /// The longest way of a record to Kafka.
    pub delay: Ms,
    /// The service starts this late, and finds a backlog.
    pub outage: Ms,
    /// The most that the clock usually moves at once.
    pub stride: Ms,
    pub has_transactions: bool,
    /// Each shard is on a node of its own.
    pub is_cluster: bool,
    /// Threads crash and freeze, calls fail, and groups rebalance.
    pub has_crashes: bool,
    pub has_failovers: bool,
    /// Nodes are sometimes emptied, or restored from an old snapshot.
    pub loses_writes: bool,
    /// A person sometimes runs `eventwait rebuild --reshard`.
    pub reshards: bool,
    /// Kafka sometimes deletes the input that the state has had.
    pub deletes_input: bool,
    /// An event partition sometimes has no leader.
    pub loses_partitions: bool,
}

/// What is made large, so that it no longer fits where it usually is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bulk {
    Nothing,
    Names,
    Data,
    Members,
}

fn one_of<T, const N: usize>(rng: &mut Rng, all: [T; N]) -> T {
    rng.choice(all).unwrap()
}

impl Plan {
    pub fn new(rng: &mut Rng) -> Self {
        let (records, ticks) = one_of(rng, [(12, 6), (24, 12), (24, 30), (40, 40)]);
        let mix = Mix {
            records,
            ticks,
            has_trees: rng.bool(),
            has_amendments: rng.bool(),
            has_triggers: rng.bool(),
            has_exact: rng.u8(..4) == 0,
            has_echoes: rng.bool(),
        };
        let periods = one_of(rng, [DEFAULTS, SHORT, SHORT]);
        let outage = one_of(rng, [0, 0, 0, ticks * TICK / 2, 600 * SECOND]);
        let bulk = one_of(rng, [Bulk::Names, Bulk::Data, Bulk::Members]);
        Self {
            mix,
            periods,
            bulk: if rng.u8(..3) == 0 { bulk } else { Bulk::Nothing },
            batching: batching(rng),
            instances: one_of(rng, [1, 2, 2, 2]),
            shards: rng.u16(1..MOST_SHARDS),
            partitions: rng.i32(1..=3),
            delay: one_of(rng, [0, 0, 30, periods.tolerance / 2, periods.tolerance]),
            outage,
            stride: one_of(rng, [TICK, 2 * TICK, 4 * TICK, 8 * TICK]),
            has_transactions: rng.u8(..5) > 0,
            is_cluster: rng.bool(),
            has_crashes: rng.u8(..5) > 0,
            has_failovers: rng.u8(..3) == 0,
            loses_writes: rng.u8(..3) == 0,
            reshards: rng.u8(..6) == 0,
            deletes_input: rng.u8(..4) == 0,
            loses_partitions: rng.u8(..8) == 0,
        }
    }

    /// The same input, for a service with the usual sizes to which nothing happens.
    pub fn without_faults(self) -> Self {
        Self {
            batching: Batching::default(),
            instances: 1,
            has_crashes: false,
            has_failovers: false,
            loses_writes: false,
            reshards: false,
            deletes_input: false,
            loses_partitions: false,
            ..self
        }
    }

    /// When every id is cancelled, so that nothing has a reason to stay in the store.
    pub fn last_record(&self) -> Ms {
        START + (self.mix.ticks + 12) * TICK
    }

    pub fn history(&self, seed: u64) -> History {
        let prefix = "-".repeat(if self.bulk == Bulk::Names { 180 } else { 0 });
        let mut history = generate(seed, self.mix, &prefix, START);
        history.iter_mut().for_each(|(_, record)| self.enlarge(record));
        let ids = ["a", "b", "c", "once", "rounds"].map(|id| format!("{prefix}{id}"));
        history.extend(ids.iter().map(|id| (self.last_record(), cancel(id))));
        history
    }

    fn enlarge(&self, record: &mut Value) {
        match self.bulk {
            Bulk::Data if record["command"].is_null() => {
                record["data"]["padding"] = "-".repeat(LARGE_DATA).into();
            }
            Bulk::Members if record["command"] == "register" && record["activity_id"] != "c" => {
                let more = (0..2 * PAGE + 2).map(|number| event(&format!("Step/Other/{number}")));
                record["events"].as_array_mut().unwrap().extend(more);
            }
            _ => {}
        }
    }

    pub fn config(&self) -> Config {
        let trigger = |&(name, verb): &(&str, &str)| {
            json!({"name": name, "on": ["Step/*"], "where": format!("has(event.data.{name})"), "verb": verb,
                   "expression": format!("event.data.{name}"), "rearm": name == "rounds"})
        };
        let triggers = TRIGGERS.iter().filter(|_| self.mix.has_triggers).map(trigger);
        Config {
            namespace: NAMESPACE.into(),
            commands_topic: format!("{NAMESPACE}.commands"),
            rules: Rules {
                tolerance: Millis(self.periods.tolerance),
                event_window: Millis(self.periods.event_window),
                history: Millis(self.periods.history),
                ..Rules::default()
            },
            sources: Default::default(),
            triggers: serde_json::from_value(triggers.collect()).unwrap(),
            schemas: Default::default(),
            memory_limit: 80,
            batching: self.batching,
        }
    }
}

/// Each size is tiny in about half the schedules.
fn batching(rng: &mut Rng) -> Batching {
    let usual = Batching::default();
    let mut size = |most, usual| if rng.bool() { rng.usize(1..=most) } else { usual };
    Batching {
        records: size(6, usual.records),
        fetched_bytes: size(3000, usual.fetched_bytes),
        subscribers: size(3, usual.subscribers),
        subscriptions: size(6, usual.subscriptions),
        held_events: size(3, usual.held_events),
        inbox_bytes: size(4000, usual.inbox_bytes),
        desk_bytes: size(4000, usual.desk_bytes),
        transaction_bytes: size(2000, usual.transaction_bytes),
        shelf_bytes: size(2000, usual.shelf_bytes),
        timers: size(4, usual.timers),
        snapshot_fields: size(4, usual.snapshot_fields),
        snapshot_slack: size(2000, usual.snapshot_slack as usize) as i64,
        packed_ids: size(3, usual.packed_ids),
        watermark_records: size(3, usual.watermark_records),
        catch_up_records: size(4, usual.catch_up_records),
        filter_steps: size(20, usual.filter_steps as usize) as u64,
    }
}
