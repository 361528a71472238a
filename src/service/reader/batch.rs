//! What reading one batch of records works with.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::catalog::Catalog;
use super::decoding::check_times;
use super::refusals::Refusals;
use crate::base::{Event, Partition, Refusal, Source, Timestamp};
use crate::kafka::{Kafka, Record};
use crate::rules::Frontier;
use crate::service::journal::OutcomeSettings;
use crate::service::state::{InstanceState, Pressure};
use crate::store::{Parcels, Store, StoreError};
use crate::wire::schemas::SchemaSet;

/// A batch pushes what it has so far once that has this many bytes.
pub const BYTES_AT_ONCE: usize = 4 << 20;

pub struct BatchContext<'a> {
    pub state: &'a InstanceState,
    /// Those for these records, which may not be the instance's own if they were read before.
    pub settings: &'a OutcomeSettings,
    /// Those that these records name.
    pub schemas: &'a SchemaSet,
    pub store: &'a mut Store,
    pub kafka: &'a dyn Kafka,
    pub catalog: &'a mut Catalog,
    pub frontier: Frontier,
    pub now: Timestamp,
    pub pressure: Pressure,
    pub found: BatchOutput,
}

/// What a batch leaves to be sent and pushed.
pub struct BatchOutput {
    pub parcels: Parcels,
    pub refusals: Refusals,
    /// For each partition, the time of its latest event, and of the earliest that was too far ahead.
    pub latest: BTreeMap<Partition, Timestamp>,
    pub too_far_ahead: BTreeMap<Partition, Timestamp>,
}

impl BatchOutput {
    pub fn new(store: &Store) -> Self {
        let (refusals, latest, too_far_ahead) = Default::default();
        Self { parcels: Parcels::new(store.token().shards), refusals, latest, too_far_ahead }
    }
}

impl BatchContext<'_> {
    /// A command's timestamp, unless it has none, or is too far ahead.
    pub fn check_time(&self, record: &Record) -> Result<Timestamp, Refusal> {
        let time = self.settings.rules.limits.check_time(record.time, self.now)?;
        self.count_skew(&record.source, time..=time, self.frontier.commands);
        Ok(time)
    }

    /// The same for the events of a record.
    pub fn check_event_times(&mut self, record: &Record, events: &[Event]) -> Result<(), Refusal> {
        let Some(time) = events.iter().filter_map(|event| event.time).max() else { return Ok(()) };
        let checked = check_times(record, events, &self.settings.rules.limits, self.now);
        let (times, choose): (_, fn(_, _) -> _) = match &checked {
            Ok(_) => (&mut self.found.latest, Ord::max),
            Err(_) => (&mut self.found.too_far_ahead, Ord::min),
        };
        match times.get_mut(&record.source.partition) {
            Some(known) => *known = choose(*known, time),
            None => drop(times.insert(record.source.partition.clone(), time)),
        }
        checked?
            .into_iter()
            .for_each(|all| self.count_skew(&record.source, all, self.frontier.all));
        Ok(())
    }

    /// A record that is not yet applied reached Kafka after `frontier`, however late it is read.
    fn count_skew(&self, source: &Source, times: RangeInclusive<Timestamp>, frontier: Timestamp) {
        let tolerance = self.settings.rules.tolerance;
        self.state.skew.observe(source, times, frontier..=self.now, tolerance);
    }

    /// Pushes what it has if that is much, so that neither a reader nor an owner holds all of a large
    /// fan-out at once. The owner keeps such input pending until the batch's spans follow.
    pub async fn push_if_full(&mut self) -> Result<(), StoreError> {
        let parcels = &mut self.found.parcels;
        if parcels.ids > 4 * self.state.config.batching.records || parcels.size() > BYTES_AT_ONCE {
            self.store.make_dependable().await?;
            self.store.push(parcels, &[]).await?;
            self.state.wake_owners(self.store).await?;
        }
        Ok(())
    }
}
