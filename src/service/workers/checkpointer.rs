//! What an input worker knows of the store, and saving how far it has got.

use std::collections::BTreeMap;

use super::buffer::PartitionBuffer;
use super::idle::IdleCheck;
use crate::domain::{Millis, Offsets, Partition, Source, Timestamp};
use crate::kafka::{Input, Role, Sink};
use crate::service::ServiceError;
use crate::service::journal::{JournalRecord, declare_lost, verify_subscriptions};
use crate::service::state::{FrontierTracker, InstanceState};
use crate::store::{Checkpoint, Marker, Store, StoreStatus};

const RECOMMIT: Millis = Millis::seconds(2);

pub struct Checkpointer<'a> {
    role: Role,
    state: &'a InstanceState,
    pub tracker: FrontierTracker,
    pub status: StoreStatus,
    idle: IdleCheck,
    /// How far this worker has got. A partition is read without gaps from an offset that was
    /// checkpointed, so this holds whether or not the worker still owns it.
    applied: Offsets,
    /// Of the partitions owned: what this worker has checkpointed, and knows to be durable.
    committed: Offsets,
    committed_at: Timestamp,
}

impl<'a> Checkpointer<'a> {
    /// The store must have `reached` these offsets. Call [`Self::sync`] first.
    pub fn new(role: Role, state: &'a InstanceState, reached: Offsets) -> Self {
        Self {
            role,
            state,
            tracker: FrontierTracker::default(),
            status: StoreStatus { applied: reached, ..StoreStatus::default() },
            idle: IdleCheck::default(),
            applied: Offsets::new(),
            committed: Offsets::new(),
            committed_at: Timestamp::MIN,
        }
    }

    /// Saves in every shard how far input is applied, waits until that is safe, and only then
    /// commits it to Kafka.
    pub async fn save(
        &mut self,
        store: &mut Store,
        input: &mut dyn Input,
        sink: &mut dyn Sink,
        buffers: &BTreeMap<Partition, PartitionBuffer>,
    ) -> Result<(), ServiceError> {
        let sample = self.state.sample();
        let owned = input.owned().unwrap_or_default();
        let is_waiting =
            |p: &Partition| buffers.get(p).is_some_and(|buffer| !buffer.records().is_empty());
        let positions =
            input.positions().into_iter().filter(|(partition, _)| !is_waiting(partition));
        let buffered =
            buffers.iter().map(|(partition, buffer)| (partition.clone(), buffer.next_offset()));
        positions
            .chain(buffered)
            .for_each(|(partition, next)| raise(&mut self.applied, &partition, next));
        for partition in &owned {
            if let Some(&next) = self.status.applied.get(partition) {
                raise(&mut self.applied, partition, next);
            } else if let Some(range) =
                sample.as_ref().and_then(|sample| sample.ranges.get(partition))
            {
                if range.start > 0 {
                    // Without this, a rebuild would miss the records that came before the namespace.
                    let from = Source { partition: partition.clone(), offset: range.start };
                    sink.send(&[JournalRecord::Origin { from, replaced: false }.message()])?;
                }
                raise(&mut self.applied, partition, range.start);
            }
        }

        let mut checkpoints = self.checkpoints(&owned, buffers, store.now());
        let waits = buffers.keys().any(is_waiting);
        if waits {
            checkpoints.extend(self.watermarks_from_samples());
        }
        if checkpoints.is_empty()
            && self.idle.is_current(self.state, store)
            && self.tracker.advance_if_idle(sample, &self.status, self.state.command_sources())
        {
            return Ok(self.idle.probe(self.state, store).await?);
        }
        // The gate for commands depends on how far the sweeps have got, which the queues show.
        self.sync(store, input, &checkpoints, waits && self.role == Role::Commands).await?;
        if !checkpoints.is_empty() {
            store.make_durable().await?;
        }
        // A rebalance may refuse a commit unseen, so it is repeated now and then.
        let now = store.now();
        let commit = !checkpoints.is_empty()
            || !(self.committed_at..self.committed_at + RECOMMIT).contains(&now);
        let offsets =
            checkpoints.into_iter().filter(|checkpoint| checkpoint.marker == Marker::Applied);
        offsets.for_each(|checkpoint| {
            raise(&mut self.committed, &checkpoint.partition, checkpoint.next)
        });
        self.committed.retain(|partition, _| owned.contains(partition));
        if commit && !self.committed.is_empty() {
            input.commit(&self.committed);
            self.committed_at = now;
        }
        Ok(())
    }

    /// Saves `checkpoints`, reads the status, and checks that nothing was lost.
    pub async fn sync(
        &mut self,
        store: &mut Store,
        input: &mut dyn Input,
        checkpoints: &[Checkpoint],
        queues: bool,
    ) -> Result<(), ServiceError> {
        let (sample, began) = (self.state.sample(), store.now());
        let status = store.save_and_read(checkpoints, queues).await?;
        if let Some((partition, has, had)) = status.falls_short_of(&self.status.applied) {
            let why = format!("it has applied {partition} up to offset {has}, and once had {had}");
            return Err(declare_lost(store, why).await);
        }
        verify_subscriptions(store, &status).await?;
        for (partition, range) in sample.iter().flat_map(|sample| &sample.ranges) {
            if let Some(next) = status.applied.get(partition).filter(|&&next| next < range.start) {
                let last = range.start - 1;
                return Err(ServiceError::Gap(format!(
                    "retention removed offsets {next} to {last} of {partition}"
                )));
            }
        }
        self.state.verified_at.lock()[self.role as usize] = began;
        self.tracker.advance(sample, &status, self.state.command_sources());
        input.resume_from(&status.applied);
        self.status = status;
        self.idle.has_read(store.now());
        Ok(())
    }

    fn checkpoints(
        &self,
        owned: &[Partition],
        buffers: &BTreeMap<Partition, PartitionBuffer>,
        now: Timestamp,
    ) -> Vec<Checkpoint> {
        let config = &self.state.config;
        let mut checkpoints = Vec::new();
        for (partition, &next) in &self.applied {
            let seen = self.status.applied.get(partition).copied();
            let uncommitted =
                owned.contains(partition) && self.committed.get(partition) != Some(&next);
            if uncommitted || seen < Some(next) {
                checkpoints
                    .push(Checkpoint { seen, ..Checkpoint::new(Marker::Applied, partition, next) });
                let earliest = buffers
                    .get(partition)
                    .and_then(|b| b.earliest_recent(config.batching.watermark_records));
                let watermark =
                    earliest.filter(|&time| time <= now).map(|time| time - config.rules.tolerance);
                // While the worker keeps up, samples are ahead of it.
                let watermark =
                    watermark.filter(|&time| time > self.tracker.of(partition) && time.0 >= 0);
                checkpoints.extend(
                    watermark.map(|time| Checkpoint::new(Marker::Watermark, partition, time.0)),
                );
            }
        }
        checkpoints
    }

    /// A worker that started later lacks this one's older samples. Its frontier would stay behind,
    /// and each of the two could then wait for the other.
    fn watermarks_from_samples(&self) -> impl Iterator<Item = Checkpoint> {
        let saved = &self.status.least[Marker::Watermark];
        let partitions = self.tracker.next().into_iter().flat_map(|sample| sample.ranges.keys());
        let latest = self.state.sample().map_or(Timestamp::MIN, |sample| sample.time);
        partitions
            .filter(move |partition| self.tracker.of(partition) < latest)
            .filter_map(move |partition| {
                let (time, &next) =
                    (self.tracker.of(partition).0, self.status.applied.get(partition)?);
                let applied = Checkpoint {
                    seen: Some(next),
                    ..Checkpoint::new(Marker::Applied, partition, next)
                };
                let is_news = time > saved.get(partition).map_or(0, |&saved| saved);
                is_news.then(|| [applied, Checkpoint::new(Marker::Watermark, partition, time)])
            })
            .flatten()
    }
}

pub fn raise(offsets: &mut Offsets, partition: &Partition, next: i64) {
    let known = offsets.entry(partition.clone()).or_insert(next);
    *known = next.max(*known);
}
