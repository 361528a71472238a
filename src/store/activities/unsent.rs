//! The messages that a shard's state calls for, and that Kafka may not have yet. Only an owner without
//! transactions has any.

use std::collections::BTreeMap;

use super::fields::UNSENT;
use super::loading::LoadedData;
use crate::base::Text;
use crate::rules::{Activity, MessageKind, Paging, RefusedCommand};
use crate::store::encoding::{Symbols, ValueDecoder, ValueEncoder};
use crate::store::{Bytes, Commit, Key, Shard, Store, StoreError};

/// What a message is made from. Its bytes are not kept, since a topic's limit on size may change.
#[derive(Clone, Debug, PartialEq)]
pub enum UnsentMessage {
    /// The activity is whole, and has its large data.
    Report(MessageKind, Box<Activity>),
    Refusal(Box<RefusedCommand>),
}

fn encode(all: &[(Text, UnsentMessage)], symbols: &Symbols) -> Bytes {
    let mut bytes = Bytes::new();
    if all.is_empty() {
        return bytes;
    }
    let activities = all.iter().filter_map(|(_, one)| match one {
        UnsentMessage::Report(_, activity) => Some(activity),
        UnsentMessage::Refusal(_) => None,
    });
    let marks = activities.flat_map(|one| one.slots.iter()).flat_map(|slot| &slot.marks);
    let large = marks.filter_map(|mark| mark.event.data.large());
    let mut encoder = ValueEncoder(&mut bytes);
    encoder.put(&BTreeMap::from_iter(
        large.filter_map(|data| Some((data.digest, data.json.as_ref()?))),
    ));
    for (id, one) in all {
        match one {
            UnsentMessage::Report(kind, activity) => {
                encoder.put(&(id, Some(kind)));
                encoder.activity(activity, Paging::default(), symbols);
            }
            UnsentMessage::Refusal(refused) => encoder.put(&(id, None::<MessageKind>, refused)),
        }
    }
    bytes
}

fn decode(bytes: &[u8], symbols: &Symbols) -> Result<Vec<(Text, UnsentMessage)>, StoreError> {
    let (mut decoder, mut all) = (ValueDecoder(bytes), Vec::new());
    let large = LoadedData::new(decoder.take()?);
    while !decoder.0.is_empty() {
        let (id, kind) = decoder.take()?;
        let Some(kind) = kind else {
            all.push((id, UnsentMessage::Refusal(decoder.take()?)));
            continue;
        };
        let mut activity = decoder.activity(symbols)?;
        large.fill(activity.slots.marks_mut().map(|mark| &mut mark.event))?;
        all.push((id, UnsentMessage::Report(kind, activity)));
    }
    Ok(all)
}

impl Commit {
    pub fn save_unsent(&mut self, all: &[(Text, UnsentMessage)]) {
        self.changes.fields.push((UNSENT.into(), encode(all, &self.symbols)));
    }
}

impl Store {
    /// Those of each shard, with their `activity_id`s.
    pub async fn unsent(
        &mut self,
        shards: &[Shard],
    ) -> Result<Vec<Vec<(Text, UnsentMessage)>>, StoreError> {
        let values = self.get(Key::STATE, shards.iter().map(|&one| (one, UNSENT.into()))).await?;
        let mut all = Vec::new();
        for (&shard, value) in shards.iter().zip(values) {
            all.push(match value {
                Some(bytes) => self.decode_state(shard, |names| decode(&bytes, names)).await?,
                None => Vec::new(),
            });
        }
        Ok(all)
    }
}
