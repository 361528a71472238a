//! What the threads of one instance share.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::config::Config;
use super::frontier::{CommandSources, OffsetSample};
use super::health::Health;
use super::metrics::Metrics;
use super::skew::Skew;
use super::spans::Spans;
use super::warnings::Warnings;
use crate::domain::{Millis, Offsets, Text, Timestamp};
use crate::kafka::Checkpointed;
use crate::store::{Shard, Store, StoreError, StoreStatus, Updated};
use crate::wire::api::{Figures, Point, RebuildStatus};

/// Of the history that the status shows.
const POINTS: usize = 900;

pub struct InstanceState {
    pub config: Config,
    pub metrics: Metrics,
    pub health: Health,
    pub warnings: Warnings,
    pub skew: Skew,
    pub spans: Option<Spans>,
    /// Until when the store has a hint of each event class and type.
    pub hinted_types: Mutex<HashMap<(Text, Text), Timestamp>>,
    /// As the store last listed them.
    pub hot_keys: Mutex<Vec<String>>,
    /// Bytes of held events that no hint reports yet.
    pub unreported_bytes: Mutex<u64>,
    /// When the workers for commands and for events last found the store whole.
    pub verified_at: Mutex<[Timestamp; 2]>,
    /// Where the output topics ended, and a time before they were asked.
    pub output_ends: Mutex<Option<(Timestamp, Offsets)>>,
    /// Events may give commands. In a rebuild, that goes by the journal's settings too.
    pub has_triggers: Mutex<bool>,
    rebuild: Mutex<Option<RebuildStatus>>,
    figures: Mutex<(Figures, VecDeque<Point>)>,
    sample: Mutex<Option<Arc<OffsetSample>>>,
    checkpointed: Mutex<Arc<Checkpointed>>,
    /// The input topic that keeps records for the shortest time.
    retention: Mutex<Option<(String, Millis)>>,
    outboxes: Mutex<Outboxes>,
    outbox_grew: Notify,
}

#[derive(Default)]
struct Outboxes {
    owned: Vec<Shard>,
    grown: BTreeSet<Shard>,
    /// Another instance has changed some shard.
    has_news: bool,
}

impl InstanceState {
    pub fn new(config: Config) -> Self {
        let metrics = Metrics::default();
        metrics.count_triggers(&config.triggers.iter().map(|t| (t.name.clone(), [0; 4])).collect());
        Self {
            has_triggers: Mutex::new(!config.triggers.is_empty()),
            skew: Skew::new(&metrics, &config),
            config,
            health: Health::new(&metrics),
            warnings: Warnings::new(&metrics),
            metrics,
            spans: None,
            hinted_types: Mutex::default(),
            hot_keys: Mutex::default(),
            unreported_bytes: Mutex::default(),
            verified_at: Mutex::new([Timestamp::MIN; 2]),
            output_ends: Mutex::default(),
            rebuild: Mutex::default(),
            figures: Mutex::default(),
            sample: Mutex::default(),
            checkpointed: Mutex::default(),
            retention: Mutex::default(),
            outboxes: Mutex::default(),
            outbox_grew: Notify::new(),
        }
    }

    pub fn command_sources(&self) -> CommandSources<'_> {
        let (topic, tolerance) = (&self.config.commands_topic, self.config.rules.tolerance);
        CommandSources { topic, tolerance, has_triggers: *self.has_triggers.lock() }
    }

    pub fn sample(&self) -> Option<Arc<OffsetSample>> {
        self.sample.lock().clone()
    }

    pub fn set_sample(&self, sample: OffsetSample) {
        *self.sample.lock() = Some(Arc::new(sample));
    }

    pub fn rebuild(&self) -> Option<RebuildStatus> {
        self.rebuild.lock().clone()
    }

    pub fn set_rebuild(&self, status: Option<RebuildStatus>) {
        self.metrics.rebuilding.set(status.is_some().into());
        self.metrics.rebuild_offsets_left.set(status.as_ref().map_or(0, |s| s.total - s.done));
        *self.rebuild.lock() = status;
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

    /// As last read from the store, for the sampler to compare the topics with.
    pub fn checkpointed(&self) -> Arc<Checkpointed> {
        self.checkpointed.lock().clone()
    }

    pub fn set_checkpointed(&self, status: &StoreStatus) {
        let token = status.shards.first().and_then(|shard| shard.token.clone());
        *self.checkpointed.lock() =
            Arc::new(Checkpointed { token, offsets: status.applied.clone() });
    }

    pub fn retention(&self) -> Option<(String, Millis)> {
        self.retention.lock().clone()
    }

    pub fn set_retention(&self, retention: Option<(String, Millis)>) {
        *self.retention.lock() = retention;
    }

    pub fn set_owned(&self, shards: &[Shard]) {
        let outboxes = &mut *self.outboxes.lock();
        (outboxes.owned, outboxes.grown) = (shards.to_vec(), shards.iter().copied().collect());
    }

    /// About how many instances there are, judging by this one's share of `shards`.
    pub fn instances(&self, shards: Shard) -> i64 {
        i64::from(shards).div_euclid(self.outboxes.lock().owned.len().max(1) as i64)
    }

    /// Takes in another instance's announcement.
    pub fn hear(&self, shards: &[Shard]) {
        self.outboxes.lock().has_news = true;
        self.wake_relay(shards);
    }

    pub fn take_news(&self) -> bool {
        std::mem::take(&mut self.outboxes.lock().has_news)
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
    ) -> Result<(), StoreError> {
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
}
