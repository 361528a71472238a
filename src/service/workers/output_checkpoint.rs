//! Saving in each shard how far the output topics had got, so that a rebuild on top of a snapshot
//! reads only the messages that came after it.

use crate::domain::{Offsets, Timestamp};
use crate::service::state::InstanceState;
use crate::store::{Document, Shard, Store, StoreError, StoreStatus, Version};

pub struct OutputCheckpoint {
    /// When the relay took over its shards, and found that they know of all that they published.
    taken_over_at: Timestamp,
    /// The oldest ends that are news, and a time before Kafka was asked for them.
    candidate: Option<(Timestamp, Offsets)>,
    /// The last ends that were saved, or are about to be.
    ends: Offsets,
    /// What the outboxes had held by then. The ends are saved once that is cleared.
    pushed: Option<Vec<u64>>,
}

impl OutputCheckpoint {
    pub fn new(taken_over_at: Timestamp) -> Self {
        Self { taken_over_at, candidate: None, ends: Offsets::new(), pushed: None }
    }

    pub async fn advance(
        &mut self,
        state: &InstanceState,
        store: &mut Store,
        status: &StoreStatus,
        shards: &[Shard],
    ) -> Result<(), StoreError> {
        if let Some(pushed) = &self.pushed {
            if shards.iter().all(|&shard| status.has_cleared(shard, pushed)) {
                save_output_ends(store, shards, &self.ends).await?;
                self.pushed = None;
            }
            return Ok(());
        }
        if self.candidate.is_none() {
            let is_new = |(time, ends): &&(_, _)| *time >= self.taken_over_at && *ends != self.ends;
            self.candidate = state.output_ends.lock().as_ref().filter(is_new).cloned();
        }
        // A store that went back unnoticed would lack some of the dead letters before these ends.
        // The other workers notice that, so they must have looked since.
        let verified_at = state.verified_at.lock().iter().copied().fold(Timestamp::MAX, Ord::min);
        let Some((_, ends)) = self.candidate.take_if(|(time, _)| *time < verified_at) else {
            return Ok(());
        };
        (self.ends, self.pushed) = (ends, Some(store.read_status_with_queues().await?.pushed()));
        Ok(())
    }
}

pub async fn save_output_ends(
    store: &mut Store,
    shards: &[Shard],
    ends: &Offsets,
) -> Result<(), StoreError> {
    let documents: Vec<_> =
        shards.iter().map(|&shard| (Document::Output(shard), Version::ANY, ends)).collect();
    store.write_documents(&documents).await.map(drop)
}
