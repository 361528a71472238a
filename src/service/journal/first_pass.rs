//! Making sure that a record does the same each time that it is read.
//!
//! Before a worker applies records for the first time, it saves how far it is about to go, and the
//! journal gets its settings and definitions if they are new for that partition. Whoever reads
//! those records again, after a crash or in a rebuild, uses the journal's and not its own.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::records::{Journal, JournalRecord, number_in_uses};
use super::settings::{OutcomeSettings, settings_id};
use crate::curam::Definition;
use crate::domain::{Offsets, Partition, RegistrationId, Source, Text};
use crate::kafka::{Kafka, Sink};
use crate::service::ServiceError;
use crate::service::state::Config;
use crate::store::{DefinitionId, Document, ReadProgress, Store, StoreError, Version};

/// How to read the next records of one partition.
pub struct ReadPlan {
    pub settings: Arc<OutcomeSettings>,
    /// Another worker has begun to apply them before.
    pub is_repeat: bool,
    /// This holds for the offsets before `until`, which may be none of those that were asked for.
    pub until: i64,
}

struct PartitionReading {
    version: Version,
    current: ReadProgress,
    /// As the last worker left it.
    inherited: ReadProgress,
    /// What this worker last told the journal, by the definition's name.
    definitions: HashMap<Text, DefinitionId>,
}

pub struct FirstPass<'a> {
    kafka: &'a dyn Kafka,
    settings: Arc<OutcomeSettings>,
    id: u64,
    partitions: BTreeMap<Partition, PartitionReading>,
    /// Read only when it is needed, and after the partitions were.
    journal: Option<Journal>,
}

impl<'a> FirstPass<'a> {
    pub fn new(kafka: &'a dyn Kafka, config: &Config) -> Self {
        let settings = Arc::new(OutcomeSettings::of(config));
        let id = settings_id(&settings.to_json());
        Self { kafka, settings, id, partitions: BTreeMap::new(), journal: None }
    }

    /// Call it before applying the records in `ranges`. `applied` is the store's checkpoint.
    pub async fn begin(
        &mut self,
        store: &mut Store,
        sink: &mut dyn Sink,
        applied: &Offsets,
        ranges: &[(Partition, Range<i64>)],
    ) -> Result<Vec<ReadPlan>, ServiceError> {
        loop {
            match self.try_to_begin(store, sink, applied, ranges).await {
                Err(ServiceError::Store(StoreError::Overtaken)) => {}
                result => return result,
            }
        }
    }

    async fn try_to_begin(
        &mut self,
        store: &mut Store,
        sink: &mut dyn Sink,
        applied: &Offsets,
        ranges: &[(Partition, Range<i64>)],
    ) -> Result<Vec<ReadPlan>, ServiceError> {
        self.load(store, ranges.iter().map(|(partition, _)| partition)).await?;
        let (mut plans, mut changing, mut starting, mut records) = (vec![], vec![], vec![], vec![]);
        for (partition, range) in ranges {
            let PartitionReading { current, inherited, .. } = self.partitions[partition];
            let from = Source { partition: partition.clone(), offset: range.start };
            let mut plan =
                ReadPlan { settings: self.settings.clone(), is_repeat: false, until: range.end };
            let is_own = current.settings == Some(self.id);
            if range.start < inherited.started {
                (plan.is_repeat, plan.until) = (true, inherited.started);
                if !is_own && let Some((settings, until)) = self.journal()?.settings_at(&from)? {
                    (plan.settings, plan.until) = (settings, until.min(plan.until));
                }
            } else if !is_own && applied.get(partition).map_or(0, |&next| next) < current.started {
                // The store names one set of settings, so the checkpoint must first pass the last.
                plan.until = range.start;
            } else if !is_own || range.end > current.started {
                let started = range.end.max(current.started);
                starting.push((
                    partition,
                    ReadProgress { started, settings: Some(self.id), ..current },
                ));
                if !is_own {
                    // After a crash from here on, the next worker must journal its own again.
                    changing.push((partition, ReadProgress { settings: None, ..current }));
                    records.push(JournalRecord::SettingsUsed { id: self.id, from }.message());
                }
            }
            plans.push(plan);
        }
        if !changing.is_empty() {
            self.save(store, &changing).await?;
            records.insert(0, JournalRecord::Settings(self.settings.to_json()).message());
            sink.send(&records)?;
        }
        self.save(store, &starting).await?;
        Ok(plans)
    }

    /// What `name` meant to the registration at `source`, if another worker has resolved it.
    pub fn earlier_definition(
        &mut self,
        name: &Text,
        source: &Source,
    ) -> Result<Option<(DefinitionId, Arc<Definition>)>, ServiceError> {
        if source.offset >= self.partitions[&source.partition].inherited.resolved {
            return Ok(None);
        }
        let number = number_in_uses(&source.partition, &self.kafka.topics().commands);
        Ok(self.journal()?.used(name, number, source.offset))
    }

    /// Call it before registrations use these definitions for the first time, in the order read.
    pub async fn use_definitions(
        &mut self,
        store: &mut Store,
        sink: &mut dyn Sink,
        uses: &[(&Text, DefinitionId, &Source)],
    ) -> Result<(), ServiceError> {
        let (mut records, mut resolving) = (Vec::new(), BTreeMap::new());
        for &(name, id, Source { partition, offset }) in uses {
            let Some(reading) = self.partitions.get_mut(partition) else { continue };
            if reading.definitions.insert(name.clone(), id) != Some(id) {
                let number = number_in_uses(partition, &self.kafka.topics().commands);
                let from = RegistrationId { partition: number, offset: *offset };
                records.push(JournalRecord::Used { name: name.clone(), id, from }.message());
            }
            let resolved = reading.current.resolved.max(offset + 1);
            resolving.insert(partition, ReadProgress { resolved, ..reading.current });
        }
        sink.send(&records)?;
        self.save(store, &Vec::from_iter(resolving)).await
    }

    fn journal(&mut self) -> Result<&Journal, ServiceError> {
        let journal = self.journal.take().map_or_else(|| Journal::read(self.kafka), Ok)?;
        Ok(self.journal.insert(journal))
    }

    async fn load(
        &mut self,
        store: &mut Store,
        partitions: impl Iterator<Item = &Partition>,
    ) -> Result<(), StoreError> {
        let unknown: Vec<_> = partitions.filter(|p| !self.partitions.contains_key(p)).collect();
        let documents: Vec<_> = unknown.iter().map(|p| Document::ReadProgress(p)).collect();
        for (partition, (version, found)) in
            unknown.into_iter().zip(store.read_documents(&documents).await?)
        {
            let current = found.unwrap_or_default();
            let reading = PartitionReading {
                version,
                current,
                inherited: current,
                definitions: HashMap::default(),
            };
            self.partitions.insert(partition.clone(), reading);
            self.journal = None;
        }
        Ok(())
    }

    /// Fails with [`StoreError::Overtaken`] if another worker has read one of these partitions since.
    async fn save(
        &mut self,
        store: &mut Store,
        readings: &[(&Partition, ReadProgress)],
    ) -> Result<(), ServiceError> {
        let write = |&(partition, reading): &(_, _)| {
            (Document::ReadProgress(partition), self.partitions[partition].version, reading)
        };
        let versions =
            store.write_documents(&readings.iter().map(write).collect::<Vec<_>>()).await?;
        for (&(partition, current), version) in readings.iter().zip(&versions) {
            match version.zip(self.partitions.get_mut(partition)) {
                Some((version, known)) => (known.version, known.current) = (version, current),
                None => drop(self.partitions.remove(partition)),
            }
        }
        if versions.contains(&None) { Err(StoreError::Overtaken.into()) } else { Ok(()) }
    }
}
