//! The owner of some shards: it publishes their outboxes, fires their timers, and sweeps them.
//!
//! Each step does a bounded share of each, so no amount of one delays another by much.

use std::collections::BTreeMap;

use tracing::debug;

use super::frontier::Tracker;
use super::gauges::Gauges;
use super::metrics::Metrics;
use super::refusals::message;
use super::{Fault, Shared, positions};
use crate::domain::{Kind, State, Timestamp};
use crate::kafka::{self, Message, MessageSizes, Outlet, Position, Topic};
use crate::store::{Batch, Letter, Note, Queue, Shard, Store, Survey};
use crate::wire::outgoing::{Receipt, message_type, render};

/// The bytes of outbox that one transaction publishes.
pub const BUDGET: usize = 1 << 20;

pub struct Relay<'a> {
    shared: &'a Shared,
    store: Store,
    outlet: Box<dyn Outlet + 'a>,
    tracker: Tracker,
    gauges: Gauges,
    /// The last survey and its time, unless this relay has since had work.
    survey: Option<(Survey, Timestamp)>,
    looked_at: Timestamp,
    /// Absent until the group has been joined.
    owned: Option<Vec<Shard>>,
    /// How many elements of each outbox are published; absent when that must be read again.
    published: Option<BTreeMap<Shard, u64>>,
    /// Published, and still in the outboxes. Clearing takes several calls to each shard, so it is
    /// done for many transactions at once.
    sent: Vec<Batch>,
    /// For each of [`Queue::ALL`], the shards that have something due.
    due: [Vec<Shard>; 4],
}

impl<'a> Relay<'a> {
    pub fn new(shared: &'a Shared, store: Store, outlet: Box<dyn Outlet + 'a>) -> Self {
        Self {
            shared,
            gauges: Gauges::new(store.now()),
            store,
            outlet,
            tracker: Tracker::default(),
            survey: None,
            looked_at: Timestamp::MIN,
            owned: None,
            published: None,
            sent: Vec::new(),
            due: Default::default(),
        }
    }

    pub fn has_joined(&self) -> bool {
        self.owned.is_some()
    }

    /// Returns the time until which there is nothing more to do, unless an outbox grows.
    pub async fn step(&mut self) -> Result<Timestamp, Fault> {
        if let Some(owned) = self.outlet.poll()? {
            (self.owned, self.published, self.due) = (Some(owned), None, Default::default());
            self.survey = None;
        }
        let (now, tick) = (self.store.now(), self.shared.config.tick());
        if !(self.looked_at..self.looked_at + tick).contains(&now) {
            self.clear().await?;
            self.look().await?;
        }
        self.sweep().await?;
        match self.publish().await {
            Err(Fault::Kafka(kafka::Error::Aborted(why))) => {
                debug!("the relay will try again: {why}");
                self.published = None;
                self.shared.set_owned(&[]);
            }
            other => other?,
        }
        Ok(if self.due.iter().all(Vec::is_empty) { self.looked_at + tick } else { now })
    }

    /// Clears away what is published. What a relay leaves, the shard's next owner clears.
    pub async fn clear(&mut self) -> Result<(), Fault> {
        if !self.sent.is_empty() {
            self.store.clear(&std::mem::take(&mut self.sent), &self.shared.config.rules).await?;
        }
        Ok(())
    }

    /// Moves the frontier, and finds what there is to do.
    async fn look(&mut self) -> Result<(), Fault> {
        let (sample, config) = (self.shared.sample(), &self.shared.config);
        let current = self.survey.take().filter(|(survey, at)| {
            config.is_current(*at, self.store.now())
                && self.tracker.glide(sample.clone(), &survey.applied, &config.commands_topic)
        });
        let (survey, surveyed_at) = match current {
            Some(current) => current,
            None => (self.store.survey_with_queues().await?, self.store.now()),
        };
        self.looked_at = self.store.now();
        self.tracker.advance(sample, &survey.applied, &config.commands_topic);
        let memory = self.store.memory().await?;
        self.gauges.update(self.shared, &survey, &self.tracker, memory, self.looked_at);
        self.gauges.watch_retention(self.shared, &mut self.store).await?;

        let owned = || {
            self.owned.iter().flatten().map(|&shard| (shard, &survey.shards[usize::from(shard)]))
        };
        self.due = Queue::ALL.map(|queue| {
            let through = self.due_through(queue);
            let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= through);
            owned()
                .filter(|(_, state)| is_due(state.due[queue as usize]))
                .map(|(shard, _)| shard)
                .collect()
        });
        self.shared.wake_relay(
            &owned().filter(|(_, state)| state.outbox > 0).map(|(s, _)| s).collect::<Vec<_>>(),
        );
        // Were a failover to take back the notes behind this frontier, their records would be
        // applied again, and miss what had been swept. Writing them again lets us wait for them.
        if [Queue::Held, Queue::Ids].iter().any(|&queue| !self.due[queue as usize].is_empty()) {
            let again =
                |(partition, next)| Note { partition, seen: Some(next), next, force: false };
            self.store.survey(&survey.applied.into_iter().map(again).collect::<Vec<_>>()).await?;
            self.store.make_durable().await?;
        } else if self.due.iter().all(Vec::is_empty) && survey.shards.iter().all(|s| s.outbox == 0)
        {
            self.survey = Some((survey, surveyed_at));
        }
        Ok(())
    }

    /// The latest time in `queue` that is due.
    fn due_through(&self, queue: Queue) -> Timestamp {
        let (rules, frontier) = (&self.shared.config.rules, self.tracker.frontier);
        match queue {
            Queue::Timers | Queue::History => frontier.all,
            Queue::Held => rules.outside_window(frontier.commands),
            // An id must outlast the unread events that may repeat it.
            Queue::Ids => rules.outside_window(frontier.all),
        }
    }

    async fn sweep(&mut self) -> Result<(), Fault> {
        let [held_through, ids_through] =
            [Queue::Held, Queue::Ids].map(|queue| self.due_through(queue));
        let (rules, frontier) = (&self.shared.config.rules, self.tracker.frontier);
        let [timers, held, history, ids] = &mut self.due;
        let updated;
        (*timers, updated) = self.store.fire_timers(timers, frontier, rules).await?;
        self.shared.wake_relay(&updated.outboxes);
        *held = self.store.expire(held, Queue::Held, held_through).await?;
        *ids = self.store.expire(ids, Queue::Ids, ids_through).await?;
        *history = self.store.forget(history, frontier, rules).await?;
        Ok(())
    }

    async fn publish(&mut self) -> Result<(), Fault> {
        let Some(owned) = self.owned.as_ref().filter(|owned| !owned.is_empty()) else {
            self.shared.set_owned(&[]);
            return Ok(());
        };
        let published = match &mut self.published {
            Some(published) => published,
            unknown => {
                let found = positions::take_over(&mut self.store, &mut *self.outlet, owned).await?;
                self.shared.set_owned(owned);
                unknown.insert(found)
            }
        };
        let shards = self.shared.take_grown();
        let budget = BUDGET / shards.len().max(1);
        let batches = self.store.read_outboxes(&shards, &self.sent, budget).await?;
        if batches.is_empty() {
            return Ok(());
        }
        self.survey = None;
        // What Kafka shows must never be something that a failover takes back.
        self.store.make_durable().await?;

        let is_new = |batch: &Batch, position| {
            published.get(&batch.shard).is_some_and(|&count| position > count)
        };
        let letters = batches
            .iter()
            .flat_map(|b| b.letters.iter().filter(|l| is_new(b, l.position)).map(|l| (b.shard, l)));
        let letters: Vec<_> = letters.collect();
        let epoch = self.store.stamp().epoch;
        let positions: Vec<_> = batches
            .iter()
            .filter(|batch| is_new(batch, batch.position))
            .map(|batch| position(batch, epoch, self.store.now()))
            .collect();
        if !positions.is_empty() {
            let sizes = self.outlet.sizes();
            let namespace = &self.shared.config.namespace;
            let messages: Vec<_> = letters
                .iter()
                .map(|(shard, l)| compose(l, epoch, *shard, namespace, sizes))
                .collect();
            self.outlet.publish(&messages, &positions)?;
            published.extend(positions.iter().map(|(shard, position)| (*shard, position.count)));
            letters.iter().for_each(|(_, letter)| count(self.shared, letter, self.store.now()));
        }

        self.shared
            .wake_relay(&batches.iter().filter(|b| b.more).map(|b| b.shard).collect::<Vec<_>>());
        batches.into_iter().for_each(|batch| batch.add_to(&mut self.sent));
        if self.sent.iter().map(|batch| batch.weight).sum::<usize>() >= BUDGET / 4 {
            self.clear().await?;
        }
        Ok(())
    }
}

pub fn position(batch: &Batch, epoch: u64, now: Timestamp) -> (Shard, Position) {
    let closed_at = batch.letters.iter().filter_map(|letter| letter.activity.head.closed_at());
    let until = closed_at.fold(now, Ord::max);
    (batch.shard, Position { epoch, count: batch.position, digest: batch.digest, until })
}

pub fn compose(
    letter: &Letter,
    epoch: u64,
    shard: Shard,
    namespace: &str,
    sizes: MessageSizes,
) -> Message {
    let (kind, head) = (&letter.kind, &letter.activity.head);
    let receipt = Receipt {
        epoch,
        shard,
        position: letter.position,
        registration: head.registration,
        digest: head.digest,
        closed_at: head.closed_at(),
        kind: kind.clone(),
    };
    let (topic, limit) = match kind {
        Kind::Completion => (Topic::Completions, sizes.completions),
        Kind::Reminder(_) | Kind::DeadlinePassed => (Topic::Notices, sizes.notices),
    };
    message(
        topic,
        render(&letter.activity.report(&letter.activity_id, kind), &receipt, namespace, limit),
    )
}

fn count(shared: &Shared, letter: &Letter, now: Timestamp) {
    let metrics = &shared.metrics;
    match (&letter.kind, letter.activity.head.state) {
        (Kind::Completion, State::Closed { outcome, decided_at, .. }) => {
            let completed_at = decided_at.max(letter.activity.head.registered_at);
            metrics
                .completion_latency_seconds
                .observe(now.since(completed_at).0.max(0) as f64 / 1000.0);
            shared.spans.iter().for_each(|spans| spans.record(letter, outcome, completed_at));
            Metrics::add(&metrics.completions, "outcome", outcome.as_str(), 1);
        }
        (kind, _) => Metrics::add(&metrics.notices, "type", message_type(kind), 1),
    }
}
