//! Work that falls due as the frontier moves: timers, held events and event ids.
//! Each step is bounded, and returns the shards that had something to do.

use super::packed::{FIELD_SIZE, untimed};
use super::unsubscribe::{self, REMOVALS};
use super::{Bytes, Change, Op, Queue, Shard, Store, StoreError, Updated};
use crate::domain::{Entry, Frontier, Rules, Text, Timestamp};

/// What one step takes from all shards together.
const MEMBERS: usize = 1024;
const BYTES: usize = 64 << 10;

/// Changes nothing, which leaves only the deciding that follows every change.
struct Recheck(Text);

impl Change for Recheck {
    fn activity_id(&self) -> &Text {
        &self.0
    }

    fn apply(&mut self, _: &mut Entry) {}
}

impl Store {
    pub(super) async fn due(
        &mut self,
        shards: &[Shard],
        queue: Queue,
        through: Timestamp,
    ) -> Result<Vec<(Shard, Vec<Bytes>)>, StoreError> {
        let share = |total: usize| total.div_ceil(shards.len());
        let op = |&shard| {
            (shard, Op::Due { queue, through, limit: share(MEMBERS), budget: share(BYTES) })
        };
        let ops: Vec<_> = shards.iter().map(op).collect();
        let mut due = Vec::new();
        for (&shard, reply) in shards.iter().zip(self.call(&ops).await?) {
            let members = reply.members()?;
            due.extend((!members.is_empty()).then_some((shard, members)));
        }
        Ok(due)
    }

    pub async fn fire_timers(
        &mut self,
        shards: &[Shard],
        frontier: Frontier,
        rules: &Rules,
    ) -> Result<(Vec<Shard>, Updated), StoreError> {
        let (busy, ids): (Vec<_>, Vec<_>) =
            self.due(shards, Queue::Timers, frontier.all).await?.into_iter().unzip();
        let look = |id| Text::from_utf8(id).map(Recheck).or(Err(StoreError::Corrupt("a timer")));
        let mut changes: Vec<_> = ids.into_iter().flatten().map(look).collect::<Result<_, _>>()?;
        Ok((busy, self.update(&mut changes, frontier, rules).await?))
    }

    /// Drops the held events, or the ids, with a timestamp up to `through`.
    pub async fn expire(
        &mut self,
        shards: &[Shard],
        queue: Queue,
        through: Timestamp,
    ) -> Result<Vec<Shard>, StoreError> {
        let (mut busy, mut ops) = (Vec::new(), Vec::new());
        for (shard, members) in self.due(shards, queue, through).await? {
            busy.push(shard);
            let (removals, members): (Vec<_>, Vec<_>) =
                members.into_iter().partition(|member| member.starts_with(REMOVALS));
            if !removals.is_empty() {
                ops.push((shard, unsubscribe::carry_out(removals, through)?));
            }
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
            if !members.is_empty() {
                ops.push((shard, Op::Expire { fields, through, queue, members }));
            }
        }
        self.call(&ops).await?;
        Ok(busy)
    }
}
