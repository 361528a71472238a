//! What the threads of one instance share.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::clues::NotedTypes;
use super::metrics::Metrics;
use super::{Fault, Sample, Spans};
use crate::domain::{Rules, Span, Timestamp};
use crate::kafka::Role;
use crate::store::{self, Shard, Store, Updated};
use crate::wire::api::{Figures, Point};
use crate::wire::sources::Sources;

/// A loop that has not turned for this long is stuck; one batch never takes as long.
const STUCK: Duration = Duration::from_secs(300);
/// Of the history that the status shows.
const POINTS: usize = 900;

#[derive(Clone, Debug)]
pub struct Config {
    pub namespace: String,
    pub commands_topic: String,
    pub rules: Rules,
    pub sources: Sources,
    /// The percentage of Redis's `maxmemory` above which registrations are refused.
    pub memory_limit: u64,
    /// The records of a batch that go through the store together.
    pub part: usize,
}

impl Config {
    /// Fewer would mean more calls to Redis, and more would mean more memory.
    pub const PART: usize = 4096;

    /// How often the frontier moves. Three ticks must fit well within the tolerance, or ordered
    /// decisions would wait in normal running.
    pub fn tick(&self) -> Span {
        Span((self.rules.tolerance.0 / 10).min(200))
    }

    /// Whether an idle worker may still go by a survey. Only a new one shows that Redis is there.
    pub fn is_current(&self, surveyed_at: Timestamp, now: Timestamp) -> bool {
        (surveyed_at..surveyed_at + Span(self.tick().0 * 5)).contains(&now)
    }

    /// With patterns, a sample has to list all of the cluster's topics to cover a new one. That
    /// costs more, so it is done as seldom as leaves the frontier within the tolerance.
    pub fn sample_interval(&self) -> Span {
        match self.sources.patterns[..] {
            [] => self.tick(),
            _ => Span(self.rules.tolerance.0 / 2).min(Span::seconds(30)),
        }
    }
}

pub struct Shared {
    pub config: Config,
    pub metrics: Metrics,
    pub spans: Option<Spans>,
    pub noted_types: NotedTypes,
    figures: Mutex<(Figures, VecDeque<Point>)>,
    sample: Mutex<Option<Arc<Sample>>>,
    /// The input topic that keeps records for the shortest time.
    retention: Mutex<Option<(String, Span)>>,
    outboxes: Mutex<Outboxes>,
    outbox_grew: Notify,
    loops: Mutex<BTreeMap<&'static str, Loop>>,
}

#[derive(Default)]
struct Outboxes {
    owned: Vec<Shard>,
    grown: BTreeSet<Shard>,
}

struct Loop {
    turned: Instant,
    trouble: Option<String>,
    needs_rebuild: bool,
}

pub const SAMPLER: &str = "sampler";

fn loop_names() -> impl Iterator<Item = &'static str> {
    Role::ALL.map(Role::as_str).into_iter().chain([SAMPLER])
}

fn log(name: &str, fault: &Fault) {
    if fault.needs_rebuild() || fault.is_misconfiguration() {
        tracing::error!("{name} stopped: {fault}");
    } else {
        tracing::warn!("{name} paused: {fault}");
    }
}

impl Shared {
    pub fn new(config: Config) -> Self {
        let starting = || Loop {
            turned: Instant::now(),
            trouble: Some("starting".to_owned()),
            needs_rebuild: false,
        };

        Self {
            config,
            metrics: Metrics::default(),
            spans: None,
            noted_types: NotedTypes::default(),
            figures: Mutex::default(),
            sample: Mutex::default(),
            retention: Mutex::default(),
            outboxes: Mutex::default(),
            outbox_grew: Notify::new(),
            loops: Mutex::new(loop_names().map(|name| (name, starting())).collect()),
        }
    }

    pub fn sample(&self) -> Option<Arc<Sample>> {
        self.sample.lock().clone()
    }

    pub fn set_sample(&self, sample: Sample) {
        *self.sample.lock() = Some(Arc::new(sample));
    }

    pub fn figures(&self) -> Figures {
        self.figures.lock().0.clone()
    }

    pub fn history(&self) -> Vec<Point> {
        self.figures.lock().1.iter().cloned().collect()
    }

    pub fn set_figures(&self, figures: Figures, point: Option<Point>) {
        let (latest, history) = &mut *self.figures.lock();
        *latest = figures;
        history.extend(point);
        history.drain(..history.len().saturating_sub(POINTS));
    }

    pub fn needs_rebuild(&self) -> bool {
        self.metrics.rebuild_needed.get() != 0
    }

    pub fn retention(&self) -> Option<(String, Span)> {
        self.retention.lock().clone()
    }

    pub fn set_retention(&self, retention: Option<(String, Span)>) {
        *self.retention.lock() = retention;
    }

    pub fn set_owned(&self, shards: &[Shard]) {
        *self.outboxes.lock() =
            Outboxes { owned: shards.to_vec(), grown: shards.iter().copied().collect() };
    }

    /// Wakes this instance's relay for those of `shards` that it owns, and returns the others.
    /// Waking only saves time: a relay also finds its work at each tick.
    pub fn wake_relay(&self, shards: &[Shard]) -> Vec<Shard> {
        let outboxes = &mut *self.outboxes.lock();
        let (own, others): (BTreeSet<_>, BTreeSet<_>) =
            shards.iter().partition(|s| outboxes.owned.contains(s));
        if !own.is_empty() {
            outboxes.grown.extend(own);
            self.outbox_grew.notify_one();
        }
        others.into_iter().collect()
    }

    /// Wakes the relays of the outboxes that an update added to, wherever they run.
    pub async fn wake_relays(
        &self,
        store: &mut Store,
        updated: &Updated,
    ) -> Result<(), store::Error> {
        match &self.wake_relay(&updated.outboxes)[..] {
            [] => Ok(()),
            others => store.announce(others).await,
        }
    }

    pub fn take_grown(&self) -> Vec<Shard> {
        std::mem::take(&mut self.outboxes.lock().grown).into_iter().collect()
    }

    pub async fn outbox_grew(&self) {
        self.outbox_grew.notified().await;
    }

    /// Records that a loop has turned, and what keeps it from working, if anything does.
    /// True if that differs from its last turn.
    pub fn turn(&self, name: &'static str, trouble: Option<String>, needs_rebuild: bool) -> bool {
        let mut loops = self.loops.lock();
        let changed = loops.get(name).is_none_or(|known| known.trouble != trouble);
        loops.insert(name, Loop { turned: Instant::now(), trouble, needs_rebuild });
        self.metrics.rebuild_needed.set(loops.values().any(|l| l.needs_rebuild).into());
        self.metrics.ready.set(loops.values().all(|l| l.trouble.is_none()).into());
        changed
    }

    /// Records a fault, and logs it unless that would repeat the loop's last.
    pub fn fail(&self, name: &'static str, fault: &Fault) {
        if self.turn(name, Some(fault.to_string()), fault.needs_rebuild()) {
            log(name, fault);
        }
    }

    /// Records a fault that keeps every loop from starting.
    pub fn fail_all(&self, fault: &Fault) {
        let turn = |name| self.turn(name, Some(fault.to_string()), fault.needs_rebuild());
        let changed: Vec<_> = loop_names().map(turn).collect();
        if changed.contains(&true) {
            log("start-up", fault);
        }
    }

    /// Why the instance is not ready, a line for each loop; empty if it is.
    pub fn troubles(&self) -> Vec<String> {
        let loops = self.loops.lock();
        loops
            .iter()
            .filter_map(|(name, l)| Some(format!("{name}: {}", l.trouble.as_ref()?)))
            .collect()
    }

    /// The loops that have stopped turning.
    pub fn stuck(&self) -> Vec<String> {
        let loops = self.loops.lock();
        let stuck = loops.iter().filter(|(_, l)| l.turned.elapsed() > STUCK);
        stuck
            .map(|(name, l)| format!("{name}: stuck for {} s", l.turned.elapsed().as_secs()))
            .collect()
    }
}
