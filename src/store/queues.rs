//! Reading what has fallen due, and dropping old events. Each step is bounded.

use super::backend::packed::{FIELD_SIZE, untimed};
use super::{Bytes, Commit, Op, Queue, Shard, Store, StoreError};
use crate::base::Timestamp;

impl Commit {
    /// The members go with the commit that has dealt with them.
    pub fn dequeue(&mut self, queue: Queue, members: Vec<Bytes>) {
        self.refiling.dequeue.entry(queue).or_default().extend(members);
    }
}

impl Store {
    /// About so many `members` and `bytes` from all shards together, for each shard that has any.
    pub async fn due(
        &mut self,
        shards: &[Shard],
        (queue, through): (Queue, Timestamp),
        (members, bytes): (usize, usize),
    ) -> Result<Vec<(Shard, Vec<Bytes>)>, StoreError> {
        let (queue, share) = (queue.key(), |total: usize| total.div_ceil(shards.len()));
        let op = |&shard| {
            (shard, Op::Due { queue, through, limit: share(members), budget: share(bytes) })
        };
        let mut due = Vec::new();
        for (&shard, reply) in
            shards.iter().zip(self.call(&Vec::from_iter(shards.iter().map(op))).await?)
        {
            let members = reply.members()?;
            due.extend((!members.is_empty()).then_some((shard, members)));
        }
        Ok(due)
    }

    /// Drops the held events, or the ids, that members of their queue list.
    pub async fn expire(
        &mut self,
        queue: Queue,
        due: Vec<(Shard, Vec<Bytes>)>,
    ) -> Result<(), StoreError> {
        let mut ops = Vec::new();
        for (shard, members) in due {
            // Stopping at these lists' own time bounds what goes from a hot key in one step.
            let (mut through, mut fields) = (Timestamp::MIN, Vec::new());
            for member in &members {
                let (time, list) =
                    untimed(member).ok_or(StoreError::Corrupt("a list of held events"))?;
                through = through.max(time);
                fields.extend(list.chunks(FIELD_SIZE).map(<[u8]>::to_vec));
            }
            fields.sort_unstable();
            fields.dedup();
            ops.push((shard, Op::Expire { fields, through, queue, members }));
        }
        self.call(&ops).await.map(drop)
    }
}
