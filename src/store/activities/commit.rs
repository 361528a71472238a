//! One commit of a shard: what it changes in the state, as the log has it and as Redis is given it.
//!
//! The log in Kafka is written first, and Redis is a copy of it. So one function writes a commit to
//! Redis, whether its owner has just made it or has read it from the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::draft::large_data;
use super::fields::{SYMBOLS, count_field, data_field};
use crate::base::{Digest, LargeData, Offsets, Timestamp};
use crate::rules::Rules;
use crate::store::encoding::{Name, Symbols, ValueDecoder, ValueEncoder, codec};
use crate::store::index::filing::Refiling;
use crate::store::keys::leftovers::queue_leftovers;
use crate::store::status::{APPLIED, INTENT, OWNER, POSITION, PUSHED, WATERMARK, partition_field};
use crate::store::{
    Bytes, Draft, Edit, Guard, Key, LogPosition, Op, Queue, Reply, Shard, ShardStatus, Store,
    StoreError, Totals, activity_of_field,
};

/// About what Kafka takes for a commit that changes nothing.
const COMMIT_BYTES: usize = 256;

/// What the log has of a commit, or of several in a row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub totals: Totals,
    /// Those that have moved.
    pub applied: Offsets,
    /// In order. An empty value deletes its field.
    pub fields: Vec<(Bytes, Bytes)>,
    /// Subscriptions to remove, packed.
    pub removals: Bytes,
}

impl Changes {
    pub fn encode(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(self.size() + 256);
        let mut encoder = ValueEncoder(&mut bytes);
        encoder.put(&(self.totals, &self.applied));
        encoder.bytes(&self.removals);
        self.fields
            .iter()
            .flat_map(|(field, value)| [field, value])
            .for_each(|one| encoder.bytes(one));
        bytes
    }

    /// Adds the commit that follows these.
    pub fn add(&mut self, encoded: &[u8]) -> Result<(), StoreError> {
        let mut decoder = ValueDecoder(encoded);
        let (totals, applied, removals): (_, Offsets, &[u8]) = decoder.take()?;
        self.totals = totals;
        self.applied.extend(applied);
        self.removals.extend(removals);
        while !decoder.0.is_empty() {
            let (field, value): (&[u8], &[u8]) = decoder.take()?;
            self.fields.push((field.into(), value.into()));
        }
        Ok(())
    }

    pub fn size(&self) -> usize {
        let fields = self.fields.iter().map(|(field, value)| 3 + field.len() + value.len());
        self.removals.len() + fields.sum::<usize>()
    }
}

/// A commit that is being made.
pub struct Commit {
    pub changes: Changes,
    /// What Redis is given besides.
    pub(in crate::store) refiling: Refiling,
    pub watermarks: Offsets,
    /// How many elements of the inbox it has used up, and their bytes.
    pub consumed: (usize, usize),
    /// This many of the first fields are what Redis has already.
    copied: usize,
    pub(in crate::store) symbols: Symbols,
    /// For each piece of large data: how many named it before, how many do now, and the data.
    shares: BTreeMap<Digest, (i64, i64, Option<Arc<LargeData>>)>,
}

impl Commit {
    /// For a shard with these totals and symbols.
    pub fn new(totals: Totals, symbols: Vec<Name>) -> Self {
        let (refiling, watermarks, consumed, shares) = Default::default();
        let (changes, symbols) =
            (Changes { totals, ..Changes::default() }, Symbols::growing(symbols));
        Self { changes, refiling, watermarks, consumed, copied: 0, symbols, shares }
    }

    /// If the draft has large data, call [`Store::count_shares`] first.
    pub fn save(&mut self, activity_id: &str, draft: &mut Draft, rules: &Rules) {
        let saved = draft.save(activity_id, rules, &self.symbols);
        self.changes.fields.extend(saved.fields);
        self.changes.totals.live += saved.growth;
        self.refiling.add(activity_id, &saved.filing, &draft.filing);
        let before = std::mem::replace(&mut draft.shares, large_data(&mut draft.timeline));
        for (all, change) in [(&before, -1), (&draft.shares, 1)] {
            for data in all {
                let (_, count, known) = self.shares.entry(data.digest).or_default();
                *count += change;
                if known.is_none() || data.json.is_some() {
                    *known = Some(data.clone());
                }
            }
        }
    }

    /// Adds fields of a snapshot. Redis has them from before this commit, so they go first.
    pub fn copy(&mut self, fields: Vec<(Bytes, Bytes)>) {
        let own = std::mem::replace(&mut self.changes.fields, fields);
        self.copied = self.changes.fields.len();
        self.changes.fields.extend(own);
    }

    pub(in crate::store) fn set(&mut self, field: &[u8], value: &impl serde::Serialize) {
        self.changes.fields.push((field.into(), codec::encode(b"", value)));
    }

    /// Call it last. Returns the shard's symbols.
    pub fn finish(&mut self) -> Vec<Name> {
        let Changes { fields, totals, .. } = &mut self.changes;
        for (digest, (before, count, data)) in &mut self.shares {
            let Some(data) = data.take().filter(|_| before != count) else { continue };
            let count_value = if *count > 0 { codec::encode(b"", count) } else { Bytes::new() };
            fields.push((count_field(digest), count_value));
            if *before == 0 {
                let json = data.json.as_deref().expect("new data comes with its text");
                fields.push((data_field(digest), json.into()));
                totals.live += data.size as i64;
            } else if *count <= 0 {
                fields.push((data_field(digest), Bytes::new()));
                totals.live -= data.size as i64;
            }
            *before = *count;
        }
        totals.waiting += std::mem::take(&mut self.refiling.waiting);
        let symbols = std::mem::take(&mut self.symbols);
        let known = symbols.names().to_vec();
        let grown = symbols.grown();
        grown.iter().for_each(|names| self.set(SYMBOLS, names));
        let own = self.changes.fields[self.copied..]
            .iter()
            .map(|(field, value)| field.len() + value.len());
        self.changes.totals.logged +=
            (COMMIT_BYTES + self.changes.removals.len() + own.sum::<usize>()) as i64;
        grown.unwrap_or(known)
    }

    /// The commit that follows this one in a log which has no copy in Redis yet.
    pub fn next(self, symbols: Vec<Name>) -> Self {
        Self { shares: self.shares, ..Self::new(self.changes.totals, symbols) }
    }
}

fn meta(field: impl Into<String>, value: impl ToString) -> (Bytes, Bytes) {
    (field.into().into(), value.to_string().into())
}

/// The space ends the number, since a guard compares only how a value begins.
fn owner_guard(owner: u64) -> Option<Guard> {
    let start = if owner == 0 { Bytes::new() } else { format!("{owner} ").into() };
    Some(Guard { hash: Key::META, field: OWNER.into(), start })
}

impl Store {
    pub fn begin_commit(&self, shard: Shard, totals: Totals) -> Commit {
        Commit::new(totals, self.state_symbols.of(shard).names().to_vec())
    }

    /// Makes a commit the first of a snapshot, which must make sense without those before it.
    pub fn begin_snapshot(&self, commit: &mut Commit, applied: &Offsets) {
        commit.changes.applied.clone_from(applied);
        commit.set(SYMBOLS, &commit.symbols.names().to_vec());
        (commit.changes.totals.logged, commit.changes.totals.snapshot_at) = (0, self.now().0);
    }

    /// Tells `commit` how often the shard names the large data of these drafts.
    pub async fn count_shares<'d>(
        &mut self,
        shard: Shard,
        commit: &mut Commit,
        drafts: impl Iterator<Item = &'d mut Draft>,
    ) -> Result<(), StoreError> {
        for draft in drafts {
            let all =
                large_data(&mut draft.timeline).into_iter().chain(draft.shares.iter().cloned());
            commit.shares.extend(all.map(|data| (data.digest, Default::default())));
        }
        let fields = commit.shares.keys().map(|digest| (shard, count_field(digest)));
        let counts = self.read_state::<i64>(Vec::from_iter(fields)).await?;
        commit.shares.values_mut().zip(counts).for_each(|(own, count)| *own = (count, count, None));
        Ok(())
    }

    /// Makes edits as the owner of each shard, which has the number given.
    pub(in crate::store) async fn edit_as_owner(
        &mut self,
        edits: impl IntoIterator<Item = (Shard, u64, Vec<Edit>)>,
    ) -> Result<(), StoreError> {
        let op = |(shard, owner, edits)| (shard, Op::Write { guard: owner_guard(owner), edits });
        match self.call(&Vec::from_iter(edits.into_iter().map(op))).await?.contains(&Reply::Refused)
        {
            true => Err(StoreError::Overtaken),
            false => Ok(()),
        }
    }

    /// Stops the writes of earlier owners. Returns the new owner's number, which is above `least`.
    pub async fn take_shards(&mut self, shards: &[Shard], least: u64) -> Result<u64, StoreError> {
        let statuses = self.shard_statuses(shards.iter().copied(), false).await?;
        let known = statuses.iter().flat_map(|status| [status.owner, status.position.owner]);
        let owner = (known.fold(least, Ord::max) + 1).max(self.now().0 as u64);
        let take = |(&shard, status): (&Shard, &ShardStatus)| {
            (
                shard,
                status.owner,
                vec![Edit::Set(Key::META, vec![meta(OWNER, format!("{owner} "))])],
            )
        };
        self.edit_as_owner(shards.iter().zip(&statuses).map(take)).await.map(|()| owner)
    }

    /// Says that the commits with these numbers are about to go to the log.
    pub async fn intend(
        &mut self,
        owner: u64,
        numbers: impl Iterator<Item = (Shard, u64)>,
    ) -> Result<(), StoreError> {
        let edit = |(shard, number)| {
            (
                shard,
                owner,
                vec![Edit::Set(
                    Key::META,
                    vec![(INTENT.into(), codec::encode(b"", &(owner, number)))],
                )],
            )
        };
        self.edit_as_owner(numbers.map(edit)).await
    }

    /// Writes finished commits that the log has, each with the shard's position after it.
    pub async fn write_commits(
        &mut self,
        owner: u64,
        mut commits: Vec<(Shard, LogPosition, Commit)>,
    ) -> Result<(), StoreError> {
        let (mut all, mut symbols) = (Vec::new(), Vec::new());
        self.refile_blocks(commits.iter_mut().map(|(s, _, one)| (*s, &mut one.refiling))).await?;
        for (shard, position, Commit { changes, refiling, watermarks, consumed, copied, .. }) in
            commits
        {
            let Refiling { mut list, mut unlist, enqueue, dequeue, ended, .. } = refiling;
            let mut numbers = vec![(POSITION.into(), codec::encode(b"", &position))];
            for (word, offsets) in [(APPLIED, &changes.applied), (WATERMARK, &watermarks)] {
                numbers
                    .extend(offsets.iter().map(|(p, next)| meta(partition_field(word, p), next)));
            }
            let (deleted, set): (Vec<_>, Vec<_>) =
                changes.fields.into_iter().skip(copied).partition(|(_, value)| value.is_empty());
            if let Some((_, names)) = set.iter().rfind(|(field, _)| field == SYMBOLS) {
                symbols.push((shard, codec::decode(names, "symbols")?));
            }
            // Neighbours in a sorted set share most of their path through it.
            list.sort_unstable();
            unlist.sort_unstable();
            let mut edits = vec![
                Edit::Set(Key::STATE, set),
                Edit::Delete(Key::STATE, deleted.into_iter().map(|(field, _)| field).collect()),
                Edit::Remove(Key::INDEX, unlist),
                Edit::Add(Key::INDEX, list.into_iter().map(|one| (Timestamp(0), one)).collect()),
                Edit::Set(Key::META, numbers),
                Edit::Consume(consumed.0, consumed.1),
            ];
            edits.extend(dequeue.into_iter().map(|(queue, all)| Edit::Remove(queue.key(), all)));
            edits.extend(enqueue.into_iter().map(|(queue, all)| Edit::Add(queue.key(), all)));
            queue_leftovers(ended, &changes.removals, &mut edits)?;
            all.push((shard, owner, edits));
        }
        self.edit_as_owner(all).await?;
        symbols.into_iter().for_each(|(shard, names)| self.state_symbols.set(shard, names));
        Ok(())
    }

    /// The commit that gives Redis these changes from the log.
    pub async fn commit_of(
        &mut self,
        shard: Shard,
        mut changes: Changes,
    ) -> Result<Commit, StoreError> {
        changes.fields = BTreeMap::from_iter(changes.fields).into_iter().collect();
        let timelines =
            changes.fields.iter().filter_map(|(f, new)| Some((activity_of_field(f)?, f, new)));
        let timelines = Vec::from_iter(timelines);
        let olds =
            self.get(Key::STATE, timelines.iter().map(|&(_, f, _)| (shard, f.clone()))).await?;
        // Symbols are only ever added. A later owner may have added some, and used them in those values.
        let stored = self.read_state::<Vec<Name>>([(shard, SYMBOLS.to_vec())]).await?.concat();
        let new = changes.fields.iter().find(|(field, _)| field == SYMBOLS);
        let new = new.map(|(_, names)| codec::decode(names, "symbols")).transpose()?;
        let symbols =
            &Symbols::new(std::cmp::max_by_key(stored, new.unwrap_or_default(), Vec::len));
        let mut refiling = Refiling::default();
        for ((id, _, new), old) in timelines.into_iter().zip(olds) {
            let [before, after] = [old.unwrap_or_default(), new.clone()]
                .map(|mut one| Draft::decode(&mut one, symbols));
            let (before, after) =
                self.unless_emptied(shard, before.and_then(|one| Ok((one, after?)))).await?;
            refiling.add(&id, &before.filing, &after.filing);
        }
        changes.fields.iter().try_for_each(|(f, value)| refiling.add_label_cancel(f, value))?;
        Ok(Commit { changes, refiling, ..Commit::new(Totals::default(), Vec::new()) })
    }

    /// Empties a shard's copy of its log.
    pub async fn clear_state(&mut self, shard: Shard, owner: u64) -> Result<(), StoreError> {
        let status = self.shard_statuses([shard], false).await?.pop().ok_or(Reply::UNEXPECTED)?;
        let applied = status.applied.keys().map(|partition| partition_field(APPLIED, partition));
        let fields = applied.chain([POSITION, INTENT].map(String::from)).map(String::into_bytes);
        let queues = [Queue::Timers, Queue::Prompt, Queue::Lookups, Queue::Cancels, Queue::History];
        let keys = [Key::STATE, Key::INDEX].into_iter().chain(queues.map(Queue::key));
        let edits = keys.map(Edit::Unlink).chain([Edit::Delete(Key::META, fields.collect())]);
        self.edit_as_owner([(shard, owner, edits.collect())]).await
    }

    /// Empties the inboxes, so that the readers go on from what each shard has applied.
    pub async fn rewind_inboxes(&mut self, owner: u64) -> Result<(), StoreError> {
        let statuses = self.read_status().await?.shards;
        let rewind = |(shard, status): (Shard, ShardStatus)| {
            let field = |word, partition| partition_field(word, partition).into_bytes();
            let pushed = status.pushed.keys().map(|partition| field(PUSHED, partition));
            let old = pushed.chain(status.watermarks.keys().map(|p| field(WATERMARK, p))).collect();
            let new = status.applied.iter().map(|(p, next)| meta(partition_field(PUSHED, p), next));
            let consume = Edit::Consume(status.inbox as usize, status.inbox_bytes as usize);
            (
                shard,
                owner,
                vec![Edit::Delete(Key::META, old), Edit::Set(Key::META, new.collect()), consume],
            )
        };
        self.edit_as_owner(self.shards().zip(statuses).map(rewind)).await
    }
}
