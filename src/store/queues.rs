//! Work that falls due as the frontier moves: timers, held events and event ids.
//! Each step is bounded, and returns the shards that had something to do.

use super::change::Recheck;
use super::label_cancels::LABEL_TIMER;
use super::packed::{FIELD_SIZE, untimed};
use super::unsubscribe::{self, REMOVALS};
use super::{Bytes, Op, Queue, Shard, Store, StoreError, Updated};
use crate::domain::{Frontier, Rules, Text, Timestamp};

/// What one step takes from all shards together.
const MEMBERS: usize = 1024;
const BYTES: usize = 64 << 10;

impl Store {
    pub(super) async fn due(
        &mut self,
        shards: &[Shard],
        queue: Queue,
        through: Timestamp,
    ) -> Result<Vec<(Shard, Vec<Bytes>)>, StoreError> {
        self.due_up_to(shards, queue, through, (MEMBERS, BYTES)).await
    }

    /// About so many `members` and `bytes` from all shards together.
    pub(super) async fn due_up_to(
        &mut self,
        shards: &[Shard],
        queue: Queue,
        through: Timestamp,
        (members, bytes): (usize, usize),
    ) -> Result<Vec<(Shard, Vec<Bytes>)>, StoreError> {
        let share = |total: usize| total.div_ceil(shards.len());
        let op = |&shard| {
            (shard, Op::Due { queue, through, limit: share(members), budget: share(bytes) })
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
        let (mut busy, mut ids, mut labels) = (Vec::new(), Vec::new(), Vec::new());
        for (shard, members) in self.due(shards, Queue::Timers, frontier.all).await? {
            busy.push(shard);
            for member in members {
                match member.first() {
                    Some(&LABEL_TIMER) => labels.push((shard, member)),
                    _ => ids.push(Text::from_utf8(member).or(Err(StoreError::Corrupt("a timer")))?),
                }
            }
        }
        let step = self.find_cancelled(labels, frontier, rules).await?;
        if !step.ids.is_empty() {
            ids.extend(step.ids);
            ids.sort_unstable();
            ids.dedup();
        }
        let updated =
            self.update(&mut Vec::from_iter(ids.into_iter().map(Recheck)), frontier, rules).await?;
        self.call(&step.afterwards).await?;
        Ok((busy, updated))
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
