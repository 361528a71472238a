//! Key shards: who waits on a key, and the recent events for it.
//!
//! Both are entries of one field, and adding an entry returns those already there. Of an event
//! and a registration that race, the second therefore always sees the first.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::codec::{self, decode};
use super::packed::{SUBSCRIBER, pack, timed, unpack, untimed};
use super::{Bytes, Op, Queue, Set, Shard, Store, StoreError, Table};
use crate::domain::{Activity, Data, EventKey, Occurrence, RegistrationId, Slot, Text, Timestamp};

/// One activity's interest in one key. It names the registration, so it cannot be taken for that
/// of a later activity with the same id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscriber {
    pub activity_id: Text,
    pub registration: RegistrationId,
    pub slot: u32,
    /// Further slots with that key. An event must reach them all in one write, or one that both
    /// satisfies and cancels could be decided on halfway.
    pub others: Vec<u32>,
}

impl Subscriber {
    /// The subscriptions of an activity that is whole.
    pub fn all<'a>(activity_id: &Text, activity: &'a Activity) -> Vec<(&'a EventKey, Self)> {
        let head = &activity.head;
        let mut all = Vec::<(_, Self)>::with_capacity(head.slots as usize);
        let mut places = (head.filtered || head.slots > head.total).then(HashMap::default);
        for (slot, Slot { key, .. }) in activity.slots() {
            let place =
                places.as_mut().map_or(all.len(), |places| *places.entry(key).or_insert(all.len()));
            match all.get_mut(place) {
                Some((_, known)) => known.others.push(slot),
                None => {
                    let (activity_id, registration) = (activity_id.clone(), head.registration);
                    all.push((key, Self { activity_id, registration, slot, others: Vec::new() }));
                }
            }
        }
        all
    }

    pub(super) fn write(&self, bytes: &mut Bytes) {
        bytes.push(SUBSCRIBER);
        codec::append(bytes, self);
    }
}

/// The time of the latest of some packed entries, their field, and the entries.
type Timed = (Timestamp, (Bytes, Bytes));

/// What makes two events the same one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Identity<'a> {
    pub key: &'a EventKey,
    pub origin: Option<&'a str>,
    pub id: &'a str,
}

/// Where to go on reading a key's events.
#[derive(Clone, Copy)]
pub enum Cursor<'a> {
    From(Timestamp),
    After(&'a Occurrence),
}

/// What a key had before an addition.
#[derive(Debug, Default)]
pub struct KeyEntries(Bytes);

impl KeyEntries {
    /// There may be more than this shows, for [`Store::more_subscribers`] and [`Store::more_held`].
    pub fn has_more(&self) -> bool {
        unpack(&self.0).next().is_some_and(<[u8]>::is_empty)
    }

    pub fn is_one_subscriber(&self) -> bool {
        self.0.get(4) == Some(&SUBSCRIBER) && unpack(&self.0).count() == 1
    }

    pub fn may_have_subscribers(&self) -> bool {
        self.has_more() || self.subscribers().next().is_some()
    }

    pub fn subscribers(&self) -> impl Iterator<Item = Result<Subscriber, StoreError>> {
        unpack(&self.0).filter_map(subscriber)
    }

    pub fn held(&self) -> impl Iterator<Item = Result<Occurrence, StoreError>> {
        unpack(&self.0).filter_map(held)
    }
}

fn subscriber(entry: &[u8]) -> Option<Result<Subscriber, StoreError>> {
    Some(decode(entry.strip_prefix(&[SUBSCRIBER])?, "a subscription"))
}

fn write_held(bytes: &mut Bytes, event: &Occurrence) {
    bytes.extend(timed(event.time));
    codec::append(bytes, &(&event.source, &event.id, &event.raised_by, &event.data));
}

fn held(entry: &[u8]) -> Option<Result<Occurrence, StoreError>> {
    let (time, rest) = untimed(entry)?;
    let event = |(source, id, raised_by, data)| Occurrence { time, source, id, raised_by, data };
    Some(decode(rest, "a held event").map(event))
}

impl Store {
    /// No field is the beginning of another, which lets spilled entries share one sorted set.
    pub(super) fn locate(&self, key: &EventKey) -> (Shard, Bytes) {
        let field = codec::encode(b"", key);
        (self.shard_of(&field), field)
    }

    /// Adds subscribers to distinct keys.
    pub async fn subscribe(
        &mut self,
        keys: &[(&EventKey, Vec<Subscriber>)],
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let items: Vec<_> = keys
            .iter()
            .map(|(key, subscribers)| {
                let (shard, field) = self.locate(key);
                let mut packed = Vec::with_capacity(48);
                subscribers.iter().for_each(|s| pack(&mut packed, |bytes| s.write(bytes)));
                (shard, (field, packed))
            })
            .collect();
        self.scatter(items, |entries| Op::Append { entries, expires: None }).await.map(found)
    }

    /// Holds events under distinct keys. Each key's events are sorted, and it has at least one.
    pub async fn hold(
        &mut self,
        keys: &[(&EventKey, &[Occurrence])],
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let items: Vec<_> = keys
            .iter()
            .map(|(key, events)| {
                let (shard, field) = self.locate(key);
                let mut packed = Vec::with_capacity(64);
                events.iter().for_each(|event| pack(&mut packed, |bytes| write_held(bytes, event)));
                (shard, (events.last().map_or(Timestamp::MIN, |last| last.time), (field, packed)))
            })
            .collect();
        self.append_timed(items, Queue::Held).await
    }

    /// Records an event under each of some distinct identities. [`KeyEntries::held`] then has those
    /// recorded before, with only their time and source.
    pub async fn claim(
        &mut self,
        claims: &[(Identity<'_>, &Occurrence)],
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let item = |(identity, event): &(Identity, &Occurrence)| {
            // No key's field begins so, as a class is never empty.
            let field = codec::encode(&[0], identity);
            let (time, source) = (event.time, event.source.clone());
            let bare = Occurrence { time, source, id: None, raised_by: None, data: Data::Absent };
            let mut packed = Vec::with_capacity(48);
            pack(&mut packed, |bytes| write_held(bytes, &bare));
            (self.shard_of(&field), (time, (field, packed)))
        };
        self.append_timed(claims.iter().map(item).collect(), Queue::Ids).await
    }

    /// Adds entries, and queues them to expire.
    pub(super) async fn append_timed(
        &mut self,
        items: Vec<(Shard, Timed)>,
        queue: Queue,
    ) -> Result<Vec<KeyEntries>, StoreError> {
        let op = |items: Vec<Timed>| {
            let (times, entries): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            let through = times.into_iter().fold(Timestamp::MIN, Ord::max);
            Op::Append { entries, expires: Some((queue, through)) }
        };
        self.scatter(items, op).await.map(found)
    }

    /// Reads keys without adding to them.
    pub async fn look_up(&mut self, keys: &[&EventKey]) -> Result<Vec<KeyEntries>, StoreError> {
        let fields: Vec<_> = keys.iter().map(|key| self.locate(key)).collect();
        self.get(Table::Keys, fields).await.map(found)
    }

    /// For each key, up to `limit` spilled subscribers that follow the one given.
    pub async fn more_subscribers(
        &mut self,
        keys: &[(&EventKey, Option<Subscriber>)],
        limit: usize,
    ) -> Result<Vec<Vec<Subscriber>>, StoreError> {
        let ranges = keys.iter().map(|(key, after)| {
            let mut from = Vec::new();
            match after {
                Some(last) => {
                    last.write(&mut from);
                    from.push(0);
                }
                None => from.push(SUBSCRIBER),
            }
            (*key, from)
        });
        self.scan(ranges.collect(), limit, subscriber).await
    }

    /// For each key, the first `limit` spilled events from the cursor on.
    pub async fn more_held(
        &mut self,
        keys: &[(&EventKey, Cursor<'_>)],
        limit: usize,
    ) -> Result<Vec<Vec<Occurrence>>, StoreError> {
        let ranges = keys.iter().map(|(key, cursor)| match cursor {
            Cursor::From(since) => (*key, timed(*since).to_vec()),
            Cursor::After(event) => {
                let mut from = Vec::new();
                write_held(&mut from, event);
                from.push(0);
                (*key, from)
            }
        });
        self.scan(ranges.collect(), limit, held).await
    }

    /// Reads each key's spilled entries from the one given to the last of its kind.
    async fn scan<T>(
        &mut self,
        ranges: Vec<(&EventKey, Bytes)>,
        limit: usize,
        read: fn(&[u8]) -> Option<Result<T, StoreError>>,
    ) -> Result<Vec<Vec<T>>, StoreError> {
        let (mut lengths, mut ops) = (Vec::new(), Vec::new());
        for (key, from) in ranges {
            let (shard, field) = self.locate(key);
            let to = [field.as_slice(), &[from[0] + 1]].concat();
            lengths.push(field.len());
            ops.push((
                shard,
                Op::Scan { set: Set::Spill, from: [field, from].concat(), to, limit },
            ));
        }
        let replies = self.call(&ops).await?.into_iter().zip(lengths);
        replies
            .map(|(reply, skip)| {
                let members = reply.values()?.into_iter().flatten();
                members.filter_map(|member| read(member.get(skip..)?)).collect()
            })
            .collect()
    }
}

fn found(values: Vec<Option<Bytes>>) -> Vec<KeyEntries> {
    values.into_iter().map(|value| KeyEntries(value.unwrap_or_default())).collect()
}
