//! The loop that applies commands or events, and then notes their offsets.

use std::collections::VecDeque;
use std::time::Instant;

use super::commands::Commands;
use super::frontier::Tracker;
use super::refusals::Refusals;
use super::{Fault, Shared, events};
use crate::domain::{Frontier, Partition, Span, Timestamp};
use crate::kafka::{self, Input, Record, Role, Sink};
use crate::store::{self, Note, Offsets, Store, Survey};

const RECOMMIT: Span = Span::seconds(2);

/// What applying a batch works with.
pub struct Batch<'a> {
    pub shared: &'a Shared,
    pub store: &'a mut Store,
    pub sink: &'a mut dyn Sink,
    pub survey: &'a Survey,
    pub frontier: Frontier,
    pub refusals: Refusals,
}

impl Batch<'_> {
    pub async fn send_refusals(mut self, records: &[Record]) -> Result<(), Fault> {
        // A refusal is final, and may rest on reads alone, which name no stamp. To an emptied
        // store every definition is unknown.
        if !self.refusals.is_empty() {
            // A worker that slept may have judged a command whose activity is long forgotten.
            self.refusals.drop_applied(records, &self.store.survey(&[]).await?);
        }
        Ok(self.refusals.send(records, self.sink, self.shared)?)
    }
}

pub struct Ingest<'a> {
    role: Role,
    shared: &'a Shared,
    store: Store,
    input: Box<dyn Input + 'a>,
    sink: Box<dyn Sink + 'a>,
    commands: Commands,
    tracker: Tracker,
    survey: Survey,
    surveyed_at: Timestamp,
    checked_at: Timestamp,
    /// Fetched and not yet applied, each with the frontier of commands that it waits for.
    pending: VecDeque<(Timestamp, Record)>,
    /// How far this worker has got. A partition is read without gaps from an offset that was
    /// noted, so this holds whether or not the worker still owns it.
    applied: Offsets,
    /// Of the partitions owned: what this worker has noted, and knows to be durable.
    committed: Offsets,
    committed_at: Timestamp,
}

impl<'a> Ingest<'a> {
    /// Starts a worker for `partitions`, unless the store has lost what Kafka says it noted.
    pub async fn start(
        role: Role,
        shared: &'a Shared,
        store: Store,
        mut input: Box<dyn Input + 'a>,
        sink: Box<dyn Sink + 'a>,
        partitions: &[Partition],
    ) -> Result<Self, Fault> {
        // Kafka first: an offset is committed after it is noted, so the store must then have it.
        let applied = input.committed(partitions)?;
        let mut ingest = Self {
            role,
            shared,
            store,
            input,
            sink,
            commands: Commands::default(),
            tracker: Tracker::default(),
            survey: Survey { shards: Vec::new(), applied },
            surveyed_at: Timestamp::MIN,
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
    pub async fn step(&mut self) -> Result<(), Fault> {
        let tick = self.shared.config.tick();
        let interval = if self.pending.is_empty() { tick } else { Span(tick.0 / 4) };
        let mut wait = (self.checked_at + interval).since(self.store.now());
        if !(Span(1)..=interval).contains(&wait) {
            self.checkpoint().await?;
            wait = interval;
        }
        let fetched = match self.pending.front() {
            None => self.input.poll(wait),
            Some((gate, _)) if *gate > self.tracker.frontier.commands => self.input.idle(wait),
            Some(_) => Ok(Vec::new()),
        };
        let fetched = fetched.map_err(|error| match error {
            kafka::Error::OutOfRange => {
                Fault::Gap(format!("{error}, as when a topic is deleted and made again"))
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
        let (now, tolerance) = (self.store.now(), self.shared.config.rules.tolerance);
        let gate = |record: &Record| match (self.role, record.time) {
            (Role::Events, Some(time)) => time.min(now) - tolerance,
            _ => Timestamp::MIN,
        };
        self.pending.extend(records.into_iter().map(|record| (gate(&record), record)));
    }

    async fn apply(&mut self, mut records: Vec<Record>) -> Result<(), Fault> {
        let started = Instant::now();
        loop {
            records.retain(|record| !self.survey.has_applied(&record.source));
            if records.is_empty() {
                return Ok(());
            }
            let mut batch = Batch {
                shared: self.shared,
                store: &mut self.store,
                sink: &mut *self.sink,
                survey: &self.survey,
                frontier: self.tracker.frontier,
                refusals: Refusals::default(),
            };
            let result = match self.role {
                Role::Commands => self.commands.apply(&mut batch, &records).await,
                _ => events::apply(&mut batch, &records).await,
            };
            match result {
                // The partition's last owner noted more than this worker knew of.
                Err(Fault::Store(store::Error::Overtaken)) => self.survey(&[]).await?,
                Err(fault) => return Err(fault),
                Ok(()) => break batch.send_refusals(&records).await?,
            }
        }
        self.shared.metrics.batch_seconds.observe(started.elapsed().as_secs_f64());
        for run in records.chunk_by(|a, b| a.source.partition == b.source.partition) {
            let last = &run[run.len() - 1].source;
            raise(&mut self.applied, &last.partition, last.offset + 1);
        }
        Ok(())
    }

    /// Notes in every shard how far input is applied, waits until that is safe, and only then
    /// commits it to Kafka.
    pub async fn checkpoint(&mut self) -> Result<(), Fault> {
        let sample = self.shared.sample();
        let owned = self.input.owned().unwrap_or_default();
        if self.pending.is_empty() {
            for (partition, position) in self.input.positions() {
                raise(&mut self.applied, &partition, position);
            }
        }
        for partition in &owned {
            let start = || Some(sample.as_ref()?.extents.get(partition)?.start);
            if let Some(next) = self.survey.applied.get(partition).copied().or_else(start) {
                raise(&mut self.applied, partition, next);
            }
        }

        let note = |(partition, &next): (&Partition, &i64)| {
            let seen = self.survey.applied.get(partition).copied();
            let uncommitted =
                owned.contains(partition) && self.committed.get(partition) != Some(&next);
            (uncommitted || seen < Some(next)).then(|| Note {
                partition: partition.clone(),
                seen,
                next,
                force: false,
            })
        };
        let notes: Vec<_> = self.applied.iter().filter_map(note).collect();
        let (config, now) = (&self.shared.config, self.store.now());
        if notes.is_empty()
            && config.is_current(self.surveyed_at, now)
            && self.tracker.glide(sample, &self.survey.applied, &config.commands_topic)
        {
            self.checked_at = now;
            return Ok(());
        }
        self.survey(&notes).await?;
        self.checked_at = self.surveyed_at;
        if !notes.is_empty() {
            self.store.make_durable().await?;
        }
        // A rebalance may refuse a commit unseen, so it is repeated now and then.
        let now = self.store.now();
        let commit =
            !notes.is_empty() || !(self.committed_at..self.committed_at + RECOMMIT).contains(&now);
        self.committed.extend(notes.into_iter().map(|note| (note.partition, note.next)));
        self.committed.retain(|partition, _| owned.contains(partition));
        if commit && !self.committed.is_empty() {
            self.input.commit(&self.committed);
            self.committed_at = now;
        }
        Ok(())
    }

    async fn survey(&mut self, notes: &[Note]) -> Result<(), Fault> {
        let sample = self.shared.sample();
        let survey = self.store.survey(notes).await?;
        if let Some((partition, has, had)) = survey.falls_short_of(&self.survey.applied) {
            let why = format!("it has applied {partition} up to offset {has}, and once had {had}");
            return Err(super::start::declare_lost(&mut self.store, why).await);
        }
        for (partition, extent) in sample.iter().flat_map(|sample| &sample.extents) {
            if let Some(next) = survey.applied.get(partition).filter(|&&next| next < extent.start) {
                let last = extent.start - 1;
                return Err(Fault::Gap(format!(
                    "retention removed offsets {next} to {last} of {partition}"
                )));
            }
        }
        self.tracker.advance(sample, &survey.applied, &self.shared.config.commands_topic);
        self.input.resume_from(&survey.applied);
        (self.survey, self.surveyed_at) = (survey, self.store.now());
        Ok(())
    }
}

fn raise(offsets: &mut Offsets, partition: &Partition, next: i64) {
    let known = offsets.entry(partition.clone()).or_insert(next);
    *known = next.max(*known);
}
