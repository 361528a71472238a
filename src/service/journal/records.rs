//! The journal: a compacted topic with what a rebuild needs besides the state.
//!
//! It shows that a store once existed, so that an empty Redis is not taken for a new one. It says where each
//! shard's log begins. And it has every definition and all settings, so that an event which is held again is
//! read as it was the first time.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::settings::{OutcomeSettings, settings_id};
use crate::base::{Offsets, Partition, Source, Text, Timestamp};
use crate::curam::Definition;
use crate::kafka::{BrokerError, Kafka, Message, Topic};
use crate::service::ServiceError;
use crate::store::{DefinitionId, LogPosition, Shard};
use crate::wire::schemas::{SchemaId, SchemaText};

/// Part of the stored format: add variants at the end, and change none.
#[derive(Serialize, Deserialize)]
pub enum JournalRecord {
    Store {
        shards: u16,
        epoch: u64,
    },
    Content(Definition),
    Named {
        name: Text,
        id: DefinitionId,
    },
    /// Formats 1 and 2 wrote this one.
    Unused,
    /// The JSON of some [`OutcomeSettings`].
    Settings(String),
    /// Records from `from` on, in its partition, were read with the settings that have this id.
    SettingsUsed {
        id: u64,
        from: Source,
    },
    /// Format 2 wrote this. No event before these offsets was held.
    ReplayStart(Offsets),
    /// A person has given up the records before `from` in its partition.
    Origin {
        from: Source,
        /// The topic was made again, so what the journal said of this partition before is void.
        replaced: bool,
    },
    /// What the registry gave for this id.
    Schema(SchemaId, SchemaText),
    Generation(Generation),
    /// The shard's commits after `start` have all its state.
    Snapshot {
        shard: Shard,
        start: LogPosition,
    },
    /// The records of the state topic before this one, in its partition, have their tombstones.
    Deleted {
        before: Source,
    },
}

/// One set of logs. A new one begins with a namespace, a migration, or a change of shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation {
    /// The epoch at which it began.
    pub id: u64,
    pub shards: Shard,
    /// Of the state topic then. Any that are added later stay empty.
    pub partitions: i32,
}

impl Generation {
    pub fn partition(self, shard: Shard) -> i32 {
        i32::from(shard) % self.partitions
    }

    pub fn topic(self, shard: Shard) -> Topic {
        Topic::State(self.partition(shard))
    }

    pub fn source(self, shard: Shard, kafka: &dyn Kafka) -> Partition {
        Partition { topic: kafka.topics().state.as_str().into(), number: self.partition(shard) }
    }
}

impl JournalRecord {
    pub fn message(&self) -> Message {
        let key = match self {
            Self::Store { epoch, .. } => format!("store {epoch}"),
            Self::Content(definition) => {
                format!("content {}", hex::encode(DefinitionId::of(definition).0))
            }
            Self::Named { name, id } => format!("named {} {name}", hex::encode(id.0)),
            Self::Settings(json) => format!("settings {:016x}", settings_id(json)),
            Self::SettingsUsed { from, .. } => format!("settings-used {from}"),
            Self::Unused | Self::ReplayStart(_) => unreachable!("these are only read"),
            Self::Generation(generation) => format!("generation {}", generation.id),
            // Under one key for a shard, a frozen owner could replace a later owner's record.
            Self::Snapshot { shard, start } => {
                format!("snapshot {} {shard} {}", start.generation, start.number)
            }
            Self::Deleted { before } => format!("deleted {}", before.partition.number),
            Self::Origin { from, replaced } => format!("origin {} {replaced}", from.partition),
            Self::Schema(id, _) => format!("schema {:016x} {}", id.scope, id.number),
        };
        let value = postcard::to_stdvec(self).expect("plain values can be encoded");
        Message {
            topic: Topic::Journal,
            key: Some(key.into_bytes()),
            value,
            headers: Vec::new(),
            time: None,
        }
    }
}

#[derive(Default)]
pub struct Journal {
    /// The latest epoch, and its number of shards.
    pub store: Option<(u64, u16)>,
    pub contents: HashMap<DefinitionId, Arc<Definition>>,
    /// In the order of loading.
    pub names: Vec<(Text, DefinitionId)>,
    settings: HashMap<u64, Arc<OutcomeSettings>>,
    /// The id of the settings, by partition and first offset.
    settings_used: BTreeMap<Partition, BTreeMap<i64, u64>>,
    /// Absent while the store has format 1 or 2.
    pub generation: Option<Generation>,
    /// By the keys of their records.
    snapshots: BTreeMap<Vec<u8>, (Shard, LogPosition)>,
    pub deleted: Offsets,
    /// In format 2, no event before these offsets was held.
    pub replay_start: Offsets,
    pub schemas: HashMap<SchemaId, SchemaText>,
}

impl Journal {
    pub fn read(kafka: &dyn Kafka) -> Result<Self, BrokerError> {
        let (mut journal, topics) = (Self::default(), kafka.topics());
        kafka.read_since(&[&topics.journal], Timestamp::MIN)?.for_each(&mut |record| {
            let key = record.key.unwrap_or_default();
            match record.value {
                None => _ = journal.snapshots.remove(&key),
                // A record that does not decode is from a later release, and of no use to this one.
                Some(value) => {
                    if let Ok(record) = postcard::from_bytes(&value) {
                        journal.add(key, record);
                    }
                }
            }
        })?;
        Ok(journal)
    }

    fn add(&mut self, key: Vec<u8>, record: JournalRecord) {
        match record {
            JournalRecord::Store { shards, epoch } => {
                // A rebuild that began just before a change of shards took effect has an outdated store.
                let changed = self.generation.filter(|generation| generation.shards != shards);
                let store = changed.map_or((epoch, shards), |new| (epoch + 1, new.shards));
                self.store = self.store.max(Some(store));
            }
            JournalRecord::Content(content) => {
                self.contents.insert(DefinitionId::of(&content), Arc::new(content));
            }
            JournalRecord::Named { name, id } => self.names.push((name, id)),
            JournalRecord::Unused => {}
            JournalRecord::Settings(json) => {
                let settings = serde_json::from_str(&json).ok();
                self.settings.extend(settings.map(|settings| (settings_id(&json), settings)));
            }
            JournalRecord::SettingsUsed { id, from } => {
                let used = self.settings_used.entry(from.partition).or_default();
                used.split_off(&from.offset);
                used.insert(from.offset, id);
            }
            JournalRecord::Schema(id, written) => drop(self.schemas.insert(id, written)),
            JournalRecord::ReplayStart(offsets) => self.replay_start = offsets,
            JournalRecord::Origin { from, replaced: true } => {
                self.settings_used.remove(&from.partition);
                self.replay_start.remove(&from.partition);
            }
            JournalRecord::Origin { .. } => {}
            JournalRecord::Generation(generation) if self.has_overtaken(generation) => {}
            JournalRecord::Generation(generation) => {
                self.generation = self.generation.max(Some(generation));
                self.store = self.store.max(Some((generation.id, generation.shards)));
            }
            JournalRecord::Snapshot { shard, start } => {
                self.snapshots.insert(key, (shard, start));
            }
            JournalRecord::Deleted { before } => {
                self.deleted.insert(before.partition, before.offset);
            }
        }
    }

    /// Whether another rebuild began while `new` was being written. That one goes on with the old logs.
    fn has_overtaken(&self, new: Generation) -> bool {
        self.generation.is_some() && self.store.is_some_and(|(epoch, _)| epoch >= new.id)
    }

    /// Where an empty store must begin to read a shard's log.
    pub fn log_start(&self, shard: Shard) -> LogPosition {
        let generation = self.generation.map_or(0, |generation| generation.id);
        let first = LogPosition { generation, ..LogPosition::default() };
        let own = self
            .snapshots
            .values()
            .filter(|(own, start)| (*own, start.generation) == (shard, generation));
        own.map(|(_, start)| *start).max_by_key(|start| start.number).unwrap_or(first)
    }

    /// The keys of the records about snapshots that later ones have replaced.
    pub fn replaced_snapshots(&self) -> impl Iterator<Item = &Vec<u8>> {
        let age = |start: &LogPosition| (start.generation, start.number);
        let is_replaced = move |shard, start| age(start) < age(&self.log_start(shard));
        self.snapshots
            .iter()
            .filter(move |(_, (shard, start))| is_replaced(*shard, start))
            .map(|(key, _)| key)
    }

    /// The settings that the record at `source` was read with, and the offset at which the next
    /// took over. Those from before the journal had any are taken to have had the earliest.
    pub fn settings_at(
        &self,
        source: &Source,
    ) -> Result<Option<(Arc<OutcomeSettings>, i64)>, ServiceError> {
        let Some(used) = self.settings_used.get(&source.partition) else { return Ok(None) };
        let Some((_, id)) = used.range(..=source.offset).next_back().or(used.first_key_value())
        else {
            return Ok(None);
        };
        let settings = self.settings.get(id).ok_or_else(|| {
            BrokerError::Misconfigured(format!(
                "the journal has no settings for {source} that this release can read; run the \
                 newer eventwait that wrote them"
            ))
        })?;
        let until = used.range(source.offset + 1..).next().map_or(i64::MAX, |(&from, _)| from);
        Ok(Some((settings.clone(), until)))
    }
}
