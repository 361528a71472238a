//! The loop that fetches commands or events, chooses those that may be read, and pushes what they give.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::batch::{BatchContext, BatchOutput};
use super::buffer::PartitionBuffer;
use super::catalog::Catalog;
use super::progress::Progress;
use super::throttle::{CommandThrottle, Gate};
use super::{commands, events};
use crate::base::{Millis, Partition, Source, Timestamp};
use crate::kafka::{BrokerError, Input, Kafka, Record, Role, Sink};
use crate::rules::is_before;
use crate::service::ServiceError;
use crate::service::journal::{FirstPass, OutcomeSettings, SchemaFinder};
use crate::service::state::{InstanceState, Pressure};
use crate::store::{Span, Store, greatest};

/// A lack of memory is shown for this long, so that probes do not flap while sweeps make a little room.
const SHOWN_FOR: Millis = Millis::seconds(3);

/// The next records of one partition: their settings, and the offset before which they end.
type Plan = (Partition, Arc<OutcomeSettings>, i64);

pub struct Ingest<'a> {
    role: Role,
    state: &'a InstanceState,
    store: Store,
    kafka: &'a dyn Kafka,
    input: Box<dyn Input + 'a>,
    sink: Box<dyn Sink + 'a>,
    catalog: Catalog,
    first_pass: FirstPass<'a>,
    schemas: SchemaFinder<'a>,
    progress: Progress<'a>,
    refreshed_at: Timestamp,
    fetched_at: Timestamp,
    owned: Option<Vec<Partition>>,
    buffers: BTreeMap<Partition, PartitionBuffer>,
    throttle: CommandThrottle,
    pressure: Pressure,
    lacked_memory_at: Timestamp,
    /// The last step read some records and left others, which may be ready now.
    has_more: bool,
    /// Records waited for room in the inboxes in the last step, and when they last did.
    is_held_up: bool,
    held_up_at: Option<Timestamp>,
    has_gates: bool,
}

impl<'a> Ingest<'a> {
    /// The instance must have a sample.
    pub async fn start(
        role: Role,
        state: &'a InstanceState,
        store: Store,
        kafka: &'a dyn Kafka,
        input: Box<dyn Input + 'a>,
    ) -> Result<Self, ServiceError> {
        let mut ingest = Self {
            role,
            state,
            store,
            kafka,
            input,
            sink: kafka.sink(),
            catalog: Catalog::default(),
            first_pass: FirstPass::new(kafka, OutcomeSettings::of(&state.config)),
            schemas: SchemaFinder::new(kafka, &state.config.schemas),
            progress: Progress::new(state),
            refreshed_at: Timestamp::MIN,
            fetched_at: Timestamp::MIN,
            owned: None,
            buffers: BTreeMap::new(),
            throttle: CommandThrottle::default(),
            pressure: Pressure::default(),
            lacked_memory_at: Timestamp::MIN,
            has_more: false,
            is_held_up: false,
            held_up_at: None,
            has_gates: true,
        };
        // The first records of a partition may wait for a message to the journal.
        ingest.sink.connect();
        ingest.progress.read(&mut ingest.store, &mut *ingest.input, false).await?;
        Ok(ingest)
    }

    /// For a short range of input, which must be read whatever its times.
    pub fn without_gates(self) -> Self {
        Self { has_gates: false, ..self }
    }

    pub fn has_joined(&self) -> bool {
        self.owned.is_some()
    }

    /// Whether records have lately waited because Redis has no room for them.
    pub fn lacks_memory(&self) -> bool {
        self.store.now() < self.lacked_memory_at + SHOWN_FOR
    }

    /// Commits to the group what the owners have applied by now.
    pub async fn refresh(&mut self) -> Result<(), ServiceError> {
        // The gate depends on how far the sweeps have got, which the queues show.
        let queues = self.is_waiting() && self.role == Role::Commands;
        self.progress.refresh(&mut self.store, &mut *self.input, queues).await?;
        self.refreshed_at = self.store.now();
        Ok(())
    }

    /// Fetches and reads one batch, waiting at most a tick for it. True if it read anything.
    pub async fn step(&mut self) -> Result<bool, ServiceError> {
        let wait = self.follow_owners().await?;
        self.fetch(if self.has_more { Millis(0) } else { wait })?;
        if self.owned != self.input.owned() {
            self.owned = self.input.owned();
            self.first_pass.forget();
            self.progress.read(&mut self.store, &mut *self.input, false).await?;
        }
        for (partition, buffer) in &mut self.buffers {
            buffer
                .take_before(self.progress.pushed.get(partition).map_or(0, |&next| next))
                .for_each(drop);
        }
        let has_room = self.has_room();
        let has_read = self.is_waiting() && has_room && self.read_what_is_ready().await?;
        if !has_read && has_room {
            // Markers of transactions move a partition on, and so may a sample.
            self.push(&[], BatchOutput::new(&self.store)).await?;
        }
        self.has_more = has_read && self.is_waiting();
        let sharing = self.buffers.values().filter(|buffer| !buffer.records().is_empty()).count();
        self.is_held_up = sharing > 0 && !has_room;
        self.held_up_at = self.is_held_up.then(|| self.store.now()).or(self.held_up_at);
        let batching = &self.state.config.batching;
        let must_pause = self.fetched_bytes() >= batching.fetched_bytes;
        let full =
            self.buffers.iter().filter(|(_, one)| must_pause && one.is_full(batching, sharing));
        self.input.pause(&full.map(|(partition, _)| partition.clone()).collect())?;
        Ok(has_read)
    }

    /// Asks the store how far the owners have got, as often as that matters. Returns when to ask again.
    async fn follow_owners(&mut self) -> Result<Millis, ServiceError> {
        let (tick, now) = (self.state.config.tick(), self.store.now());
        let soon = Millis((tick.0 / 10).max(1));
        let is_gated = self.is_waiting() && !self.has_more && !self.is_held_up;
        let interval = if is_gated { soon } else { tick };
        let mut wait = (self.refreshed_at + interval).since(now);
        if !(Millis(1)..=interval).contains(&wait) {
            self.refresh().await?;
            wait = interval;
        } else if self.is_held_up {
            self.progress.inbox_bytes = self.store.inbox_bytes().await?;
        }
        Ok(match (self.is_held_up, self.has_room()) {
            (true, true) => Millis(0),
            (true, false) => wait.min(soon),
            (false, _) => wait,
        })
    }

    fn has_room(&self) -> bool {
        self.progress.inbox_bytes < self.state.config.inbox_limit(self.store.token().shards)
    }

    fn fetched_bytes(&self) -> usize {
        self.buffers.values().map(PartitionBuffer::bytes).sum()
    }

    fn is_waiting(&self) -> bool {
        self.buffers.values().any(|buffer| !buffer.records().is_empty())
    }

    fn fetch(&mut self, wait: Millis) -> Result<(), ServiceError> {
        let (config, now) = (&self.state.config, self.store.now());
        // Resuming a partition can take a second, so it avoids pausing by not asking for records.
        // Asking for one in each tick keeps it in its group.
        let has_plenty = self.has_more && self.fetched_bytes() >= config.batching.fetched_bytes / 2;
        let is_due = !(self.fetched_at..self.fetched_at + config.tick()).contains(&now);
        let limit = if self.is_held_up || has_plenty {
            usize::from(is_due)
        } else {
            2 * config.batching.records
        };
        self.fetched_at = if limit == 0 { self.fetched_at } else { now };
        let fetched = self.input.poll(limit, wait).map_err(|error| match error {
            BrokerError::OutOfRange => {
                ServiceError::Gap(format!("{error}, as when a topic is deleted and made again"))
            }
            other => other.into(),
        })?;
        let mut fetched = fetched.into_iter().peekable();
        while let Some(partition) = fetched.peek().map(|record| record.source.partition.clone()) {
            let buffer = self.buffers.entry(partition.clone()).or_default();
            buffer.moved_at = Some(now);
            while let Some(record) = fetched.next_if(|record| record.source.partition == partition)
            {
                buffer.push(record);
            }
        }
        Ok(())
    }

    async fn read_what_is_ready(&mut self) -> Result<bool, ServiceError> {
        self.pressure = Pressure::read(&mut self.store, &self.state.config).await?;
        let (starts, ends): (Vec<_>, Vec<_>) = self.ready_ranges().into_iter().unzip();
        let settings = match self.role {
            Role::Commands => vec![(self.first_pass.settings.clone(), i64::MAX); starts.len()],
            _ => {
                let pushed =
                    greatest(self.progress.status.shards.iter().map(|shard| &shard.pushed));
                self.first_pass.begin(&mut *self.sink, &starts, &pushed)?
            }
        };
        let plan = |((from, end), (settings, until)): ((Source, i64), (_, i64))| {
            (from.partition, settings, end.min(until))
        };
        let mut plans = Vec::from_iter(starts.into_iter().zip(ends).zip(settings).map(plan));
        if self.role == Role::Events {
            self.find_schemas(&mut plans)?;
        }
        let mut has_read = false;
        for alike in plans.chunk_by(|a, b| Arc::ptr_eq(&a.1, &b.1)) {
            let mut records = Vec::new();
            for (partition, _, end) in alike {
                records.extend(
                    self.buffers.get_mut(partition).into_iter().flat_map(|b| b.take_before(*end)),
                );
            }
            if !records.is_empty() {
                has_read = true;
                self.read(&alike[0].1, &records).await?;
            }
        }
        Ok(has_read)
    }

    /// Ends each plan before its first record that must wait for the registry.
    fn find_schemas(&mut self, plans: &mut [Plan]) -> Result<(), ServiceError> {
        self.schemas.forget_missing();
        let mut failure = None;
        for (partition, settings, end) in
            plans.iter_mut().filter(|plan| plan.1.sources.registry.is_some())
        {
            let until = *end;
            for record in
                self.buffers[partition].records().iter().take_while(|r| r.source.offset < until)
            {
                match self.schemas.find(settings, record) {
                    Err(ServiceError::Registry(why)) => {
                        (*end, failure) = (record.source.offset, Some(why));
                        break;
                    }
                    other => other?,
                }
            }
        }
        if self.state.config.sources.registry.is_some() {
            self.state.warnings.set_registry(failure);
        }
        Ok(())
    }

    /// The time that all partitions with a backlog can reach with `count` records each. A broker sends one
    /// partition after another, and an end that rests on one would have to be saved until the others caught up.
    fn common_reach(&self, count: usize) -> Timestamp {
        let (config, sample) = (&self.state.config, self.state.sample());
        let recently = Some(self.store.now() - config.tick());
        let flowing =
            self.buffers.iter().filter(|(_, one)| one.moved_at.max(self.held_up_at) > recently);
        let times = flowing.filter_map(|(partition, buffer)| {
            let end = sample.as_ref()?.ranges.get(partition)?.end?;
            buffer.reach(count, (end, config.batching.catch_up_records))
        });
        times.min().unwrap_or(Timestamp::MAX)
    }

    /// For each partition, the first record that may be read in this step, and the offset after the last.
    fn ready_ranges(&mut self) -> Vec<(Source, i64)> {
        let (config, now) = (&self.state.config, self.store.now());
        let Progress { tracker, ahead, status, .. } = &self.progress;
        let gate = match self.role {
            _ if !self.has_gates => Gate::OPEN,
            Role::Commands => {
                self.throttle.gate(tracker.frontier, status, self.pressure, &config.rules, now)
            }
            _ if !config.triggers.is_empty() => Gate::for_triggers(tracker, self.pressure, config),
            _ => {
                let commands = (tracker.frontier.commands, ahead.frontier.commands);
                Gate::for_events(commands, self.pressure, &config.rules)
            }
        };
        let waiting =
            Vec::from_iter(self.buffers.iter().filter(|(_, buffer)| !buffer.records().is_empty()));
        let count = config.batching.records.div_ceil(waiting.len().max(1));
        let reach =
            if self.role == Role::Events { self.common_reach(count) } else { Timestamp::MAX };
        let mut ranges = Vec::new();
        for &(partition, buffer) in &waiting {
            // Whether it still lags shows only once what it has pushed is applied.
            let is_applied = status.applied.get(partition) >= self.progress.pushed.get(partition);
            let lags = tracker.of(partition) < gate.lagging_before && is_applied;
            let catch_up = if lags { config.batching.catch_up_records } else { 0 };
            let (mut room, mut last) = ((self.pressure.step_bytes() / waiting.len()).max(1), None);
            for (place, record) in buffer
                .records()
                .iter()
                .enumerate()
                .take(if reach < Timestamp::MAX { 2 * count } else { count })
            {
                if room == 0 || record.time > Some(reach) {
                    break;
                } else if place >= catch_up && !gate.admits(record.time, now) {
                    self.lacked_memory_at =
                        if gate.lacks_memory { now } else { self.lacked_memory_at };
                    break;
                }
                (room, last) = (room.saturating_sub(record.size()), Some(record.source.offset));
            }
            ranges.extend(last.map(|last| (buffer.records()[0].source.clone(), last + 1)));
        }
        ranges
    }

    async fn read(
        &mut self,
        settings: &OutcomeSettings,
        records: &[Record],
    ) -> Result<(), ServiceError> {
        let (started, now) = (Instant::now(), self.store.now());
        // The ids that these events repeat are swept once another reader has applied them.
        if now.since(self.refreshed_at) > settings.rules.tolerance {
            self.refresh().await?;
        }
        let is_unread = |record: &&Record| !is_before(&record.source, &self.progress.status.pushed);
        if records.iter().any(|record| !is_unread(&record)) {
            let unread = Vec::from_iter(records.iter().filter(is_unread).cloned());
            return Box::pin(self.read(settings, &unread)).await;
        }
        let mut batch = BatchContext {
            state: self.state,
            settings,
            schemas: &self.schemas.found,
            found: BatchOutput::new(&self.store),
            store: &mut self.store,
            kafka: self.kafka,
            catalog: &mut self.catalog,
            frontier: self.progress.tracker.frontier,
            now,
            pressure: self.pressure,
        };
        match self.role {
            Role::Commands => commands::read(&mut batch, records).await?,
            _ => {
                events::read(&mut batch, records).await?;
                batch.store.make_dependable().await?;
            }
        }
        let mut found = batch.found;
        if !found.refusals.is_empty() {
            // A refusal may rest on reads alone, and to an emptied store every definition is unknown.
            self.store.shard_statuses([0], false).await?;
            std::mem::take(&mut found.refusals).send(records, &mut *self.sink, self.state)?;
        }
        self.push(records, found).await?;
        self.state.metrics.batch_seconds.observe(started.elapsed().as_secs_f64());
        Ok(())
    }

    /// Pushes what `records` gave, with the span of each partition that has moved on.
    async fn push(
        &mut self,
        records: &[Record],
        mut found: BatchOutput,
    ) -> Result<(), ServiceError> {
        let (config, now, sample) = (&self.state.config, self.store.now(), self.state.sample());
        for run in records.chunk_by(|a, b| a.source.partition == b.source.partition) {
            let buffer = self.buffers.entry(run[0].source.partition.clone()).or_default();
            buffer.moved_at = Some(now);
            buffer.remember(run, config.batching.watermark_records);
        }
        let (positions, is_waiting, mut spans) =
            (self.input.positions(), self.is_waiting(), Vec::new());
        let owned =
            self.owned.iter().flatten().filter(|partition| !self.buffers.contains_key(partition));
        for partition in self.buffers.keys().chain(owned) {
            let (buffer, pushed) =
                (self.buffers.get(partition), self.progress.pushed.get(partition).copied());
            let first =
                sample.as_ref().and_then(|sample| Some(sample.ranges.get(partition)?.start));
            let position =
                positions.get(partition).filter(|_| buffer.is_none_or(|b| b.records().is_empty()));
            let next = buffer.map(PartitionBuffer::next_offset).max(position.copied());
            let Some(end) = next.max(pushed).or(first) else { continue };
            // The timestamps show how far a backlog has got. While the reader keeps up, samples are ahead.
            let sampled = self.progress.tracker.of(partition);
            let saved = self
                .progress
                .status
                .watermarks
                .get(partition)
                .map_or(Timestamp(0), |&t| Timestamp(t));
            let earliest =
                buffer.and_then(|b| b.earliest_recent(config.batching.watermark_records));
            let earliest = earliest.filter(|&time| time <= now);
            let ahead = buffer.and_then(|b| b.earliest_ahead(config.batching.watermark_records));
            let stamped =
                earliest.map(|time| time - config.rules.tolerance).filter(|&time| time > sampled);
            // A reader that started later lacks this one's older samples, and each could wait for the other.
            let is_behind =
                is_waiting && sample.as_ref().is_some_and(|latest| sampled < latest.time);
            let is_applied = self.progress.status.applied.get(partition) == Some(&end);
            let tells_sample =
                is_behind && is_applied && sampled > saved && self.progress.inbox_bytes == 0;
            if pushed != Some(end) || tells_sample {
                spans.push(Span {
                    partition: partition.clone(),
                    offsets: pushed.unwrap_or(0)..end,
                    watermark: stamped
                        .or(is_behind.then_some(sampled))
                        .filter(|&time| time > saved),
                    passed: ahead.filter(|&time| time <= now).max(earliest),
                    latest: found.latest.get(partition).copied(),
                    too_far_ahead: found.too_far_ahead.get(partition).copied(),
                });
            }
        }
        if !spans.is_empty() {
            self.progress.inbox_bytes = self.store.push(&mut found.parcels, &spans).await?;
            self.progress
                .pushed
                .extend(spans.into_iter().map(|span| (span.partition, span.offsets.end)));
            self.state.wake_owners(&mut self.store).await?;
        }
        Ok(())
    }
}
