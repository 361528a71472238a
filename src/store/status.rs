//! Checkpoints, which say how far input is applied, and the status of every shard.

use super::{Checkpoint, Checkpoints, Marker, Op, Reply, Shard, ShardStatus, Store, StoreError};
use crate::domain::{Offsets, Partition, Source, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct StoreStatus {
    pub shards: Vec<ShardStatus>,
    /// The least that any shard has saved under [`Marker::Applied`]. A shard that lost writes lost
    /// its later checkpoints too, so this never claims more than the store holds.
    pub applied: Offsets,
    /// The same for every marker.
    pub least: Checkpoints,
}

impl StoreStatus {
    /// Whether the checkpoint under `marker` in `shard` covers the record at `source`.
    pub fn shard_covers(&self, shard: Shard, marker: Marker, source: &Source) -> bool {
        self.shards.get(usize::from(shard)).is_some_and(|s| s.checkpoints.cover(marker, source))
    }

    /// Whether the checkpoint in every shard covers the record at `source`.
    pub fn has_applied(&self, source: &Source) -> bool {
        self.least.cover(Marker::Applied, source)
    }

    /// How many elements each shard's outbox has ever had. The status must include the queues.
    pub fn pushed(&self) -> Vec<u64> {
        self.shards.iter().map(|shard| shard.trimmed.count + shard.outbox).collect()
    }

    /// Whether `shard` has published and cleared all that an earlier status showed as `pushed`.
    pub fn has_cleared(&self, shard: Shard, pushed: &[u64]) -> bool {
        self.shards[usize::from(shard)].trimmed.count >= pushed[usize::from(shard)]
    }

    /// A partition of which less is applied than `known` says, with both offsets.
    pub fn falls_short_of<'a>(&self, known: &'a Offsets) -> Option<(&'a Partition, i64, i64)> {
        known
            .iter()
            .map(|(partition, &next)| {
                (partition, self.applied.get(partition).map_or(0, |&n| n), next)
            })
            .find(|(_, applied, next)| applied < next)
    }
}

impl Store {
    /// Leaves out the outboxes and the queues, which cost the most.
    pub async fn read_status(&mut self) -> Result<StoreStatus, StoreError> {
        self.save_checkpoints(&[]).await
    }

    /// Saves them in every shard, and returns the status after that.
    pub async fn save_checkpoints(
        &mut self,
        checkpoints: &[Checkpoint],
    ) -> Result<StoreStatus, StoreError> {
        self.save_and_read(checkpoints, false).await
    }

    pub async fn read_status_with_queues(&mut self) -> Result<StoreStatus, StoreError> {
        self.save_and_read(&[], true).await
    }

    /// Saves checkpoints, and reads the outboxes and the queues too if `queues`.
    pub async fn save_and_read(
        &mut self,
        checkpoints: &[Checkpoint],
        queues: bool,
    ) -> Result<StoreStatus, StoreError> {
        self.save_in_each(|_| checkpoints.to_vec(), queues).await
    }

    /// The same, with other checkpoints for each shard.
    pub async fn save_in_each(
        &mut self,
        checkpoints: impl Fn(Shard) -> Vec<Checkpoint>,
        queues: bool,
    ) -> Result<StoreStatus, StoreError> {
        let op = |shard| (shard, Op::Status { checkpoints: checkpoints(shard), queues });
        let ops: Vec<_> = self.shards().map(op).collect();
        let shards: Vec<_> =
            self.call(&ops).await?.into_iter().map(Reply::status).collect::<Result<_, _>>()?;
        if shards.iter().any(|shard| shard.token.as_ref() != Some(&self.token_text)) {
            return Err(StoreError::TokenChanged);
        }
        let mut least = Checkpoints::default();
        for marker in Marker::ALL {
            let of = |partition: &Partition| {
                let saved = shards.iter().map(|shard| shard.checkpoints[marker].get(partition));
                Some((partition.clone(), *saved.min()??))
            };
            least[marker] = shards[0].checkpoints[marker].keys().filter_map(of).collect();
        }
        Ok(StoreStatus { shards, applied: least[Marker::Applied].clone(), least })
    }

    /// Makes sure that one shard can be reached, and still has this connection's token.
    pub async fn probe(&mut self, shard: Shard) -> Result<(), StoreError> {
        let op = Op::Status { checkpoints: Vec::new(), queues: false };
        let status = self.call(&[(shard, op)]).await?.pop().ok_or(Reply::UNEXPECTED)?.status()?;
        (status.token.as_ref() == Some(&self.token_text))
            .then_some(())
            .ok_or(StoreError::TokenChanged)
    }

    /// The start of the hour in which the oldest waiting activity was registered.
    pub async fn oldest_waiting(&mut self) -> Result<Option<Timestamp>, StoreError> {
        let ops: Vec<_> = self.shards().map(|shard| (shard, Op::Hours)).collect();
        let mut hours = Vec::new();
        for reply in self.call(&ops).await? {
            let parse = |hour: Vec<u8>| String::from_utf8(hour).ok()?.parse::<i64>().ok();
            hours.extend(reply.members()?.into_iter().filter_map(parse));
        }
        Ok(hours.into_iter().min().map(|hour| Timestamp(hour * super::codec::HOUR)))
    }

    pub fn shard_of_activity(&self, activity_id: &str) -> Shard {
        self.shard_of(activity_id.as_bytes())
    }
}
