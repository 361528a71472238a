//! Finding activities: by id, and in order of id.

use super::codec::{self, Stored};
use super::{Bytes, Op, Set, Store, StoreError, Table};
use crate::domain::{Entry, Text};

/// The two halves of a shard's index. A member is this byte and an `activity_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Listed {
    Waiting = b'w',
    Completed = b'c',
}

impl Listed {
    pub fn of(entry: &Entry) -> Option<Self> {
        match entry {
            Entry::Free | Entry::Cancelled(_) => None,
            _ if entry.is_waiting() => Some(Self::Waiting),
            _ => Some(Self::Completed),
        }
    }

    pub fn member(self, activity_id: &str) -> Bytes {
        [&[self as u8], activity_id.as_bytes()].concat()
    }
}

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
        let scan = |half: &Listed| {
            let from = half
                .member(prefix)
                .max(after.map_or(Vec::new(), |id| [half.member(id), vec![0]].concat()));
            // UTF-8 has no such byte.
            let to = [half.member(prefix), vec![0xff]].concat().max(from.clone());
            Op::Scan { set: Set::Index, from, to, limit: each }
        };
        let ops: Vec<_> = self
            .shards()
            .flat_map(|shard| halves.iter().map(move |half| (shard, scan(half))))
            .collect();
        let (mut ids, mut bound) = (Vec::new(), None::<Text>);
        for reply in self.call(&ops).await? {
            let id = |member: Bytes| {
                Text::from_utf8(&member[1..]).or(Err(StoreError::Corrupt("an index")))
            };
            let page: Vec<_> =
                reply.values()?.into_iter().flatten().map(id).collect::<Result<_, _>>()?;
            // Past the end of a full page, that shard may have ids which were not read.
            bound = bound.into_iter().chain(page.get(each - 1).cloned()).min();
            ids.extend(page);
        }
        ids.retain(|id| bound.as_ref().is_none_or(|bound| id <= bound));
        ids.sort_unstable();
        ids.dedup();
        Ok((ids, bound.is_some()))
    }

    async fn stored(&mut self, ids: &[impl AsRef<str>]) -> Result<Vec<Stored>, StoreError> {
        let field = |id: &str| (self.shard_of_activity(id), codec::entry_field(id));
        let fields: Vec<_> = ids.iter().map(|id| field(id.as_ref())).collect();
        let values = self.get(Table::Activities, fields).await?;
        values
            .iter()
            .map(|value| Stored::decode(codec::split_version(value.as_deref())?.1))
            .collect()
    }

    /// What each id stands for. A large activity has only its head.
    pub async fn heads(&mut self, ids: &[impl AsRef<str>]) -> Result<Vec<Entry>, StoreError> {
        Ok(self.stored(ids).await?.into_iter().map(|stored| stored.entry).collect())
    }

    /// What an id stands for, with an activity whole.
    pub async fn entry(&mut self, activity_id: &str) -> Result<Entry, StoreError> {
        let shard = self.shard_of_activity(activity_id);
        let mut stored = self.stored(&[activity_id]).await?.pop().unwrap_or_default();
        if let (Entry::Activity(activity), true) = (&mut stored.entry, stored.parted)
            && !self.fill(vec![(shard, activity)]).await?
        {
            return Ok(Entry::Free);
        }
        Ok(stored.entry)
    }
}
