//! A store in this process, for `demo`, `dev` and the simulation. It keeps nothing on disk.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::operations::{INBOX_BYTES, TOKEN};
use super::packed::{Bytes, PACKED_SIZE, SUBSCRIBER, listing, pack, timed, unpack, untimed};
use crate::base::Timestamp;
use crate::store::{
    Backend, Connector, Edit, Guard, Key, Memory, Op, Queue, Raise, RawStatus, Reply, Shard,
    StoreError,
};

const SPILLED: [u8; 4] = [0; 4];

/// Clones share their content.
#[derive(Clone)]
pub struct MemoryStore {
    shards: Arc<Mutex<BTreeMap<Shard, MemoryShard>>>,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
}

impl MemoryStore {
    pub fn new(clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { shards: Arc::default(), clock: Arc::new(clock) }
    }

    /// Runs one operation.
    pub fn run(&self, token: &str, shard: Shard, op: &Op) -> Result<Reply, StoreError> {
        self.shards.lock().entry(shard).or_default().run(token, op)
    }

    pub fn snapshot(&self, shard: Shard) -> MemoryShard {
        self.shards.lock().entry(shard).or_default().clone()
    }

    pub fn restore(&self, shard: Shard, snapshot: MemoryShard) {
        self.shards.lock().insert(shard, snapshot);
    }

    /// How many fields, members and elements all shards have under `key`.
    pub fn len(&self, key: Key) -> usize {
        let len = |shard: &mut MemoryShard| {
            let elements = shard.lists.get(&key).map_or(0, VecDeque::len);
            shard.hash(key).len() + shard.set(key).times.len() + elements
        };
        self.shards.lock().values_mut().map(len).sum()
    }
}

#[async_trait]
impl Connector for MemoryStore {
    async fn connect(&self) -> Result<Box<dyn Backend>, StoreError> {
        Ok(Box::new(self.clone()))
    }

    async fn listen(&self, _: &(dyn Fn(bool) + Sync)) -> StoreError {
        std::future::pending().await
    }

    fn now(&self) -> Timestamp {
        (self.clock)()
    }
}

#[async_trait]
impl Backend for MemoryStore {
    async fn call(&mut self, token: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError> {
        ops.iter().map(|(shard, op)| self.run(token, *shard, op)).collect()
    }

    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    fn is_split(&self) -> bool {
        false
    }

    async fn make_durable(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    async fn memory(&mut self) -> Result<Memory, StoreError> {
        Ok(Memory::default())
    }

    async fn announce(&mut self, _: bool) -> Result<(), StoreError> {
        Ok(())
    }

    fn now(&self) -> Timestamp {
        (self.clock)()
    }
}

#[derive(Clone, Debug, Default)]
struct SortedSet {
    times: BTreeMap<Bytes, Timestamp>,
    order: BTreeSet<(Timestamp, Bytes)>,
}

impl SortedSet {
    fn add(&mut self, time: Timestamp, member: &Bytes) {
        self.remove(member);
        self.times.insert(member.clone(), time);
        self.order.insert((time, member.clone()));
    }

    fn remove(&mut self, member: &Bytes) {
        if let Some((member, time)) = self.times.remove_entry(member) {
            self.order.remove(&(time, member));
        }
    }

    /// In order of their bytes.
    fn from(&self, first: &Bytes) -> impl Iterator<Item = &Bytes> {
        self.times.range::<Bytes, _>(first..).map(|(member, _)| member)
    }
}

/// One shard.
#[derive(Clone, Debug, Default)]
pub struct MemoryShard {
    hashes: BTreeMap<Key, BTreeMap<Bytes, Bytes>>,
    sets: BTreeMap<Key, SortedSet>,
    lists: BTreeMap<Key, VecDeque<Bytes>>,
}

/// Takes items until they make up `budget` bytes.
fn within<'a>(
    items: impl Iterator<Item = &'a Bytes>,
    budget: usize,
) -> impl Iterator<Item = Bytes> {
    let mut spent = 0;
    items.cloned().take_while(move |item| {
        let fits = spent < budget;
        spent += item.len();
        fits
    })
}

fn values(members: impl Iterator<Item = Bytes>) -> Reply {
    Reply::Values(members.map(Some).collect())
}

impl MemoryShard {
    fn hash(&mut self, key: Key) -> &mut BTreeMap<Bytes, Bytes> {
        self.hashes.entry(key).or_default()
    }

    fn set(&mut self, key: Key) -> &mut SortedSet {
        self.sets.entry(key).or_default()
    }

    fn number(&mut self, field: &str) -> Option<i64> {
        str::from_utf8(self.hash(Key::META).get(field.as_bytes())?).ok()?.parse().ok()
    }

    fn set_number(&mut self, field: &str, number: i64) {
        self.hash(Key::META).insert(field.into(), number.to_string().into());
    }

    fn add_inbox_bytes(&mut self, change: i64) -> i64 {
        let bytes = self.number(INBOX_BYTES).unwrap_or(0) + change;
        self.set_number(INBOX_BYTES, bytes);
        bytes
    }

    fn run(&mut self, token: &str, op: &Op) -> Result<Reply, StoreError> {
        let own_token = self.hash(Key::META).get(TOKEN.as_bytes()).map(Vec::as_slice);
        let token_matches = own_token == Some(token.as_bytes());
        Ok(match op {
            Op::SetToken { expect, token } => {
                if own_token == expect.as_ref().map(String::as_bytes) {
                    self.hash(Key::META).insert(TOKEN.into(), token.clone().into());
                }
                self.status(false)
            }
            Op::Status { queues } => self.status(*queues),
            Op::Get { hash, fields } => {
                let hash = self.hash(*hash);
                Reply::Values(fields.iter().map(|field| hash.get(field).cloned()).collect())
            }
            Op::Fields { hash, cursor, count } => {
                let mut rest = self.hash(*hash).range(cursor[1..].to_vec()..);
                let page = Vec::from_iter(rest.by_ref().take(*count));
                let cursor =
                    rest.next().map_or(b"0".to_vec(), |(next, _)| [b"1", &next[..]].concat());
                let page =
                    page.into_iter().flat_map(|(field, value)| [field.clone(), value.clone()]);
                values([cursor].into_iter().chain(page))
            }
            Op::Scan { set, from, to, limit } => {
                values(self.set(*set).from(from).take_while(|one| *one < to).take(*limit).cloned())
            }
            Op::Due { queue, through, limit, budget } => {
                let due = self.set(*queue).order.iter().take_while(|(time, _)| time <= through);
                values(within(due.take(*limit).map(|(_, member)| member), *budget))
            }
            Op::Elements { list, skip, count } => values(
                self.lists.entry(*list).or_default().iter().skip(*skip).take(count.get()).cloned(),
            ),
            _ if !token_matches => return Err(StoreError::TokenChanged),
            Op::Write { guard: Some(guard), .. } if !self.holds(guard) => Reply::Refused,
            Op::Write { edits, .. } => {
                edits.iter().for_each(|edit| self.edit(edit));
                Reply::Done
            }
            Op::Push { raises, element } => self.push(raises, element)?,
            Op::Append { entries, expires } => {
                let (mut olds, mut listed) = (Vec::new(), Vec::new());
                for (field, new) in entries {
                    let old = olds.push_mut(self.append(field, new)).as_deref().unwrap_or_default();
                    let follows_subscriber = old.get(4) == Some(&SUBSCRIBER)
                        && unpack(old).count() + unpack(new).count() == 2
                        && old.len() + new.len() <= PACKED_SIZE;
                    listed.extend((!follows_subscriber).then_some(field));
                }
                if let Some((queue, time)) = expires {
                    self.enqueue_fields(*queue, *time, &listed);
                }
                Reply::Values(olds)
            }
            Op::Remove { entries, through } => {
                let (mut listed, mut latest) = (Vec::new(), Timestamp::MIN);
                for (field, gone) in entries {
                    if let Some(time) = self.remove(field, gone, *through) {
                        listed.push(field);
                        latest = latest.max(time);
                    }
                }
                self.enqueue_fields(Queue::Held, latest, &listed);
                Reply::Done
            }
            Op::Expire { fields, through, queue, members } => {
                fields.iter().for_each(|field| self.expire(field, *through));
                members.iter().for_each(|member| self.set(queue.key()).remove(member));
                Reply::Done
            }
        })
    }

    fn status(&mut self, queues: bool) -> Reply {
        let mut first = |queue: Queue| self.set(queue.key()).order.first().map(|(time, _)| *time);
        let due = Queue::ALL.map(|queue| first(queue).filter(|_| queues));
        let meta = self.hash(Key::META).clone().into_iter().collect();
        let inbox = self.lists.get(&Key::INBOX).map_or(0, VecDeque::len) as u64;
        Reply::Status(Box::new(RawStatus { meta, inbox, due }))
    }

    fn holds(&mut self, Guard { hash, field, start }: &Guard) -> bool {
        match self.hash(*hash).get(field) {
            Some(value) => !start.is_empty() && value.starts_with(start),
            None => start.is_empty(),
        }
    }

    fn edit(&mut self, edit: &Edit) {
        match edit {
            Edit::Set(key, pairs) => self.hash(*key).extend(pairs.iter().cloned()),
            Edit::Delete(key, all) => all.iter().for_each(|one| drop(self.hash(*key).remove(one))),
            Edit::Add(key, all) => {
                all.iter().for_each(|(time, one)| self.set(*key).add(*time, one))
            }
            Edit::Remove(key, all) => all.iter().for_each(|one| self.set(*key).remove(one)),
            Edit::Consume(0, _) => {}
            Edit::Consume(count, bytes) => {
                let inbox = self.lists.entry(Key::INBOX).or_default();
                inbox.drain(..inbox.len().min(*count));
                self.add_inbox_bytes(-(*bytes as i64));
            }
            Edit::Unlink(key) => {
                self.hashes.remove(key);
                self.sets.remove(key);
                self.lists.remove(key);
            }
        }
    }

    fn push(&mut self, raises: &[Raise], element: &Bytes) -> Result<Reply, StoreError> {
        if raises.iter().any(|raise| self.number(&raise.field).is_some_and(|n| n < raise.least)) {
            return Err(StoreError::Behind);
        }
        for Raise { field, to, .. } in raises {
            let number = self.number(field).map_or(*to, |saved| saved.max(*to));
            self.set_number(field, number);
        }
        if !element.is_empty() {
            self.lists.entry(Key::INBOX).or_default().push_back(element.clone());
        }
        Ok(Reply::Number(self.add_inbox_bytes(element.len() as i64) as u64))
    }

    fn expire(&mut self, field: &Bytes, through: Timestamp) {
        let range = timed(Timestamp(0))..timed(Timestamp(through.0 + 1));
        let [from, to] = [range.start, range.end].map(|bound| [field, &bound[..]].concat());
        let spill = self.set(Key::SPILL);
        let old = Vec::from_iter(spill.from(&from).take_while(|one| **one < to).cloned());
        old.iter().for_each(|member| spill.remove(member));
        self.prune(field, |entry| entry.first_chunk().is_some_and(|time| range.contains(time)));
    }

    fn append(&mut self, field: &Bytes, new: &Bytes) -> Option<Bytes> {
        let old = self.hash(Key::KEYS).get(field).cloned();
        let value = self.hash(Key::KEYS).entry(field.clone()).or_default();
        if value.len() + new.len() <= PACKED_SIZE {
            value.extend(new);
        } else {
            if !value.starts_with(&SPILLED) {
                value.splice(..0, SPILLED);
            }
            for entry in unpack(new) {
                self.set(Key::SPILL).add(Timestamp(0), &[field, entry].concat());
            }
        }
        old
    }

    fn enqueue_fields(&mut self, queue: Queue, time: Timestamp, fields: &[&Bytes]) {
        if !fields.is_empty() {
            self.set(queue.key()).add(time, &listing(time, fields));
        }
    }

    /// Returns the time of an entry that must now be listed.
    fn remove(&mut self, field: &Bytes, gone: &[u8], through: Timestamp) -> Option<Timestamp> {
        let first = |state: &Self| {
            unpack(state.hashes.get(&Key::KEYS)?.get(field)?)
                .find(|entry| !entry.is_empty())
                .map(<[u8]>::to_vec)
        };
        let before = first(self);
        for entry in unpack(gone) {
            self.set(Key::SPILL).remove(&[field, entry].concat());
        }
        self.prune(field, |entry| unpack(gone).any(|other| other == entry));
        let after = first(self).filter(|_| before.is_some_and(|entry| entry[0] == SUBSCRIBER))?;
        let (time, _) = untimed(&after)?;
        if time <= through {
            let mut first = true;
            self.prune(field, |_| std::mem::take(&mut first));
        }
        (time > through).then_some(time)
    }

    /// Drops a field's packed entries that are `gone`, and its flag if nothing is spilled.
    fn prune(&mut self, field: &Bytes, mut gone: impl FnMut(&[u8]) -> bool) {
        let spilled = self.set(Key::SPILL).from(field).next().is_some_and(|m| m.starts_with(field));
        let mut kept = Vec::new();
        for entry in unpack(&self.hash(Key::KEYS).remove(field).unwrap_or_default()) {
            if if entry.is_empty() { spilled } else { !gone(entry) } {
                pack(&mut kept, |bytes| bytes.extend(entry));
            }
        }
        if !kept.is_empty() {
            self.hash(Key::KEYS).insert(field.clone(), kept);
        }
    }
}
