//! The journal: a compacted topic with what a rebuild needs besides the input.
//!
//! It shows that a store once existed, so that an empty Redis is not taken for a new one. And it
//! has every definition, with the offsets from which each was used, so that a replayed
//! registration waits for the same as it did the first time.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::curam::Definition;
use crate::domain::{RegistrationId, Text, Timestamp};
use crate::kafka::{BrokerError, Kafka, Message, Topic};
use crate::store::DefinitionId;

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
    /// Registrations from `from` on, in its partition, resolved `name` as `id`.
    Used {
        name: Text,
        id: DefinitionId,
        from: RegistrationId,
    },
}

impl JournalRecord {
    pub fn message(&self) -> Message {
        let key = match self {
            Self::Store { epoch, .. } => format!("store {epoch}"),
            Self::Content(definition) => {
                format!("content {}", hex::encode(DefinitionId::of(definition).0))
            }
            Self::Named { name, id } => format!("named {} {name}", hex::encode(id.0)),
            Self::Used { name, from, .. } => {
                format!("used {} {} {name}", from.partition, from.offset)
            }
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
    /// By name, partition and first offset.
    uses: BTreeMap<(Text, i32, i64), DefinitionId>,
}

impl Journal {
    pub fn read(kafka: &dyn Kafka) -> Result<Self, BrokerError> {
        let mut journal = Self::default();
        kafka.read_since(&[&kafka.topics().journal], Timestamp::MIN)?.for_each(&mut |record| {
            // A record that does not decode is from a later release, and of no use to this one.
            match postcard::from_bytes(&record.value.unwrap_or_default()) {
                Ok(JournalRecord::Store { shards, epoch }) => {
                    journal.store = journal.store.max(Some((epoch, shards)))
                }
                Ok(JournalRecord::Content(content)) => {
                    drop(journal.contents.insert(DefinitionId::of(&content), Arc::new(content)))
                }
                Ok(JournalRecord::Named { name, id }) => journal.names.push((name, id)),
                Ok(JournalRecord::Used { name, id, from }) => {
                    journal.uses.insert((name, from.partition, from.offset), id);
                }
                Err(_) => {}
            }
        })?;
        Ok(journal)
    }

    /// What `name` meant to the registration at this place, if it has been resolved before.
    pub fn used(&self, name: &Text, partition: i32, offset: i64) -> Option<&Arc<Definition>> {
        let (_, id) = self
            .uses
            .range((name.clone(), partition, 0)..=(name.clone(), partition, offset))
            .next_back()?;
        self.contents.get(id)
    }
}
