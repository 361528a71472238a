//! The owner of some shards: it publishes their outboxes, fires their timers, and sweeps them.
//!
//! Each step does a bounded share of each, so no amount of one delays another by much.

use std::collections::BTreeMap;

use tracing::debug;

use super::gauges::Gauges;
use super::hot_keys;
use super::idle::IdleCheck;
use super::outgoing::{compose, compose_refusal, hold_back, position};
use super::output_checkpoint::OutputCheckpoint;
use super::sweeper::Sweeper;
use super::takeover::take_over;
use crate::domain::{MessageKind, Millis, State, Timestamp};
use crate::kafka::{BrokerError, Kafka, Publisher};
use crate::service::ServiceError;
use crate::service::apply::QueueApplier;
use crate::service::journal::{OutcomeSettings, verify_subscriptions};
use crate::service::state::{FrontierTracker, InstanceState, Metrics};
use crate::store::{OutboxBatch, OutboxMessage, Shard, Store, StoreStatus};
use crate::wire::outgoing::message_type;

/// How much longer than the history period Kafka must keep a completion, for Redis to rely on it.
const RETENTION_MARGIN: Millis = Millis::seconds(3600);

pub struct Relay<'a> {
    state: &'a InstanceState,
    store: Store,
    kafka: &'a dyn Kafka,
    publisher: Box<dyn Publisher + 'a>,
    tracker: FrontierTracker,
    gauges: Gauges,
    /// The last status, unless this relay has since had work.
    status: Option<StoreStatus>,
    idle: IdleCheck,
    checked_at: Timestamp,
    /// A transaction costs the brokers far more than a message does. So in a backlog, where nobody
    /// gains from a few milliseconds, messages are gathered until this time.
    next_transaction_at: Timestamp,
    /// Absent until the group has been joined.
    owned: Option<Vec<Shard>>,
    /// How many elements of each outbox are published; absent when that must be read again.
    published: Option<BTreeMap<Shard, u64>>,
    /// Published, and still in the outboxes. Clearing takes several calls to each shard, so it is
    /// done for many transactions at once.
    sent: Vec<OutboxBatch>,
    /// For each shard, the messages cleared since its index was packed.
    unpacked: BTreeMap<Shard, usize>,
    sweeper: Sweeper<'a>,
    output: OutputCheckpoint,
}

impl<'a> Relay<'a> {
    pub fn start(
        state: &'a InstanceState,
        store: Store,
        kafka: &'a dyn Kafka,
    ) -> Result<Self, ServiceError> {
        Ok(Self {
            state,
            kafka,
            publisher: kafka.publisher(store.token().shards)?,
            gauges: Gauges::new(store.now()),
            store,
            tracker: FrontierTracker::default(),
            status: None,
            idle: IdleCheck::default(),
            checked_at: Timestamp::MIN,
            next_transaction_at: Timestamp::MIN,
            owned: None,
            published: None,
            sent: Vec::new(),
            unpacked: BTreeMap::new(),
            sweeper: Sweeper::new(QueueApplier {
                state,
                kafka,
                settings: OutcomeSettings::of(&state.config),
                published: None,
            }),
            output: OutputCheckpoint::new(Timestamp::MAX),
        })
    }

    pub fn has_joined(&self) -> bool {
        self.owned.is_some()
    }

    /// Returns the time until which there is nothing more to do, unless an outbox grows.
    pub async fn step(&mut self) -> Result<Timestamp, ServiceError> {
        if let Some(owned) = self.publisher.poll()? {
            (self.owned, self.published, self.status) = (Some(owned), None, None);
            self.sweeper.drop_plan();
        }
        let (now, tick) = (self.store.now(), self.state.config.tick());
        if !(self.checked_at..self.checked_at + tick).contains(&now) {
            self.clear().await?;
            self.find_work().await?;
        }
        self.state.wake_relay(&self.sweeper.sweep(&mut self.store).await?.outboxes);
        match self.publish().await {
            Err(ServiceError::Kafka(BrokerError::Aborted(why))) => {
                debug!("the relay will try again: {why}");
                self.published = None;
                self.state.set_owned(&[]);
            }
            other => other?,
        }
        let until = if self.sweeper.is_idle() { self.checked_at + tick } else { now };
        Ok(if self.next_transaction_at > now { until.min(self.next_transaction_at) } else { until })
    }

    /// Publishes what is gathered, and clears it away.
    pub async fn finish(&mut self) -> Result<(), ServiceError> {
        self.next_transaction_at = Timestamp::MIN;
        self.step().await?;
        self.clear().await
    }

    /// Clears away what is published. What a relay leaves, the shard's next owner clears.
    pub async fn clear(&mut self) -> Result<(), ServiceError> {
        if self.sent.is_empty() {
            return Ok(());
        }
        let (sent, config) = (std::mem::take(&mut self.sent), &self.state.config);
        self.store.clear(&sent, &config.rules).await?;
        for batch in &sent {
            *self.unpacked.entry(batch.shard).or_default() += batch.messages.len();
        }
        let due = self.unpacked.extract_if(.., |_, count| *count >= config.batching.packed_ids);
        let (shards, counts): (Vec<_>, Vec<_>) = due.unzip();
        // Twice as many, to catch up on those that an earlier relay left.
        self.store.pack_index(&shards, 2 * counts.into_iter().max().unwrap_or(0)).await?;
        if self.owned.as_ref().is_some_and(|owned| owned.len() < self.store.shards().count()) {
            // A timer may have ended these, and idle instances would not see their figures change.
            self.store.announce(&[]).await?;
        }
        Ok(())
    }

    /// Redis's clock may be set back, so this is never true for longer than a tick.
    fn is_gathering(&self) -> bool {
        let left = self.next_transaction_at.since(self.store.now());
        (Millis(1)..=self.state.config.tick()).contains(&left)
    }

    /// Moves the frontier, and finds what there is to do.
    async fn find_work(&mut self) -> Result<(), ServiceError> {
        let (sample, commands) = (self.state.sample(), self.state.command_sources());
        let has_news = self.state.take_news();
        let current = self.status.take().filter(|status| {
            !has_news
                && self.idle.is_current(self.state, &self.store)
                && self.tracker.advance_if_idle(sample.clone(), status, commands)
        });
        let status = match current {
            Some(status) => self.idle.probe(self.state, &mut self.store).await.map(|()| status)?,
            None => {
                self.idle.has_read(self.store.now());
                self.store.read_status_with_queues().await?
            }
        };
        self.checked_at = self.store.now();
        verify_subscriptions(&mut self.store, &status).await?;
        self.tracker.advance(sample, &status, commands);
        let memory = self.store.memory().await?;
        self.gauges.count_triggers(self.state, &mut self.store, &status).await?;
        self.gauges.update(self.state, &status, &self.tracker, memory, self.checked_at);
        self.gauges.watch_retention(self.state, &mut self.store).await?;

        hot_keys::refresh(self.state, &mut self.store, self.tracker.frontier.all).await?;

        let owned = self.owned.as_deref().unwrap_or_default();
        self.sweeper.plan(&mut self.store, &status, &self.tracker, owned).await?;
        let has_outbox = |shard: &Shard| status.shards[usize::from(*shard)].outbox > 0;
        self.state.wake_relay(&owned.iter().copied().filter(has_outbox).collect::<Vec<_>>());
        if self.published.is_some() {
            self.output.advance(self.state, &mut self.store, &status, owned).await?;
        }
        if self.sweeper.is_idle() && status.shards.iter().all(|shard| shard.outbox == 0) {
            self.status = Some(status);
        }
        Ok(())
    }

    async fn publish(&mut self) -> Result<(), ServiceError> {
        let Some(owned) = self.owned.as_ref().filter(|owned| !owned.is_empty()) else {
            self.state.set_owned(&[]);
            return Ok(());
        };
        let is_gathering = self.is_gathering();
        let published = match &mut self.published {
            Some(published) => published,
            unknown => {
                let found =
                    take_over(&mut self.store, self.kafka, &mut *self.publisher, owned).await?;
                self.state.set_owned(owned);
                self.output = OutputCheckpoint::new(self.store.now());
                unknown.insert(found)
            }
        };
        if is_gathering {
            return Ok(());
        }
        let shards = self.state.take_grown();
        let bytes = self.state.config.batching.transaction_bytes;
        let slowdown = self.kafka.slowdown();
        let budget = bytes.div_ceil(shards.len().max(slowdown));
        let mut batches = self.store.read_outboxes(&shards, &self.sent, budget).await?;
        if batches.is_empty() {
            return Ok(());
        }
        self.status = None;
        let mut more = hold_back(&mut batches, slowdown);
        // What Kafka shows must never be something that a failover takes back.
        self.store.make_durable().await?;

        let is_new = |shard, position| published.get(&shard).is_some_and(|&count| position > count);
        let (config, epoch) = (&self.state.config, self.store.token().epoch);
        let positions: Vec<_> = batches
            .iter()
            .filter(|batch| is_new(batch.shard, batch.position))
            .map(|batch| position(batch, epoch, self.store.now()))
            .collect();
        let refusals = batches.iter().flat_map(|batch| {
            batch.refusals.iter().filter(|refusal| is_new(batch.shard, refusal.position))
        });
        let refusals = Vec::from_iter(refusals.map(|refusal| compose_refusal(refusal, config)));
        let messages = batches.iter_mut().flat_map(|OutboxBatch { shard, messages, .. }| {
            messages.iter_mut().map(|message| (*shard, message))
        });
        let messages: Vec<_> = messages.filter(|(shard, m)| is_new(*shard, m.position)).collect();
        if !positions.is_empty() {
            let sizes = self.publisher.sizes();
            let (mut composed, whole): (Vec<_>, Vec<_>) = messages
                .iter()
                .map(|(shard, m)| compose(m, epoch, *shard, &config.namespace, sizes))
                .unzip();
            composed.extend(refusals);
            let sources = self.publisher.publish(&composed, &positions)?;
            if composed.len() > messages.len() {
                let refused = composed.len() - messages.len();
                Metrics::add(&self.state.metrics.notices, "type", "command-refused", refused);
            }
            published.extend(positions.iter().map(|(shard, position)| (*shard, position.count)));
            let retention = self.kafka.sure_retention(&self.kafka.topics().completions);
            let is_kept = retention.0.saturating_sub(RETENTION_MARGIN.0) >= config.rules.history.0;
            let now = self.store.now();
            for (((_, message), is_whole), source) in messages.into_iter().zip(whole).zip(sources) {
                count(self.state, message, now);
                let is_completion = message.kind == MessageKind::Completion;
                message.kept_at = source.filter(|_| is_completion && is_whole && is_kept);
            }
        }

        more.extend(batches.iter().filter(|b| b.more).map(|b| b.shard));
        self.state.wake_relay(&more);
        let now = self.store.now();
        if more.is_empty() && now.since(self.tracker.frontier.all) > config.rules.tolerance {
            self.next_transaction_at = now + config.tick();
        }
        batches.into_iter().for_each(|batch| batch.add_to(&mut self.sent));
        if self.sent.iter().map(|batch| batch.weight).sum::<usize>() >= bytes / 4 {
            self.clear().await?;
        }
        Ok(())
    }
}

fn count(state: &InstanceState, message: &OutboxMessage, now: Timestamp) {
    let metrics = &state.metrics;
    match (&message.kind, message.activity.head.state) {
        (MessageKind::Completion, State::Closed { outcome, decided_at, .. }) => {
            let completed_at = decided_at.max(message.activity.head.registered_at);
            metrics
                .completion_latency_seconds
                .observe(now.since(completed_at).0.max(0) as f64 / 1000.0);
            state.spans.iter().for_each(|spans| spans.record(message, outcome, completed_at));
            Metrics::add(&metrics.completions, "outcome", outcome.as_str(), 1);
        }
        (kind, _) => Metrics::add(&metrics.notices, "type", message_type(kind), 1),
    }
}
