//! Hints, which explain what happened and what fills the store. They age out as events do.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::{EventKey, Timestamp};
use crate::store::backend::packed::{pack, timed, unpack};
use crate::store::encoding::ValueEncoder;
use crate::store::encoding::codec::{self, decode};
use crate::store::{Bytes, Key, Op, Queue, Shard, Store, StoreError};

#[derive(Serialize)]
pub enum Hint<'a> {
    /// Of commands with this `activity_id`.
    Refusals(&'a str),
    /// The match keys seen that fold to this key's.
    Spellings(EventKey),
    /// The classes and types seen.
    Types,
    /// About how many bytes of events were held. Their sum is what held events take now.
    HeldBytes,
    /// Keys whose filters used up a step's budget.
    HotKeys,
    /// Of the dead letters in one partition and block of offsets.
    Replays((i32, i64)),
}

impl Store {
    fn locate_hint(&self, hint: &Hint) -> (Shard, Bytes) {
        // No encoded key begins with one zero, and no id with two.
        self.locate_subject(codec::encode(&[0, 0], hint))
    }

    /// Keeps each hint for a window after its time.
    pub async fn add_hints<T: Serialize>(
        &mut self,
        hints: &[(Hint<'_>, Timestamp, T)],
    ) -> Result<(), StoreError> {
        let mut fields = BTreeMap::new();
        for (hint, time, content) in hints {
            let (latest, packed) =
                fields.entry(self.locate_hint(hint)).or_insert((*time, Vec::new()));
            *latest = (*time).max(*latest);
            pack(packed, |bytes| {
                bytes.extend(timed(*time));
                ValueEncoder(bytes).put(content);
            });
        }
        let items = fields
            .into_iter()
            .map(|((shard, field), (latest, packed))| (shard, (latest, (field, packed))));
        self.append_timed(items.collect(), Queue::Held).await.map(drop)
    }

    /// About `limit` of the hints with a timestamp from `since` on, oldest first.
    pub async fn read_hints<T: DeserializeOwned>(
        &mut self,
        hint: &Hint<'_>,
        since: Timestamp,
        limit: usize,
    ) -> Result<Vec<T>, StoreError> {
        let ((shard, field), from) = (self.locate_hint(hint), timed(since));
        let range = |bound: &[u8]| [&field, bound].concat();
        let scan = Op::Scan { set: Key::SPILL, from: range(&from), to: range(b"I"), limit };
        let get = Op::Get { hash: Key::KEYS, fields: vec![field.clone()] };
        let mut replies = self.call(&[(shard, get), (shard, scan)]).await?.into_iter();
        let mut values = || replies.next().map_or(Ok(Vec::new()), |reply| reply.values());
        let (packed, spilled) = (values()?, values()?);

        let packed = packed.iter().flatten().flat_map(|packed| unpack(packed));
        let spilled = spilled.iter().flatten().filter_map(|member| member.get(field.len()..));
        let mut entries: Vec<_> =
            packed.chain(spilled).filter(|entry| **entry >= from[..]).collect();
        entries.sort_unstable();
        entries.dedup();
        entries.iter().map(|entry| decode(&entry[from.len()..], "a hint")).collect()
    }
}
