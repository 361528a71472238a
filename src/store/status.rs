//! Checkpoints, which say how far input is applied, and the status of every shard.

use super::{Checkpoint, Op, Reply, Shard, ShardStatus, Store, StoreError};
use crate::domain::{Offsets, Partition, Source, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct StoreStatus {
    pub shards: Vec<ShardStatus>,
    /// What every shard has checkpointed. A shard that lost writes lost its later checkpoints too, so
    /// this never claims more than the store holds.
    pub applied: Offsets,
}

impl StoreStatus {
    /// Whether the checkpoint in `shard` covers the record at `source`.
    pub fn has_checkpointed(&self, shard: Shard, source: &Source) -> bool {
        let checkpointed =
            self.shards.get(usize::from(shard)).and_then(|s| s.checkpointed.get(&source.partition));
        checkpointed.is_some_and(|&next| next > source.offset)
    }

    /// Whether the checkpoint in every shard covers the record at `source`.
    pub fn has_applied(&self, source: &Source) -> bool {
        self.applied.get(&source.partition).is_some_and(|&next| next > source.offset)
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
        self.run_status(checkpoints, false).await
    }

    pub async fn read_status_with_queues(&mut self) -> Result<StoreStatus, StoreError> {
        self.run_status(&[], true).await
    }

    async fn run_status(
        &mut self,
        checkpoints: &[Checkpoint],
        queues: bool,
    ) -> Result<StoreStatus, StoreError> {
        let ops: Vec<_> = self
            .shards()
            .map(|shard| (shard, Op::Status { checkpoints: checkpoints.to_vec(), queues }))
            .collect();
        let shards: Vec<_> =
            self.call(&ops).await?.into_iter().map(Reply::status).collect::<Result<_, _>>()?;
        if shards.iter().any(|shard| shard.token.as_ref() != Some(&self.token_text)) {
            return Err(StoreError::TokenChanged);
        }
        let least = |partition: &Partition| {
            shards.iter().map(|shard| shard.checkpointed.get(partition).copied()).min().flatten()
        };
        let applied =
            shards[0].checkpointed.keys().filter_map(|p| Some((p.clone(), least(p)?))).collect();
        Ok(StoreStatus { shards, applied })
    }

    /// The start of the hour in which the oldest waiting activity was registered.
    pub async fn oldest_waiting(&mut self) -> Result<Option<Timestamp>, StoreError> {
        let ops: Vec<_> = self.shards().map(|shard| (shard, Op::Hours)).collect();
        let mut hours = Vec::new();
        for reply in self.call(&ops).await? {
            let parse = |hour: Vec<u8>| String::from_utf8(hour).ok()?.parse::<i64>().ok();
            hours.extend(reply.values()?.into_iter().flatten().filter_map(parse));
        }
        Ok(hours.into_iter().min().map(|hour| Timestamp(hour * super::codec::HOUR)))
    }

    pub fn shard_of_activity(&self, activity_id: &str) -> Shard {
        self.shard_of(activity_id.as_bytes())
    }
}
