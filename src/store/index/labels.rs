//! Finding activities by their labels.

use crate::base::Text;
use crate::rules::Labels;
use crate::store::{Bytes, Key, Listed, Op, Shard, Store, StoreError};

/// A question to one half of one shard's index. It has at least one label.
pub struct LabelScan<'a> {
    pub shard: Shard,
    pub half: Listed,
    pub labels: &'a Labels,
    /// What the ids begin with, and an id that they follow.
    pub prefix: &'a str,
    pub after: Option<&'a str>,
}

/// The least bytes of an id that has `prefix` and follows `after`.
pub fn first_id(prefix: &str, after: Option<&str>) -> Bytes {
    after.map(|id| [id.as_bytes(), &[0]].concat()).unwrap_or_default().max(prefix.into())
}

impl Store {
    /// For each scan, the next ids that may have all its labels: `limit` of them, unless there are
    /// no more. Those are the ids of the label that is rarest here, so it alone decides the cost.
    pub async fn scan_labels(
        &mut self,
        scans: &[LabelScan<'_>],
        limit: usize,
    ) -> Result<Vec<Vec<Text>>, StoreError> {
        let mut found = vec![Vec::new(); scans.len()];
        // Pages start small, so that little of a common label is read before a rare one has ended.
        let first =
            |scan: &LabelScan| if scan.labels.all().len() > 1 { limit.min(2) } else { limit };
        let mut open = Vec::from_iter(scans.iter().map(|scan| (scan, first(scan))).zip(&mut found));
        while !open.is_empty() {
            let pages = self.rarest(&Vec::from_iter(open.iter().map(|one| one.0))).await?;
            open.iter_mut().zip(pages).for_each(|((_, ids), page)| **ids = page);
            open.retain(|((_, size), ids)| ids.len() == *size && *size < limit);
            open.iter_mut().for_each(|((_, size), _)| *size = limit.min(*size * 8));
        }
        Ok(found)
    }

    /// For each scan, so many next ids of whichever label has the fewest, or gets furthest with them.
    async fn rarest(
        &mut self,
        scans: &[(&LabelScan<'_>, usize)],
    ) -> Result<Vec<Vec<Text>>, StoreError> {
        let (mut ops, mut skipped) = (Vec::new(), 0);
        for &(LabelScan { shard, half, labels, prefix, after }, limit) in scans {
            for start in labels.all().iter().map(|label| half.under(label)) {
                let from = [&start[..], &first_id(prefix, *after)].concat();
                // UTF-8 has no such byte.
                let to = [&start[..], prefix.as_bytes(), &[0xff]].concat().max(from.clone());
                ops.push((*shard, Op::Scan { set: Key::INDEX, from, to, limit }));
                skipped = start.len();
            }
        }
        let (mut replies, mut found) = (self.call(&ops).await?.into_iter(), Vec::new());
        for (scan, limit) in scans {
            let mut pages = Vec::new();
            for reply in replies.by_ref().take(scan.labels.all().len()) {
                let id = |member: Bytes| {
                    Text::from_utf8(&member[skipped..]).or(Err(StoreError::Corrupt("an index")))
                };
                pages.push(reply.members()?.into_iter().map(id).collect::<Result<Vec<_>, _>>()?);
            }
            let rarity = |page: &Vec<Text>| (limit - page.len(), page.last().cloned());
            found.push(pages.into_iter().max_by_key(rarity).unwrap_or_default());
        }
        Ok(found)
    }

    /// Like [`Self::list`], for the ids that may have all of `labels`.
    pub async fn list_labelled(
        &mut self,
        (halves, labels): (&[Listed], &Labels),
        prefix: &str,
        after: Option<&str>,
        each: usize,
    ) -> Result<(Vec<Text>, bool), StoreError> {
        let of_shard = |shard| {
            halves.iter().map(move |&half| LabelScan { shard, half, labels, prefix, after })
        };
        let pages =
            self.scan_labels(&Vec::from_iter(self.shards().flat_map(of_shard)), each).await?;
        let bound = pages.iter().filter_map(|page| page.get(each - 1)).min().cloned();
        Ok(merge(pages.concat(), bound))
    }
}

/// Sorts the ids of several pages. Past the `bound` of a full page, there may be some that were not read.
pub fn merge(mut ids: Vec<Text>, bound: Option<Text>) -> (Vec<Text>, bool) {
    ids.retain(|id| bound.as_ref().is_none_or(|bound| id <= bound));
    ids.sort_unstable();
    ids.dedup();
    (ids, bound.is_some())
}
