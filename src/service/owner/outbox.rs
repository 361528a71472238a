//! Sending messages where Kafka has no transactions.
//!
//! If a message went before the state that gave it, a crash between the two would have it decided again. A
//! record that had arrived meanwhile could then change it. So one commit saves the state together with its
//! messages, and a second sends those and takes them out.

use super::desk::InHand;
use super::outgoing::Outgoing;
use super::shard::Committed;
use super::tenure::Tenure;
use crate::kafka::Publisher;
use crate::service::ServiceError;
use crate::store::{StoreError, UnsentMessage};

impl Tenure<'_> {
    /// Adds a message of the timeline at `place` to the next commit.
    pub(super) fn send(&mut self, place: usize, unsent: UnsentMessage) {
        let InHand { id, shard, .. } = &self.desk.all[place];
        let (id, shard) = (id.clone(), *shard);
        if !self.kafka.has_transactions() {
            self.shard(shard).unsent.push((id.clone(), unsent.clone()));
        }
        self.outgoing.add((Some(place), id), unsent, &self.state.config);
    }

    /// Adds those that an earlier owner saved. It may have sent any of them.
    pub(super) async fn resume_unsent(&mut self) -> Result<(), StoreError> {
        let all = self.store.unsent(&Vec::from_iter(self.shards.keys().copied())).await?;
        for (own, unsent) in self.shards.values_mut().zip(all) {
            for (id, one) in unsent.iter().cloned() {
                self.outgoing.add((None, id), one, &self.state.config);
                self.changed_since.get_or_insert(self.store.now());
            }
            own.unsent = unsent;
        }
        Ok(())
    }

    /// Makes the first of the two commits.
    pub(super) async fn save_unsent(
        &mut self,
        publisher: &mut dyn Publisher,
        which: Committed,
    ) -> Result<(), ServiceError> {
        self.shards
            .values_mut()
            .for_each(|own| own.uncommitted.has_unsent = !own.unsent.is_empty());
        self.write(publisher, Outgoing::new(self.outgoing.sizes), which).await?;
        for own in self.shards.values_mut() {
            own.uncommitted.has_unsent = !std::mem::take(&mut own.unsent).is_empty();
        }
        // The second may shorten these.
        for place in self.outgoing.reported.iter().filter_map(|one| one.place) {
            self.desk.all[place].is_changed = true;
        }
        Ok(())
    }
}
