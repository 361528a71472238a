//! A store in this process, for `demo`, `dev` and the simulation. It keeps nothing on disk.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::backend::SWAPS;
use super::packed::{PACKED_SIZE, SUBSCRIBER, listing, pack, timed, unpack, untimed};
use super::shared::data_field;
use super::{
    Backend, Bytes, Connector, Memory, Op, Queue, Reply, Set, Shard, ShardStatus, Share,
    StoreError, Swap, Table, Write,
};
use crate::domain::{Digest, Timestamp};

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

    /// How many fields, entries, members and elements it holds, apart from documents.
    pub fn items(&self) -> usize {
        let items = |s: &MemoryShard| {
            let queued: usize = s.queues.iter().map(|queue| queue.times.len()).sum();
            s.activities.keys().filter(|field| !field.starts_with(b"s")).count()
                + s.keys.len()
                + s.spill.len()
                + s.index.len()
                + s.outbox.len()
                + queued
        };
        self.shards.lock().values().map(items).sum()
    }
}

#[async_trait]
impl Connector for MemoryStore {
    async fn connect(&self) -> Result<Box<dyn Backend>, StoreError> {
        Ok(Box::new(self.clone()))
    }

    async fn listen(&self, _: &(dyn for<'a> Fn(&'a [Shard]) + Sync)) -> StoreError {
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

    async fn make_durable(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    async fn memory(&mut self) -> Result<Memory, StoreError> {
        Ok(Memory::default())
    }

    async fn announce(&mut self, _: &[Shard]) -> Result<(), StoreError> {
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
}

/// One shard.
#[derive(Clone, Debug, Default)]
pub struct MemoryShard {
    meta: ShardStatus,
    swaps: Option<u64>,
    activities: BTreeMap<Bytes, Bytes>,
    shares: BTreeMap<Digest, i64>,
    keys: BTreeMap<Bytes, Bytes>,
    spill: BTreeSet<Bytes>,
    index: BTreeSet<Bytes>,
    queues: [SortedSet; 5],
    outbox: VecDeque<Bytes>,
    hours: BTreeMap<i64, i64>,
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

impl MemoryShard {
    fn run(&mut self, token: &str, op: &Op) -> Result<Reply, StoreError> {
        let token_matches = self.meta.token.as_deref() == Some(token);
        Ok(match op {
            Op::SetToken { expect, token } => {
                if self.meta.token == *expect {
                    self.meta.token = Some(token.clone());
                }
                self.status(false)
            }
            Op::Clear { expect } => {
                if self.meta.token.as_ref() == Some(expect) {
                    *self = Self::default();
                }
                Reply::Done
            }
            Op::Status { checkpoints, queues } => {
                for checkpoint in checkpoints.iter().filter(|_| token_matches) {
                    let saved = &mut self.meta.checkpoints[checkpoint.marker];
                    let before = saved.get(&checkpoint.partition).copied();
                    if !checkpoint.force && before < checkpoint.seen {
                        break;
                    } else if checkpoint.force || before < Some(checkpoint.next) {
                        saved.insert(checkpoint.partition.clone(), checkpoint.next);
                    }
                }
                self.status(*queues)
            }
            Op::Get { table, fields } => {
                let table = if *table == Table::Keys { &self.keys } else { &self.activities };
                let get = |field: &Bytes| match &field[..] {
                    SWAPS => self.swaps.map(|swaps| swaps.to_string().into()),
                    _ => table.get(field).cloned(),
                };
                Reply::Values(fields.iter().map(get).collect())
            }
            Op::Scan { set, from, to, limit } => {
                let set = if *set == Set::Spill { &self.spill } else { &self.index };
                let members = set.range::<Bytes, _>(from..to).take(*limit);
                Reply::Values(members.cloned().map(Some).collect())
            }
            Op::Hours => {
                Reply::Values(self.hours.keys().map(|hour| Some(hour.to_string().into())).collect())
            }
            _ if !token_matches => return Err(StoreError::TokenChanged),
            Op::Swap(swap) => self.swap(swap)?,
            // It has never had another format.
            Op::Drain { cursor, .. } => Reply::Values(vec![Some(cursor.clone())]),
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
            Op::Remove { entries, through, members } => {
                let (mut listed, mut latest) = (Vec::new(), Timestamp::MIN);
                for (field, gone) in entries {
                    if let Some(time) = self.remove(field, gone, *through) {
                        listed.push(field);
                        latest = latest.max(time);
                    }
                }
                members.iter().for_each(|member| self.queues[Queue::Held as usize].remove(member));
                self.enqueue_fields(Queue::Held, latest, &listed);
                Reply::Done
            }
            Op::Enqueue { queue, time, member } => {
                self.queues[*queue as usize].add(*time, member);
                Reply::Done
            }
            Op::Expire { fields, through, queue, members } => {
                let range = timed(Timestamp(0))..timed(Timestamp(through.0 + 1));
                for field in fields {
                    let spilled =
                        [field, &range.start[..]].concat()..[field, &range.end[..]].concat();
                    self.spill.extract_if(spilled, |_| true).for_each(drop);
                    self.prune(field, |entry| {
                        entry.first_chunk().is_some_and(|t| range.contains(t))
                    });
                }
                members.iter().for_each(|member| self.queues[*queue as usize].remove(member));
                Reply::Done
            }
            Op::Due { queue, through, limit, budget } => {
                let due =
                    self.queues[*queue as usize].order.iter().take_while(|(t, _)| t <= through);
                Reply::Values(within(due.take(*limit).map(|(_, m)| m), *budget).map(Some).collect())
            }
            Op::Outbox { after, budget } => {
                let before = self.meta.trimmed.count.max(*after);
                let rest = self.outbox.iter().skip((before - self.meta.trimmed.count) as usize);
                Reply::Outbox { before, elements: within(rest, *budget).collect() }
            }
            Op::Trim { to, history } => {
                if to.count > self.meta.trimmed.count {
                    let count = (to.count - self.meta.trimmed.count) as usize;
                    self.outbox.drain(..count.min(self.outbox.len()));
                    self.meta.trimmed = *to;
                    for (time, member) in history {
                        self.queues[Queue::History as usize].add(*time, member);
                    }
                }
                Reply::Done
            }
        })
    }

    fn status(&self, queues: bool) -> Reply {
        let mut due =
            self.queues.each_ref().map(|queue| queue.order.first().map(|(time, _)| *time));
        if !queues {
            due[..Queue::SWEPT.len()].fill(None);
        }
        let outbox = if queues { self.outbox.len() as u64 } else { 0 };
        Reply::Status(Box::new(ShardStatus { outbox, due, ..self.meta.clone() }))
    }

    fn swap(&mut self, swap: &Swap) -> Result<Reply, StoreError> {
        let saved = &self.meta.checkpoints;
        let queued = self.queues[Queue::Commands as usize].order.first();
        if swap.guards.iter().any(|(marker, p, offset)| saved[*marker].get(p) > Some(offset))
            || swap.queued_at.is_some_and(|time| queued.is_none_or(|(first, _)| *first > time))
        {
            return Err(StoreError::Overtaken);
        }
        let is_stale = |write: &Write| {
            let version =
                self.activities.get(&write.field).map_or(Some(&Write::ABSENT), |v| v.first_chunk());
            write.expect != Write::ANY && version != Some(&write.expect)
        };
        let unchecked = swap.as_of == Some(self.swaps.unwrap_or(0));
        let stale: Vec<_> =
            (0..swap.writes.len()).filter(|&i| !unchecked && is_stale(&swap.writes[i])).collect();
        let stands = swap.stands(&stale);
        for (place, write) in swap.writes.iter().enumerate() {
            if stale.binary_search(&place).is_ok() || (place >= swap.independent && !stands) {
                continue;
            }
            if write.value.is_empty() {
                self.activities.remove(&write.field);
            } else {
                self.activities.insert(write.field.clone(), write.value.clone());
            }
        }
        let swaps = *self.swaps.insert(self.swaps.unwrap_or(0) + u64::from(!swap.uncounted));
        if stands {
            self.take_effect(swap);
        }
        Ok(Reply::Swapped { swaps, stale })
    }

    fn take_effect(&mut self, swap: &Swap) {
        let queue = &mut self.queues[swap.queue as usize];
        swap.enqueue.iter().for_each(|(time, member)| queue.add(*time, member));
        swap.dequeue.iter().for_each(|member| queue.remove(member));
        swap.shares.iter().for_each(|share| self.share(share));
        self.index.extend(swap.list.iter().cloned());
        for member in &swap.unlist {
            self.index.remove(member);
        }
        self.outbox.extend(swap.outbox.iter().cloned());
        for (hour, change) in &swap.waiting {
            self.meta.waiting += change;
            *self.hours.entry(*hour).or_default() += change;
        }
        self.hours.retain(|_, count| *count != 0);
    }

    fn share(&mut self, Share { digest, change, data }: &Share) {
        let before = self.shares.remove(digest).unwrap_or(0);
        if before + change <= 0 {
            self.activities.remove(&data_field(digest));
        } else {
            self.shares.insert(*digest, before + change);
            self.activities.entry(data_field(digest)).or_insert_with(|| data.clone());
        }
    }

    fn append(&mut self, field: &Bytes, new: &Bytes) -> Option<Bytes> {
        let old = self.keys.get(field).cloned();
        let value = self.keys.entry(field.clone()).or_default();
        if value.len() + new.len() <= PACKED_SIZE {
            value.extend(new);
        } else {
            self.spill.extend(unpack(new).map(|entry| [field, entry].concat()));
            if !value.starts_with(&SPILLED) {
                value.splice(..0, SPILLED);
            }
        }
        old
    }

    fn enqueue_fields(&mut self, queue: Queue, time: Timestamp, fields: &[&Bytes]) {
        if !fields.is_empty() {
            self.queues[queue as usize].add(time, &listing(time, fields));
        }
    }

    /// Returns the time of an entry that must now be listed.
    fn remove(&mut self, field: &Bytes, gone: &[u8], through: Timestamp) -> Option<Timestamp> {
        let first = |state: &Self| {
            unpack(state.keys.get(field)?).find(|entry| !entry.is_empty()).map(<[u8]>::to_vec)
        };
        let before = first(self);
        for entry in unpack(gone) {
            self.spill.remove(&[field, entry].concat());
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
        let spilled =
            self.spill.range::<Bytes, _>(field..).next().is_some_and(|m| m.starts_with(field));
        let mut kept = Vec::new();
        for entry in unpack(&self.keys.remove(field).unwrap_or_default()) {
            if if entry.is_empty() { spilled } else { !gone(entry) } {
                pack(&mut kept, |bytes| bytes.extend(entry));
            }
        }
        if !kept.is_empty() {
            self.keys.insert(field.clone(), kept);
        }
    }
}
