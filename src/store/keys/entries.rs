//! Who waits on a key, and the recent events for it.
//!
//! Both are entries of one field, and adding an entry returns those already there. Of an event
//! and a registration that race, the second therefore always sees the first.

use crate::base::{EventKey, Occurrence, Text, Timestamp, secure_hash};
use crate::rules::{CommandPlace, Repeat};
use crate::store::backend::packed::{FIELD_SIZE, SUBSCRIBER, pack, timed, unpack, untimed};
use crate::store::encoding::{Symbols, ValueDecoder, ValueEncoder, codec};
use crate::store::{Bytes, Key, Op, Queue, Shard, Store, StoreError};

/// Follows the time in the entry of a [`Repeat`]. No event's entry goes on so, as a topic's name is
/// never empty, and it sorts before those of its time.
const REPEAT: [u8; 2] = [0, 0];

/// One command's interest in one key. It names the command, so removing it ends no other's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscriber {
    pub activity_id: Text,
    pub place: CommandPlace,
}

pub(in crate::store) fn write_subscriber(
    bytes: &mut Bytes,
    activity_id: &str,
    place: CommandPlace,
) {
    bytes.push(SUBSCRIBER);
    let mut encoder = ValueEncoder(bytes);
    encoder.text(activity_id);
    encoder.put(&place);
}

pub(in crate::store) fn subscriber(entry: &[u8]) -> Option<Result<Subscriber, StoreError>> {
    let mut decoder = ValueDecoder(entry.strip_prefix(&[SUBSCRIBER])?);
    Some(
        decoder
            .text()
            .and_then(|activity_id| Ok(Subscriber { activity_id, place: decoder.take()? })),
    )
}

/// The time of the latest of some packed entries, their field, and the entries.
pub(in crate::store) type Timed = (Timestamp, (Bytes, Bytes));

/// Some of a key's events, sorted. Large data that was left in Kafka is unloaded.
#[derive(Debug, Default)]
pub struct Held {
    pub events: Vec<Occurrence>,
    /// These may be about events that are elsewhere under the key.
    pub repeats: Vec<Repeat>,
}

/// Spilled events.
#[derive(Debug, Default)]
pub struct HeldPage {
    pub held: Held,
    /// If the page is full, the time of its last entry, and where to go on among those with that time. Such
    /// places sort as the entries do.
    pub last: Option<(Timestamp, Bytes)>,
}

/// What a key had before an addition.
#[derive(Debug, Default)]
pub struct KeyEntries {
    pub(in crate::store) shard: Shard,
    pub(in crate::store) packed: Bytes,
}

impl KeyEntries {
    /// There may be more than this shows, for [`Store::more_subscribers`] and [`Store::more_held`].
    pub fn has_more(&self) -> bool {
        unpack(&self.packed).next().is_some_and(<[u8]>::is_empty)
    }

    pub fn is_one_subscriber(&self) -> bool {
        self.packed.get(4) == Some(&SUBSCRIBER) && unpack(&self.packed).count() == 1
    }

    pub fn has_events(&self) -> bool {
        unpack(&self.packed).any(|entry| untimed(entry).is_some())
    }

    pub fn may_have_subscribers(&self) -> bool {
        self.has_more() || self.subscribers().next().is_some()
    }

    pub fn subscribers(&self) -> impl Iterator<Item = Result<Subscriber, StoreError>> {
        unpack(&self.packed).filter_map(subscriber)
    }
}

fn read_held<'a>(
    entries: impl Iterator<Item = &'a [u8]>,
    symbols: &Symbols,
) -> Result<Held, StoreError> {
    let mut held = Held::default();
    for (time, rest) in entries.filter_map(untimed) {
        match rest.strip_prefix(&REPEAT) {
            Some(repeat) => held.repeats.push(codec::decode(repeat, "a repeat")?),
            None => held.events.push(ValueDecoder(rest).event(time, symbols)?),
        }
    }
    held.events.sort_by(|a, b| a.order().cmp(&b.order()));
    held.events.dedup();
    Ok(held)
}

impl Store {
    pub(in crate::store) fn locate(&self, key: &EventKey) -> (Shard, Bytes) {
        self.locate_subject(codec::encode(b"", key))
    }

    /// The shard and the field for an encoded key, event id or hint.
    pub(in crate::store) fn locate_subject(&self, mut subject: Bytes) -> (Shard, Bytes) {
        let hash = secure_hash(&subject);
        subject.clear();
        subject.extend_from_slice(&hash[..FIELD_SIZE]);
        (u16::from_le_bytes([hash[14], hash[15]]) % self.token().shards, subject)
    }

    /// The events that a key had in its value.
    pub async fn held(&mut self, found: &KeyEntries) -> Result<Held, StoreError> {
        let read = |symbols: &_| read_held(unpack(&found.packed), symbols);
        self.decode_with_symbols(found.shard, read).await
    }

    /// Adds subscribers to distinct keys.
    pub async fn subscribe(
        &mut self,
        keys: &[(&EventKey, impl AsRef<[Subscriber]>)],
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let item = |(key, subscribers): &(&EventKey, _)| {
            let ((shard, field), mut packed) = (self.locate(key), Vec::with_capacity(32));
            for Subscriber { activity_id, place } in AsRef::<[Subscriber]>::as_ref(subscribers) {
                pack(&mut packed, |bytes| write_subscriber(bytes, activity_id, *place));
            }
            (shard, (field, packed))
        };
        self.find(keys.iter().map(item).collect(), |entries| Op::Append { entries, expires: None })
            .await
    }

    /// Holds events under distinct keys. Each key's events are sorted, and it has at least one.
    /// Large data is left out where `is_in_kafka` says that it can be read from there.
    pub async fn hold(
        &mut self,
        keys: &[(&EventKey, &[Occurrence])],
        is_in_kafka: impl Fn(&Occurrence) -> bool,
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let symbols = Vec::from_iter(self.shards().map(|shard| self.symbols.of(shard)));
        let item = |&(key, events): &(_, &[Occurrence])| {
            let ((shard, field), mut packed) = (self.locate(key), Vec::with_capacity(64));
            for event in events {
                let with_data = event.data.large().is_some() && !is_in_kafka(event);
                pack(&mut packed, |bytes| {
                    bytes.extend(timed(event.time));
                    ValueEncoder(bytes).event(event, with_data, &symbols[usize::from(shard)]);
                });
            }
            (shard, (events.last().map_or(Timestamp::MIN, |last| last.time), (field, packed)))
        };
        self.append_timed(keys.iter().map(item).collect(), Queue::Held).await
    }

    /// Holds the news of a repeat beside its event.
    pub async fn hold_repeat(&mut self, repeat: &Repeat) -> Result<KeyEntries, StoreError> {
        let ((shard, field), mut packed) = (self.locate(&repeat.key), Vec::new());
        let start = [&timed(repeat.time)[..], &REPEAT].concat();
        pack(&mut packed, |bytes| bytes.extend(codec::encode(&start, repeat)));
        let items = vec![(shard, (repeat.time, (field, packed)))];
        Ok(self.append_timed(items, Queue::Held).await?.pop().unwrap_or_default())
    }

    /// Adds entries, and queues them to expire.
    pub(in crate::store) async fn append_timed(
        &mut self,
        items: Vec<(Shard, Timed)>,
        queue: Queue,
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let op = |items: Vec<Timed>| {
            let (times, entries): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            let through = times.into_iter().fold(Timestamp::MIN, Ord::max);
            Op::Append { entries, expires: Some((queue, through)) }
        };
        let found = self.find(items, op).await?;
        self.add_symbols().await?;
        Ok(found)
    }

    async fn find<T>(
        &mut self,
        items: Vec<(Shard, T)>,
        op: impl FnMut(Vec<T>) -> Op,
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let shards = Vec::from_iter(items.iter().map(|(shard, _)| *shard));
        let values = self.scatter(items, op).await?.into_iter().map(Option::unwrap_or_default);
        Ok(shards
            .into_iter()
            .zip(values)
            .map(|(shard, packed)| KeyEntries { shard, packed })
            .collect())
    }

    /// Reads keys without adding to them.
    pub async fn look_up(&mut self, keys: &[&EventKey]) -> Result<Vec<KeyEntries>, StoreError> {
        let fields = keys.iter().map(|key| self.locate(key)).collect();
        self.find(fields, |fields| Op::Get { hash: Key::KEYS, fields }).await
    }

    /// Up to `limit` of a key's spilled subscribers, which follow the one given.
    pub async fn more_subscribers(
        &mut self,
        keys: &[(&EventKey, Option<Subscriber>)],
        limit: usize,
    ) -> Result<Vec<Vec<Subscriber>>, StoreError> {
        let range = |(key, after): &(&EventKey, Option<Subscriber>)| {
            let mut from = vec![SUBSCRIBER];
            if let Some(Subscriber { activity_id, place }) = after {
                from.clear();
                write_subscriber(&mut from, activity_id, *place);
                from.push(0);
            }
            (self.locate(key), from)
        };
        let pages = self.scan_spilled(keys.iter().map(range).collect(), limit).await?;
        pages
            .iter()
            .map(|page| page.iter().filter_map(|entry| subscriber(entry)).collect())
            .collect()
    }

    /// The first `limit` spilled events of `key` from a time on, or after the `last` of another page.
    pub async fn more_held(
        &mut self,
        key: &EventKey,
        (time, after): (Timestamp, &[u8]),
        limit: usize,
    ) -> Result<HeldPage, StoreError> {
        // A rebuild may hold the same events with other symbols, and so in another order within a millisecond.
        // A place from before it therefore stands for the start of its millisecond, and sorts there.
        let epoch = self.token().epoch.to_be_bytes();
        let after = after.strip_prefix(&epoch).unwrap_or_default();
        let from = [&timed(time)[..], after, if after.is_empty() { &[] } else { &[0] }].concat();
        let place @ (shard, _) = &self.locate(key);
        let entries = self.scan_spilled(vec![(place.clone(), from)], limit).await?.concat();
        let read = |symbols: &_| read_held(entries.iter().map(Vec::as_slice), symbols);
        let last = entries.get(limit - 1).and_then(|last| untimed(last));
        let last = last.map(|(time, rest)| (time, [&epoch, rest].concat()));
        Ok(HeldPage { held: self.decode_with_symbols(*shard, read).await?, last })
    }

    /// Reads each field's spilled entries from the one given to the last of its kind.
    pub(in crate::store) async fn scan_spilled(
        &mut self,
        ranges: Vec<((Shard, Bytes), Bytes)>,
        limit: usize,
    ) -> Result<Vec<Vec<Bytes>>, StoreError> {
        let op = |((shard, field), from): ((Shard, Bytes), Bytes)| {
            let to = [field.as_slice(), &[from[0] + 1]].concat();
            (shard, Op::Scan { set: Key::SPILL, from: [field, from].concat(), to, limit })
        };
        let mut pages = Vec::with_capacity(ranges.len());
        for reply in self.call(&Vec::from_iter(ranges.into_iter().map(op))).await? {
            let mut members = reply.members()?;
            members
                .iter_mut()
                .for_each(|member| drop(member.drain(..FIELD_SIZE.min(member.len()))));
            pages.push(members);
        }
        Ok(pages)
    }
}
