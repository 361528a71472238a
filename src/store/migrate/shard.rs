//! One shard of an earlier format: its Redis keys, what it says of itself, and its entries.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use super::entry::{OldActivity, OldEntry};
use super::v2::{self, OldPart};
use crate::base::{Data, Offsets, Partition, Text, Timestamp};
use crate::store::encoding::{Symbols, codec};
use crate::store::{Bytes, Key, Op, Reply, Shard, Store, StoreError, TriggerCounts};

pub const ACTIVITIES: Key = Key("activities");
pub const OUTBOX: Key = Key("outbox");
pub const COMMANDS: Key = Key("commands");

/// The first byte of the field of an entry, and of the cancels under one label.
const ENTRY: u8 = b'a';
const LABEL_CANCELS: u8 = 0xff;
/// The numbers of the documents that are still needed.
const SYMBOLS: u8 = 3;
const TRIGGER_COUNTS: u8 = 7;
/// Fields that are read in one round trip.
const AT_ONCE: usize = 512;

/// What the earlier formats kept in [`Key::META`], besides the token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OldStatus {
    /// It has had all input before these offsets, and maybe some after them.
    pub applied: Offsets,
    /// How many elements of its outbox were published and dropped, the digest of the last, and when.
    pub trimmed: u64,
    pub trimmed_digest: u64,
    pub trimmed_at: i64,
    /// If any shard has `confirmed` more than some shard has `subscribed`, one of them went back.
    pub subscribed: i64,
    pub confirmed: i64,
    /// The names of all such fields.
    pub(super) fields: Vec<Bytes>,
}

impl OldStatus {
    fn add(&mut self, field: &[u8], value: &[u8]) -> Option<()> {
        let (name, text) = (str::from_utf8(field).ok()?, String::from_utf8_lossy(value));
        match Vec::from_iter(name.splitn(3, ' '))[..] {
            ["offset", number, topic] => {
                let partition = Partition { topic: topic.into(), number: number.parse().ok()? };
                self.applied.insert(partition, text.parse().ok()?);
            }
            ["trimmed"] => self.trimmed = text.parse().ok()?,
            ["trimmed_digest"] => self.trimmed_digest = text.parse().ok()?,
            ["trimmed_at"] => self.trimmed_at = text.parse().ok()?,
            ["subscriptions", "0", _] => self.subscribed = text.parse().ok()?,
            ["subscriptions", "1", _] => self.confirmed = text.parse().ok()?,
            ["waiting"] | ["watermark" | "decided" | "full" | "clock" | "queued", _, _] => {}
            _ => return Some(()),
        }
        self.fields.push(field.into());
        Some(())
    }
}

/// Reading needs no token, so the earlier release may still be at work.
pub struct OldShard {
    pub(super) store: Store,
    pub(super) shard: Shard,
    pub(super) symbols: Symbols,
}

/// Some fields of [`ACTIVITIES`].
#[derive(Default)]
pub struct OldPage {
    /// Without their parts. One may come again in a later page.
    pub entries: Vec<(Text, OldEntry)>,
    /// Each value has the cancels under one label.
    pub label_cancels: Vec<Bytes>,
    /// Absent after the last page.
    pub cursor: Option<Bytes>,
}

/// Entries and documents began with a version, for compare-and-set.
fn unversioned(value: &[u8]) -> Result<&[u8], StoreError> {
    value.get(8..).ok_or(StoreError::Corrupt("a version"))
}

impl OldShard {
    pub fn new(store: &Store, shard: Shard) -> Self {
        Self { store: store.fork(), shard, symbols: Symbols::default() }
    }

    pub(super) async fn run(&mut self, op: Op) -> Result<Reply, StoreError> {
        self.store.call(&[(self.shard, op)]).await?.pop().ok_or(Reply::UNEXPECTED)
    }

    pub async fn status(&mut self) -> Result<OldStatus, StoreError> {
        let mut status = OldStatus::default();
        for (field, value) in self.run(Op::Status { queues: false }).await?.status()?.meta {
            status.add(&field, &value).ok_or(StoreError::Corrupt("a shard's meta hash"))?;
        }
        Ok(status)
    }

    async fn document<T: DeserializeOwned + Default>(&mut self, kind: u8) -> Result<T, StoreError> {
        let field = (self.shard, codec::encode(b"s", &(kind, self.shard)));
        match self.store.get(ACTIVITIES, [field]).await?.pop().flatten() {
            Some(value) => codec::decode(unversioned(&value)?, "a document"),
            None => Ok(T::default()),
        }
    }

    /// Call it between reading values and decoding them, since the table of symbols only grew.
    pub(super) async fn refresh_symbols(&mut self) -> Result<(), StoreError> {
        self.symbols = Symbols::new(self.document(SYMBOLS).await?);
        Ok(())
    }

    pub async fn trigger_counts(&mut self) -> Result<TriggerCounts, StoreError> {
        self.document(TRIGGER_COUNTS).await
    }

    /// The earlier release must have been stopped.
    pub async fn page(&mut self, cursor: Option<Bytes>) -> Result<OldPage, StoreError> {
        if cursor.is_none() {
            self.refresh_symbols().await?;
        }
        let (fields, cursor) =
            self.store.scan_fields((self.shard, ACTIVITIES), cursor, AT_ONCE).await?;
        let mut page = OldPage { cursor, ..OldPage::default() };
        for (field, value) in fields {
            match field.split_first() {
                Some((&ENTRY, id)) => page.entries.push((
                    Text::from_utf8(id).or(Err(StoreError::Corrupt("an activity's id")))?,
                    v2::entry(unversioned(&value)?, &self.symbols)?,
                )),
                Some((&LABEL_CANCELS, _)) => page.label_cancels.push(unversioned(&value)?.into()),
                _ => {}
            }
        }
        Ok(page)
    }

    /// Loads the parts and the large data that an activity keeps in other fields.
    pub async fn fill(&mut self, old: &mut OldActivity) -> Result<(), StoreError> {
        let (shard, parts) = (self.shard, OldPart::all(old));
        let fields = parts.iter().map(|(_, field)| (shard, field.clone()));
        for ((part, _), value) in parts.iter().zip(self.store.get(ACTIVITIES, fields).await?) {
            let bytes = value.ok_or(StoreError::Corrupt("an activity without its parts"))?;
            part.load(old, &bytes, &self.symbols)?;
        }
        old.has_parts = false;

        let marks = old.activity.slots.iter().flat_map(|slot| &slot.marks);
        let digests = marks.filter_map(|mark| Some(mark.event.data.unloaded()?.digest));
        let digests = BTreeSet::from_iter(digests);
        let fields = digests.iter().map(|digest| (shard, [&b"L"[..], digest].concat()));
        let mut loaded = BTreeMap::new();
        for (digest, value) in digests.iter().zip(self.store.get(ACTIVITIES, fields).await?) {
            let json = value.and_then(|value| Text::from_utf8(value).ok());
            loaded.insert(digest, Data::new(json.ok_or(StoreError::Corrupt("an event's data"))?));
        }
        for mark in old.activity.slots.marks_mut() {
            if let Some(large) = mark.event.data.unloaded() {
                mark.event.data = loaded[&large.digest].clone();
            }
        }
        Ok(())
    }

    /// All the members of a queue.
    pub(super) async fn members(&mut self, queue: Key) -> Result<Vec<Bytes>, StoreError> {
        let (limit, budget) = (u32::MAX as usize, u32::MAX as usize);
        self.run(Op::Due { queue, through: Timestamp::MAX, limit, budget }).await?.members()
    }
}
