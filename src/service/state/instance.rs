//! What the threads of one instance share.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::config::Config;
use super::frontier::OffsetSample;
use super::skew::Skew;
use crate::base::{Offsets, Text, Timestamp};
use crate::kafka::{Checkpointed, LANES};
use crate::service::telemetry::health::Health;
use crate::service::telemetry::metrics::Metrics;
use crate::service::telemetry::spans::Spans;
use crate::service::telemetry::warnings::Warnings;
use crate::store::{Shard, Store, StoreError, StoreStatus, greatest, raise};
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
    /// When an owner first looked at the frontier. No stall counts from earlier.
    pub watching_since: OnceLock<Timestamp>,
    rebuild: Mutex<Option<RebuildStatus>>,
    figures: Mutex<(Figures, VecDeque<Point>)>,
    sample: Mutex<Option<Arc<OffsetSample>>>,
    checkpointed: Mutex<Arc<Checkpointed>>,
    /// Offsets that the next sample is to confirm, and so is wanted at once.
    wanted: Mutex<Option<Offsets>>,
    sample_wanted: Notify,
    /// How many shards the owner in each lane has.
    owned: Mutex<[usize; LANES]>,
    news: watch::Sender<News>,
}

/// How many times each thing has happened. Each owner compares it with what it saw last.
#[derive(Clone, Copy, Default)]
pub struct News {
    /// An inbox has grown.
    pub growths: u64,
    /// Another owner has changed some shard.
    pub changes: u64,
}

impl InstanceState {
    pub fn new(config: Config) -> Self {
        let metrics = Metrics::default();
        metrics.count_triggers(&config.triggers.iter().map(|t| (t.name.clone(), [0; 4])).collect());
        Self {
            skew: Skew::new(&metrics, &config),
            config,
            health: Health::new(&metrics),
            warnings: Warnings::new(&metrics),
            metrics,
            spans: None,
            hinted_types: Mutex::default(),
            hot_keys: Mutex::default(),
            unreported_bytes: Mutex::default(),
            watching_since: OnceLock::new(),
            rebuild: Mutex::default(),
            figures: Mutex::default(),
            sample: Mutex::default(),
            checkpointed: Mutex::default(),
            wanted: Mutex::default(),
            sample_wanted: Notify::new(),
            owned: Mutex::default(),
            news: watch::Sender::default(),
        }
    }

    pub fn sample(&self) -> Option<Arc<OffsetSample>> {
        self.sample.lock().clone()
    }

    pub fn set_sample(&self, sample: OffsetSample) {
        *self.sample.lock() = Some(Arc::new(sample));
        self.news.send_modify(|_| {});
    }

    /// Asks for a sample that is taken after the records before `known` were in Kafka.
    pub fn want_sample(&self, known: Offsets) {
        let wanted = &mut *self.wanted.lock();
        *wanted = Some(greatest(wanted.iter().chain([&known])));
        self.sample_wanted.notify_one();
    }

    /// Call it before taking a sample. It gives that sample's `known`.
    pub fn take_known(&self) -> Offsets {
        let mut known = self.wanted.lock().take().unwrap_or_default();
        for sample in self.sample().iter() {
            let ends =
                sample.ranges.iter().filter_map(|(partition, range)| Some((partition, range.end?)));
            ends.for_each(|(partition, end)| raise(&mut known, partition, end));
        }
        known
    }

    pub async fn sample_is_wanted(&self) {
        self.sample_wanted.notified().await;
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

    pub fn set_owned(&self, lane: usize, shards: usize) {
        self.owned.lock()[lane] = shards;
    }

    fn owned(&self) -> usize {
        self.owned.lock().iter().sum()
    }

    pub fn owns_all(&self, store: &Store) -> bool {
        self.owned() == usize::from(store.token().shards)
    }

    /// About how many instances there are, judging by this one's share of `shards`.
    pub fn instances(&self, shards: Shard) -> i64 {
        i64::from(shards).div_euclid(self.owned().max(1) as i64)
    }

    /// Takes in another owner's announcement.
    pub fn hear(&self, have_inboxes_grown: bool) {
        self.news.send_if_modified(|news| {
            news.changes += 1;
            news.growths += u64::from(have_inboxes_grown);
            have_inboxes_grown
        });
    }

    /// It wakes its holder when an inbox has grown, or a sample has come.
    pub fn news(&self) -> watch::Receiver<News> {
        self.news.subscribe()
    }

    /// Has this instance's owners read their inboxes. That only saves time: they also find their work at each tick.
    pub fn wake_owner(&self) {
        self.news.send_modify(|news| news.growths += 1);
    }

    /// The same for the owners on all instances.
    pub async fn wake_owners(&self, store: &mut Store) -> Result<(), StoreError> {
        self.wake_owner();
        if self.owns_all(store) { Ok(()) } else { store.announce(true).await }
    }
}
