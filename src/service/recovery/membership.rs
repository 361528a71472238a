//! A rebuild's place in the owners' group, in which it must have every shard.

use crate::base::Millis;
use crate::kafka::{BrokerError, Kafka, Publisher};
use crate::service::ServiceError;
use crate::store::{Shard, Store, StoreError};

pub struct RebuildMember<'a> {
    pub publisher: Box<dyn Publisher + 'a>,
    pub shards: Vec<Shard>,
    store: Store,
    /// How long the instances may take to give up their shards.
    handover: Millis,
    owned: usize,
}

impl<'a> RebuildMember<'a> {
    /// Returns once no instance can commit any more.
    pub async fn join(
        kafka: &'a dyn Kafka,
        store: &Store,
        handover: Millis,
    ) -> Result<Self, ServiceError> {
        let (publisher, shards) =
            (kafka.publisher(store.token().shards)?, store.shards().collect());
        let mut membership = Self { publisher, shards, store: store.fork(), handover, owned: 0 };
        membership
            .as_owner(async |publisher, shards| Ok(publisher.metadata(shards).map(drop)?))
            .await?;
        Ok(membership)
    }

    /// Runs `act` while it has every shard, and again if a rebalance cuts that short.
    pub async fn as_owner<T>(
        &mut self,
        mut act: impl AsyncFnMut(&mut dyn Publisher, &[Shard]) -> Result<T, ServiceError>,
    ) -> Result<T, ServiceError> {
        let mut give_up = self.store.now() + self.handover;
        loop {
            self.owned = self.publisher.poll()?.map_or(self.owned, |owned| owned.len());
            // This fails if another rebuild has begun.
            self.store.read_status().await?;
            if self.owned == self.shards.len() {
                match act(&mut *self.publisher, &self.shards).await {
                    Err(
                        ServiceError::Kafka(BrokerError::Aborted(_))
                        | ServiceError::Store(StoreError::Overtaken),
                    ) => {}
                    done => return done,
                }
                give_up = self.store.now() + self.handover;
            } else if self.store.now() > give_up {
                // An owner on this Redis would have met the new token, and left the group.
                return Err(ServiceError::OtherStore);
            }
            self.publisher.idle(Millis(50));
        }
    }
}
