//! What an instance counts. No label holds users' text other than the name of a topic or a trigger.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::base::Code;
use crate::rules::{Outcome, TriggerResult};
use crate::store::TriggerCounts;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;
type ByPartition<T> = Family<[(&'static str, String); 2], T>;
pub type ByTopic = Family<[(&'static str, String); 2], Counter>;
type ByTrigger = Family<[(&'static str, String); 2], Counter>;
pub(super) type WarningGauges = Family<[(&'static str, &'static str); 1], Gauge>;
type SecondsGauge = Gauge<f64, AtomicU64>;

/// From 1 ms to about a minute.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 2.0, 17))
}

/// Prometheus sees no increase in a series that first appears with its count.
fn zeros<const N: usize>(label: &'static str, values: [&'static str; N]) -> Counters {
    let counters = Counters::default();
    values.into_iter().for_each(|value| Metrics::add(&counters, label, value, 0));
    counters
}

macro_rules! initial {
    () => {
        Default::default()
    };
    ($value:expr) => {
        $value
    };
}

macro_rules! metrics {
    ($($name:ident: $kind:ty = $help:literal $(from $initial:expr)?,)+) => {
        pub struct Metrics {
            registry: Registry,
            $(pub $name: $kind,)+
        }

        impl Default for Metrics {
            fn default() -> Self {
                let mut metrics = Self { registry: Registry::with_prefix("eventwait"), $($name: initial!($($initial)?),)+ };
                $(metrics.registry.register(stringify!($name), $help, metrics.$name.clone());)+
                metrics
            }
        }
    };
}

metrics! {
    events: Counters = "Events read, by result" from zeros("result", ["matched", "unmatched", "repeated", "skipped"]),
    commands: Counters = "Commands read, by result" from zeros("result", ["applied"]),
    triggers: ByTrigger = "Commands that triggers gave, by trigger and result",
    near_misses: Counter = "Events that missed an activity's since by less than the tolerance",
    skewed_records: ByTopic = "Records whose time is further from their arrival in Kafka than the tolerance",
    filter_errors: Counter = "Events that did not count because a filter could not be evaluated",
    completions: Counters = "Completions published, by outcome" from zeros("outcome", [Outcome::Satisfied, Outcome::Deadline, Outcome::Cancelled].map(Outcome::as_str)),
    notices: Counters = "Notices published that have no dead letter" from zeros("type", ["reminder", "deadline-passed", "command-refused"]),
    dead_letters: Counters = "Records refused, by error code" from zeros("error", Code::ALL.map(Code::as_str)),
    completion_latency_seconds: Histogram = "From what decided an activity to its completion being committed" from seconds(),
    batch_seconds: Histogram = "Time to read one batch of commands or events" from seconds(),
    waiting_activities: Gauge = "Activities waiting, in the whole namespace",
    outbox_depth: Gauge = "Batches of input that wait for the shards' owners, in the whole namespace",
    consumer_lag: ByPartition<Gauge> = "Offsets not yet applied",
    frontier_delay_seconds: SecondsGauge = "How far the frontier is behind the store's clock",
    frontier_stalled_seconds: ByPartition<SecondsGauge> = "The frontier's delay, for each partition that has stalled it",
    store_used_bytes: Gauge = "Memory in use on the fullest Redis node",
    store_limit_bytes: Gauge = "That node's maxmemory, or 0",
    ready: Gauge = "1 while this instance's /readyz answers 200",
    rebuild_needed: Gauge = "1 while the store cannot be made whole until a person acts",
    rebuilding: Gauge = "1 while the store is being restored from Kafka",
    rebuild_offsets_left: Gauge = "Offsets that the rebuild's present phase has yet to read",
    rebuilds: Counter = "Rebuilds that this instance has finished",
    warnings: WarningGauges = "Warnings in the status, by cause",
}

impl Metrics {
    pub fn add(counters: &Counters, label: &'static str, value: &'static str, count: usize) {
        counters.get_or_create(&[(label, value)]).inc_by(count as u64);
    }

    pub fn count_triggers(&self, counts: &TriggerCounts) {
        for (trigger, counts) in counts {
            for (result, &count) in TriggerResult::ALL.into_iter().zip(counts) {
                let labels = [("trigger", trigger.to_string()), ("result", result.as_str().into())];
                self.triggers.get_or_create(&labels).inc_by(count);
            }
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string can grow");
        text
    }
}
