//! The loop that applies commands or events, and then checkpoints their offsets.

use std::collections::VecDeque;
use std::time::Instant;

use crate::domain::{Millis, Offsets, Partition, Timestamp};
use crate::kafka::{BrokerError, Input, Record, Role, Sink};
use crate::service::ServiceError;
use crate::service::apply::{BatchContext, CommandApplier, Refusals, events};
use crate::service::journal::declare_lost;
use crate::service::state::{FrontierTracker, InstanceState};
use crate::store::{Checkpoint, Store, StoreError, StoreStatus};

const RECOMMIT: Millis = Millis::seconds(2);

pub struct Ingest<'a> {
    role: Role,
    state: &'a InstanceState,
    store: Store,
    input: Box<dyn Input + 'a>,
    sink: Box<dyn Sink + 'a>,
    commands: CommandApplier,
    tracker: FrontierTracker,
    status: StoreStatus,
    status_at: Timestamp,
    checked_at: Timestamp,
    /// Fetched and not yet applied, each with the frontier of commands that it waits for.
    pending: VecDeque<(Timestamp, Record)>,
    /// How far this worker has got. A partition is read without gaps from an offset that was
    /// checkpointed, so this holds whether or not the worker still owns it.
    applied: Offsets,
    /// Of the partitions owned: what this worker has checkpointed, and knows to be durable.
    committed: Offsets,
    committed_at: Timestamp,
}

impl<'a> Ingest<'a> {
    /// Starts a worker for `partitions`, unless the store has lost what Kafka says it checkpointed.
    pub async fn start(
        role: Role,
        state: &'a InstanceState,
        store: Store,
        mut input: Box<dyn Input + 'a>,
        sink: Box<dyn Sink + 'a>,
        partitions: &[Partition],
    ) -> Result<Self, ServiceError> {
        // Kafka first: an offset is committed after it is checkpointed, so the store must then have it.
        let applied = input.committed(partitions)?;
        let mut ingest = Self {
            role,
            state,
            store,
            input,
            sink,
            commands: CommandApplier::default(),
            tracker: FrontierTracker::default(),
            status: StoreStatus { shards: Vec::new(), applied },
            status_at: Timestamp::MIN,
            checked_at: Timestamp::MIN,
            pending: VecDeque::new(),
            applied: Offsets::new(),
            committed: Offsets::new(),
            committed_at: Timestamp::MIN,
        };
        ingest.checkpoint().await?;
        Ok(ingest)
    }

    pub fn has_joined(&self) -> bool {
        self.input.owned().is_some()
    }

    /// Fetches and applies one batch, waiting at most a tick for it.
    pub async fn step(&mut self) -> Result<(), ServiceError> {
        let tick = self.state.config.tick();
        let interval = if self.pending.is_empty() { tick } else { Millis(tick.0 / 4) };
        let mut wait = (self.checked_at + interval).since(self.store.now());
        if !(Millis(1)..=interval).contains(&wait) {
            self.checkpoint().await?;
            wait = interval;
        }
        let fetched = match self.pending.front() {
            None => self.input.poll(wait),
            Some((gate, _)) if *gate > self.tracker.frontier.commands => self.input.idle(wait),
            Some(_) => Ok(Vec::new()),
        };
        let fetched = fetched.map_err(|error| match error {
            BrokerError::OutOfRange => {
                ServiceError::Gap(format!("{error}, as when a topic is deleted and made again"))
            }
            other => other.into(),
        })?;
        self.queue(fetched);

        let open = self
            .pending
            .iter()
            .take_while(|(gate, _)| *gate <= self.tracker.frontier.commands)
            .count();
        let records = self.pending.drain(..open).map(|(_, record)| record).collect();
        self.apply(records).await
    }

    /// An event waits until commands are applied up to its time. A cancel that came before it is
    /// then in the store, and a backlog of events is not held for registrations that are unread.
    fn queue(&mut self, records: Vec<Record>) {
        let (now, tolerance) = (self.store.now(), self.state.config.rules.tolerance);
        let gate = |record: &Record| match (self.role, record.time) {
            (Role::Events, Some(time)) => time.min(now) - tolerance,
            _ => Timestamp::MIN,
        };
        self.pending.extend(records.into_iter().map(|record| (gate(&record), record)));
    }

    async fn apply(&mut self, mut records: Vec<Record>) -> Result<(), ServiceError> {
        let started = Instant::now();
        loop {
            records.retain(|record| !self.status.has_applied(&record.source));
            if records.is_empty() {
                return Ok(());
            }
            let mut batch = BatchContext {
                state: self.state,
                store: &mut self.store,
                sink: &mut *self.sink,
                status: &self.status,
                frontier: self.tracker.frontier,
                refusals: Refusals::default(),
            };
            let result = match self.role {
                Role::Commands => self.commands.apply(&mut batch, &records).await,
                _ => events::apply(&mut batch, &records).await,
            };
            match result {
                // The partition's last owner checkpointed more than this worker knew of.
                Err(ServiceError::Store(StoreError::Overtaken)) => {
                    self.sync_with_store(&[]).await?
                }
                Err(error) => return Err(error),
                Ok(()) => break batch.send_refusals(&records).await?,
            }
        }
        self.state.metrics.batch_seconds.observe(started.elapsed().as_secs_f64());
        for run in records.chunk_by(|a, b| a.source.partition == b.source.partition) {
            let last = &run[run.len() - 1].source;
            raise(&mut self.applied, &last.partition, last.offset + 1);
        }
        Ok(())
    }

    /// Saves in every shard how far input is applied, waits until that is safe, and only then
    /// commits it to Kafka.
    pub async fn checkpoint(&mut self) -> Result<(), ServiceError> {
        let sample = self.state.sample();
        let owned = self.input.owned().unwrap_or_default();
        if self.pending.is_empty() {
            for (partition, position) in self.input.positions() {
                raise(&mut self.applied, &partition, position);
            }
        }
        for partition in &owned {
            let start = || Some(sample.as_ref()?.ranges.get(partition)?.start);
            if let Some(next) = self.status.applied.get(partition).copied().or_else(start) {
                raise(&mut self.applied, partition, next);
            }
        }

        let checkpoint = |(partition, &next): (&Partition, &i64)| {
            let seen = self.status.applied.get(partition).copied();
            let uncommitted =
                owned.contains(partition) && self.committed.get(partition) != Some(&next);
            (uncommitted || seen < Some(next)).then(|| Checkpoint {
                partition: partition.clone(),
                seen,
                next,
                force: false,
            })
        };
        let checkpoints: Vec<_> = self.applied.iter().filter_map(checkpoint).collect();
        let (config, now) = (&self.state.config, self.store.now());
        if checkpoints.is_empty()
            && config.is_current(self.status_at, now)
            && self.tracker.advance_if_idle(sample, &self.status.applied, &config.commands_topic)
        {
            self.checked_at = now;
            return Ok(());
        }
        self.sync_with_store(&checkpoints).await?;
        self.checked_at = self.status_at;
        if !checkpoints.is_empty() {
            self.store.make_durable().await?;
        }
        // A rebalance may refuse a commit unseen, so it is repeated now and then.
        let now = self.store.now();
        let commit = !checkpoints.is_empty()
            || !(self.committed_at..self.committed_at + RECOMMIT).contains(&now);
        self.committed.extend(
            checkpoints.into_iter().map(|checkpoint| (checkpoint.partition, checkpoint.next)),
        );
        self.committed.retain(|partition, _| owned.contains(partition));
        if commit && !self.committed.is_empty() {
            self.input.commit(&self.committed);
            self.committed_at = now;
        }
        Ok(())
    }

    /// Saves `checkpoints`, reads the status, and checks that nothing was lost.
    async fn sync_with_store(&mut self, checkpoints: &[Checkpoint]) -> Result<(), ServiceError> {
        let sample = self.state.sample();
        let status = self.store.save_checkpoints(checkpoints).await?;
        if let Some((partition, has, had)) = status.falls_short_of(&self.status.applied) {
            let why = format!("it has applied {partition} up to offset {has}, and once had {had}");
            return Err(declare_lost(&mut self.store, why).await);
        }
        for (partition, range) in sample.iter().flat_map(|sample| &sample.ranges) {
            if let Some(next) = status.applied.get(partition).filter(|&&next| next < range.start) {
                let last = range.start - 1;
                return Err(ServiceError::Gap(format!(
                    "retention removed offsets {next} to {last} of {partition}"
                )));
            }
        }
        self.tracker.advance(sample, &status.applied, &self.state.config.commands_topic);
        self.input.resume_from(&status.applied);
        (self.status, self.status_at) = (status, self.store.now());
        Ok(())
    }
}

fn raise(offsets: &mut Offsets, partition: &Partition, next: i64) {
    let known = offsets.entry(partition.clone()).or_insert(next);
    *known = next.max(*known);
}
