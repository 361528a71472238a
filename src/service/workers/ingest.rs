//! The loop that fetches commands or events, chooses those that may be applied, and applies them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::buffer::PartitionBuffer;
use super::checkpointer::{Checkpointer, raise};
use super::hot_keys::HotKeyReporter;
use super::receipts::verify_output;
use super::sweeper::swept_offsets;
use super::throttle::{CommandThrottle, Gate};
use crate::domain::{Frontier, Millis, Offsets, Partition, Refusal, Text, Timestamp};
use crate::kafka::{BrokerError, Input, Kafka, Record, Role, Sink};
use crate::service::ServiceError;
use crate::service::apply::{
    BatchContext, Budget, Catalog, PublishedCommands, Refusals, commands, events,
};
use crate::service::journal::{FirstPass, OutcomeSettings, ReadPlan, SchemaFinder};
use crate::service::state::{InstanceState, Pressure};
use crate::store::{Store, StoreError};
use crate::wire::schemas::SchemaSet;

/// Records fetched in one step, and the same while others still wait.
const FETCHED: usize = 16384;
const FETCHED_WHILE_WAITING: usize = 2048;
/// A lack of memory is shown for this long, so that probes do not flap while sweeps make a little room.
const SHOWN_FOR: Millis = Millis::seconds(3);

/// What differs in a rebuild.
pub struct Replay<'a> {
    /// How far the first pass had got. All that it accepted has fitted into Redis before.
    pub reached: &'a Offsets,
    /// What the output topics say of a record, if they have settled it.
    pub settle: &'a Settle<'a>,
    pub published: &'a dyn PublishedCommands,
}

type Settle<'a> = dyn Fn(&Record, &OutcomeSettings, &SchemaSet) -> Option<Settled> + 'a;

pub enum Settled {
    /// It has had all its effect.
    Done,
    /// It conflicts with an activity that has ended, and its dead letter is still to be sent.
    Conflict(Text),
    /// It is an amendment that was refused, and that a snapshot may still have as pending.
    Withdrawn,
}

pub struct Ingest<'a> {
    role: Role,
    state: &'a InstanceState,
    store: Store,
    kafka: &'a dyn Kafka,
    input: Box<dyn Input + 'a>,
    sink: Box<dyn Sink + 'a>,
    replay: Option<Replay<'a>>,
    catalog: Catalog,
    first_pass: FirstPass<'a>,
    schemas: SchemaFinder<'a>,
    checkpointer: Checkpointer<'a>,
    checkpointed_at: Timestamp,
    buffers: BTreeMap<Partition, PartitionBuffer>,
    throttle: CommandThrottle,
    pressure: Pressure,
    lacked_memory_at: Timestamp,
    hot_keys: HotKeyReporter,
    /// The last step applied some records and left others, which may be ready now.
    has_more: bool,
    /// The store is known to agree with the output topics.
    is_verified: bool,
}

impl<'a> Ingest<'a> {
    /// Starts a worker, unless the store has lost what Kafka says it checkpointed. It needs a sample.
    pub async fn start(
        role: Role,
        state: &'a InstanceState,
        mut store: Store,
        kafka: &'a dyn Kafka,
        mut input: Box<dyn Input + 'a>,
        replay: Option<Replay<'a>>,
    ) -> Result<Self, ServiceError> {
        let sample = state.sample();
        let partitions = sample.iter().flat_map(|sample| sample.ranges.keys());
        let own = partitions.filter(|p| role.reads(p, kafka.topics()));
        // Kafka first: an offset is committed after it is checkpointed, so the store must then have it.
        let mut reached = input.committed(&own.cloned().collect::<Vec<_>>())?;
        for (partition, next) in swept_offsets(&mut store).await? {
            raise(&mut reached, &partition, next);
        }
        let mut ingest = Self {
            role,
            state,
            store,
            kafka,
            input,
            sink: kafka.sink(),
            replay,
            catalog: Catalog::default(),
            first_pass: FirstPass::new(kafka, &state.config),
            schemas: SchemaFinder::new(kafka, &state.config.schemas),
            checkpointer: Checkpointer::new(role, state, reached),
            checkpointed_at: Timestamp::MIN,
            buffers: BTreeMap::new(),
            throttle: CommandThrottle::default(),
            pressure: Pressure::default(),
            lacked_memory_at: Timestamp::MIN,
            hot_keys: HotKeyReporter::default(),
            has_more: false,
            is_verified: false,
        };
        // The first records of a partition wait for a message to the journal.
        ingest.sink.connect();
        ingest.checkpointer.sync(&mut ingest.store, &mut *ingest.input, &[], false).await?;
        Ok(ingest)
    }

    pub fn has_joined(&self) -> bool {
        self.input.owned().is_some()
    }

    /// Whether records have lately waited because Redis has no room for them.
    pub fn lacks_memory(&self) -> bool {
        self.store.now() < self.lacked_memory_at + SHOWN_FOR
    }

    pub async fn checkpoint(&mut self) -> Result<(), ServiceError> {
        self.checkpointer
            .save(&mut self.store, &mut *self.input, &mut *self.sink, &self.buffers)
            .await?;
        self.checkpointed_at = self.store.now();
        Ok(())
    }

    /// Fetches and applies one batch, waiting at most a tick for it. True if it applied anything.
    pub async fn step(&mut self) -> Result<bool, ServiceError> {
        let tick = self.state.config.tick();
        // In a backlog, the workers wait for each other's checkpoints.
        let interval =
            if self.is_waiting() || self.is_behind() { Millis(tick.0 / 4) } else { tick };
        let mut wait = (self.checkpointed_at + interval).since(self.store.now());
        if !(Millis(1)..=interval).contains(&wait) {
            self.checkpoint().await?;
            wait = interval;
        }
        self.fetch(if self.has_more { Millis(0) } else { wait })?;

        let applied = self.is_waiting() && self.apply_what_is_ready().await?;
        if self.has_more && !applied {
            // The rest waits for the other workers, which may be waiting for this one.
            self.checkpoint().await?;
        }
        self.has_more = applied && self.is_waiting();
        let full = self.buffers.iter().filter(|(_, buffer)| buffer.is_full());
        self.input.pause(&full.map(|(partition, _)| partition.clone()).collect())?;
        Ok(applied)
    }

    fn is_waiting(&self) -> bool {
        self.buffers.values().any(|buffer| !buffer.records().is_empty())
    }

    fn is_behind(&self) -> bool {
        let Frontier { commands, all } = self.checkpointer.tracker.read;
        let own = if self.role == Role::Commands { commands } else { all };
        own + self.state.config.rules.tolerance < self.store.now()
    }

    fn fetch(&mut self, wait: Millis) -> Result<(), ServiceError> {
        let limit = if self.is_waiting() { FETCHED_WHILE_WAITING } else { FETCHED };
        let fetched = self.input.poll(limit, wait).map_err(|error| match error {
            BrokerError::OutOfRange => {
                ServiceError::Gap(format!("{error}, as when a topic is deleted and made again"))
            }
            other => other.into(),
        })?;
        let mut fetched = fetched.into_iter().peekable();
        while let Some(partition) = fetched.peek().map(|record| record.source.partition.clone()) {
            let buffer = self.buffers.entry(partition.clone()).or_default();
            while let Some(record) = fetched.next_if(|record| record.source.partition == partition)
            {
                buffer.push(record);
            }
        }
        Ok(())
    }

    async fn apply_what_is_ready(&mut self) -> Result<bool, ServiceError> {
        self.pressure = Pressure::read(&mut self.store, &self.state.config).await?;
        let may_refuse = self.role == Role::Commands && self.pressure.refuses_registrations();
        if may_refuse && self.replay.is_none() && !self.is_verified {
            // A store that went back unnoticed would refuse a registration that has completed, and
            // then take its repeat for a new one.
            verify_output(&mut self.store, self.kafka).await?;
            self.is_verified = true;
        }
        let ranges = self.ready_ranges();
        let applied = &self.checkpointer.status.applied;
        let mut plans =
            self.first_pass.begin(&mut self.store, &mut *self.sink, applied, &ranges).await?;
        if self.role == Role::Events {
            self.find_schemas(&ranges, &mut plans)?;
        }

        // Partitions share a batch if they are read alike, and none of them is costly.
        let mut batches = Vec::<(ReadPlan, Vec<Record>, bool)>::new();
        for ((partition, range), plan) in
            ranges.iter().zip(plans).filter(|((_, r), plan)| r.start < plan.until)
        {
            let Some(buffer) = self.buffers.get_mut(partition) else { continue };
            let costly = buffer.quota.is_some();
            let records = buffer.take_before(range.end.min(plan.until));
            let alike = |other: &ReadPlan| {
                Arc::ptr_eq(&other.settings, &plan.settings) && other.is_repeat == plan.is_repeat
            };
            match batches.iter_mut().find(|(other, _, apart)| !costly && !apart && alike(other)) {
                Some((_, shared, _)) => shared.extend(records),
                None => batches.push((plan, records.collect(), costly)),
            }
        }
        batches.sort_by_key(|(.., costly)| *costly);
        let any = !batches.is_empty();
        for (plan, records, _) in batches {
            self.apply(&plan, records).await?;
        }
        Ok(any)
    }

    /// Ends each plan before its first record that must wait for the registry.
    fn find_schemas(
        &mut self,
        ranges: &[(Partition, Range<i64>)],
        plans: &mut [ReadPlan],
    ) -> Result<(), ServiceError> {
        self.schemas.forget_missing();
        let mut failure = None;
        let planned =
            ranges.iter().zip(plans).filter(|(_, p)| p.settings.sources.registry.is_some());
        for ((partition, range), plan) in planned {
            let end = range.end.min(plan.until);
            let records = self.buffers[partition].records().iter();
            for record in records.take_while(|record| record.source.offset < end) {
                match self.schemas.find(&plan.settings, record) {
                    Err(ServiceError::Registry(why)) if self.replay.is_none() => {
                        (plan.until, failure) = (record.source.offset, Some(why));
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

    /// For each partition, the offsets that may be applied in this step.
    fn ready_ranges(&mut self) -> Vec<(Partition, Range<i64>)> {
        let (config, now) = (&self.state.config, self.store.now());
        let Checkpointer { tracker, status, .. } = &self.checkpointer;
        let gate = match self.role {
            Role::Commands => {
                self.throttle.gate(tracker.frontier, status, self.pressure, &config.rules, now)
            }
            _ if *self.state.has_triggers.lock() => {
                Gate::for_triggers(tracker, self.pressure, config)
            }
            _ => Gate::for_events(tracker.read, self.pressure, &config.rules),
        };
        let reached = self
            .replay
            .as_ref()
            .filter(|_| self.role == Role::Commands)
            .map(|replay| replay.reached);
        let waiting = self.buffers.values().filter(|buffer| !buffer.records().is_empty()).count();
        let mut ranges = Vec::new();
        for (partition, buffer) in &mut self.buffers {
            let checkpoint = status.applied.get(partition).map_or(0, |&next| next);
            buffer.take_before(checkpoint).for_each(drop);
            // Whether it still lags shows only once what it has applied is checkpointed.
            let lags =
                tracker.of(partition) < gate.lagging_before && checkpoint >= buffer.next_offset();
            let catch_up = if lags { config.batching.catch_up_records } else { 0 };
            let reached =
                reached.and_then(|reached| reached.get(partition)).map_or(0, |&next| next);
            let (mut room, mut last) = ((self.pressure.step_bytes() / waiting.max(1)).max(1), None);
            for (place, record) in
                buffer.records().iter().enumerate().take(buffer.quota.unwrap_or(FETCHED))
            {
                if room == 0 {
                    break;
                } else if place >= catch_up
                    && record.source.offset >= reached
                    && !gate.admits(record.time, now)
                {
                    self.lacked_memory_at =
                        if gate.lacks_memory { now } else { self.lacked_memory_at };
                    break;
                }
                (room, last) = (room.saturating_sub(record.size()), Some(record.source.offset));
            }
            ranges.extend(last.map(|last| (partition.clone(), buffer.next_offset()..last + 1)));
        }
        ranges
    }

    /// Applies records, or puts them back if they are to be tried again.
    async fn apply(&mut self, plan: &ReadPlan, records: Vec<Record>) -> Result<(), ServiceError> {
        let (started, batching) = (Instant::now(), self.state.config.batching);
        // One record cannot be split, so it takes what it takes.
        let steps = if records.len() > 1 { batching.filter_steps } else { u64::MAX };
        let budget = Budget::new(steps, batching.filter_steps_per_visit);
        let result = self.apply_batch(plan, &records, &budget).await;
        let over_budget = result == Err(ServiceError::OverBudget);

        let runs: Vec<_> =
            records.chunk_by(|a, b| a.source.partition == b.source.partition).collect();
        let mut is_costly = over_budget;
        for run in &runs {
            let Some(buffer) = self.buffers.get_mut(&run[0].source.partition) else { continue };
            if over_budget {
                // Applying each partition alone shows which of them is costly.
                buffer.quota = Some(if runs.len() > 1 { run.len() } else { run.len().div_ceil(4) });
            } else if result.is_ok() {
                buffer.remember(run, batching.watermark_records);
                buffer.quota = buffer
                    .quota
                    .and_then(|quota| next_quota(quota, budget.spent(), batching.filter_steps));
                is_costly |= buffer.quota.is_some();
            }
        }
        match result {
            Ok(()) => self.state.metrics.batch_seconds.observe(started.elapsed().as_secs_f64()),
            Err(ServiceError::OverBudget | ServiceError::Store(StoreError::Overtaken)) => {
                for record in records.into_iter().rev() {
                    self.buffers
                        .entry(record.source.partition.clone())
                        .or_default()
                        .put_back(record);
                }
                // The partition's last owner may have saved more than this worker knew of.
                self.checkpointer.sync(&mut self.store, &mut *self.input, &[], false).await?;
            }
            Err(error) => return Err(error),
        }
        if let Some(key) = budget.hottest_key().filter(|_| is_costly) {
            self.hot_keys.report(&mut self.store, &key).await?;
        }
        Ok(())
    }

    async fn apply_batch(
        &mut self,
        plan: &ReadPlan,
        all: &[Record],
        budget: &Budget,
    ) -> Result<(), ServiceError> {
        // In a replay, the records to apply come first, and then those that are only to be refused.
        let (mut kept, mut conflicts, mut refusals) = (Vec::new(), Vec::new(), Refusals::default());
        let mut withdrawn = BTreeSet::new();
        for (record, replay) in
            all.iter().filter_map(|record| Some((record, self.replay.as_ref()?)))
        {
            match (replay.settle)(record, &plan.settings, &self.schemas.found) {
                None => kept.push(record.clone()),
                Some(Settled::Conflict(activity_id)) => conflicts.push((record, activity_id)),
                Some(Settled::Withdrawn) => {
                    withdrawn.insert(&record.source);
                    kept.push(record.clone());
                }
                Some(Settled::Done) => {}
            }
        }
        let count = if self.replay.is_some() { kept.len() } else { all.len() };
        for (record, activity_id) in conflicts {
            refusals.add(
                kept.len(),
                Refusal::conflict(plan.settings.rules.history),
                Some(activity_id),
            );
            kept.push(record.clone());
        }
        let all = if self.replay.is_some() { &kept } else { all };
        let records = &all[..count];
        // A rebuild must not refuse what was once accepted.
        let was_accepted = self.replay.is_some() && plan.is_repeat;
        let mut batch = BatchContext {
            state: self.state,
            settings: &plan.settings,
            schemas: &self.schemas.found,
            now: self.store.now(),
            store: &mut self.store,
            kafka: self.kafka,
            sink: &mut *self.sink,
            status: &self.checkpointer.status,
            frontier: self.checkpointer.tracker.frontier,
            pressure: self.pressure,
            store_full: self.pressure.refuses_registrations() && !was_accepted,
            budget,
            withdrawn,
            published: self.replay.as_ref().map(|replay| replay.published),
            refusals: Refusals::default(),
        };
        let definitions = (&mut self.catalog, &mut self.first_pass);
        match self.role {
            Role::Commands => commands::apply(&mut batch, definitions, records).await?,
            _ => events::apply(&mut batch, definitions, records).await?,
        }
        batch.refusals.append(refusals);
        batch.send_refusals(all).await
    }
}

/// The quota of a costly partition, after a batch that spent so much of its budget.
fn next_quota(quota: usize, spent: u64, budget: u64) -> Option<usize> {
    match spent {
        _ if spent <= budget / 100 => None,
        _ if spent <= budget / 3 => Some((2 * quota).min(FETCHED)),
        _ => Some(quota),
    }
}
