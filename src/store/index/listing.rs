//! Finding activities in order of id.

use super::blocks;
use super::labels::{first_id, merge};
use crate::base::Text;
use crate::store::{Bytes, Key, Listed, Op, Store, StoreError};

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
            Op::Scan { set: Key::INDEX, from, to, limit: each }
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
}
