//! Finding activities: by id, and in order of id.

use super::codec::{self, Stored};
use super::labels::{first_id, merge};
use super::parts::READ_ATTEMPTS;
use super::{Bytes, Listed, Op, Set, Store, StoreError, Table, blocks};
use crate::domain::{Entry, Part, Text};

impl Store {
    /// The next ids with `prefix` that follow `after`, in order, and whether there may be more.
    /// It reads at most `each` from every half of every shard.
    pub async fn list(
        &mut self,
        halves: &[Listed],
        prefix: &str,
        after: Option<&str>,
        each: usize,
    ) -> Result<(Vec<Text>, bool), StoreError> {
        let first = first_id(prefix, after);
        let scan = |half: &Listed| {
            let from = [&[*half as u8], &first[..]].concat();
            // UTF-8 has no such byte.
            let to = [half.member(prefix), vec![0xff]].concat().max(from.clone());
            Op::Scan { set: Set::Index, from, to, limit: each }
        };
        let ops: Vec<_> = self
            .shards()
            .flat_map(|shard| halves.iter().map(move |half| (shard, scan(half))))
            .collect();
        let (mut ids, mut ends) = (Vec::new(), Vec::new());
        for reply in self.call(&ops).await? {
            let id = |member: Bytes| {
                Text::from_utf8(&member[1..]).or(Err(StoreError::Corrupt("an index")))
            };
            let page: Vec<_> = reply.members()?.into_iter().map(id).collect::<Result<_, _>>()?;
            ends.extend(page.get(each - 1).cloned());
            ids.extend(page);
        }
        // Blocks come second, so that an id which is being packed is not missed.
        let (limit, packed) = (each / 8 + 1, halves.contains(&Listed::Completed));
        let shards = self.shards().filter(|_| packed);
        let ops: Vec<_> = shards.map(|shard| (shard, blocks::scan(&first, limit))).collect();
        for reply in self.call(&ops).await? {
            let (found, mut page) = (reply.members()?, Vec::new());
            for block in &found {
                page.extend(blocks::decode(block)?);
            }
            page.retain(|id| id.as_bytes() >= &first[..]);
            let is_full = found.len() == limit || page.len() > each;
            page.truncate(each);
            ends.extend(page.last().filter(|last| is_full && last.starts_with(prefix)).cloned());
            ids.extend(page.into_iter().filter(|id| id.starts_with(prefix)));
        }
        Ok(merge(ids, ends.into_iter().min()))
    }

    async fn stored(&mut self, ids: &[impl AsRef<str>]) -> Result<Vec<Stored>, StoreError> {
        let field = |id: &str| (self.shard_of_activity(id), codec::entry_field(id));
        let fields: Vec<_> = ids.iter().map(|id| field(id.as_ref())).collect();
        let shards: Vec<_> = fields.iter().map(|(shard, _)| *shard).collect();
        let mut all = Vec::with_capacity(ids.len());
        for (shard, value) in shards.into_iter().zip(self.get(Table::Activities, fields).await?) {
            let (_, body) = codec::split_version(value.as_deref())?;
            all.push(
                self.decode_with_symbols(shard, |symbols| Stored::decode(body, symbols)).await?,
            );
        }
        Ok(all)
    }

    /// What each id stands for. A large activity has only its head.
    pub async fn heads(&mut self, ids: &[impl AsRef<str>]) -> Result<Vec<Entry>, StoreError> {
        Ok(self.stored(ids).await?.into_iter().map(|stored| stored.entry).collect())
    }

    /// What an id stands for. An activity that has `part` has it loaded, unless that has just gone.
    pub async fn head_with(&mut self, activity_id: &str, part: Part) -> Result<Entry, StoreError> {
        let (shard, mut entry) =
            (self.shard_of_activity(activity_id), self.heads(&[activity_id]).await?);
        if let [Entry::Activity(activity)] = &mut entry[..]
            && activity.lacks(part)
            && let [Some(bytes)] =
                &self.get(Table::Activities, [(shard, part.field(&activity.head))]).await?[..]
        {
            self.decode_with_symbols(shard, |symbols| part.load(activity, bytes, symbols)).await?;
        }
        Ok(entry.pop().unwrap_or_default())
    }

    /// What an id stands for. An activity is whole, unless its head says where Kafka has the rest.
    pub async fn entry(&mut self, activity_id: &str) -> Result<Entry, StoreError> {
        let shard = self.shard_of_activity(activity_id);
        for _ in 0..READ_ATTEMPTS {
            let mut stored = self.stored(&[activity_id]).await?.pop().unwrap_or_default();
            let (Entry::Activity(activity), true) = (&mut stored.entry, stored.parted) else {
                return Ok(stored.entry);
            };
            if self.fill(vec![(shard, activity)]).await? {
                return Ok(stored.entry);
            }
        }
        Err(StoreError::Corrupt("an activity without its parts"))
    }
}
