//! The relay of a rebuild: it owns every shard, and publishes only what Kafka does not have.

use tracing::{info, warn};

use super::published::Published;
use crate::domain::{MessageKind, Millis, Timestamp};
use crate::kafka::{BrokerError, Kafka, Message, OutboxPosition, Publisher};
use crate::service::ServiceError;
use crate::service::state::Config;
use crate::service::workers::{compose, position};
use crate::store::{Shard, Store, StoreStatus};

pub struct RebuildRelay<'a> {
    config: &'a Config,
    publisher: Box<dyn Publisher + 'a>,
    shards: Vec<Shard>,
    owned: usize,
    /// The relays published nothing that was decided after this.
    until: Timestamp,
    published: usize,
    withheld: usize,
}

impl<'a> RebuildRelay<'a> {
    /// Returns once no other relay can publish any more, so that the output topics stand still.
    pub async fn join(
        config: &'a Config,
        kafka: &'a dyn Kafka,
        store: &mut Store,
    ) -> Result<Self, ServiceError> {
        info!("waiting for the instances to hand over their shards");
        let mut relay = Self {
            config,
            publisher: kafka.publisher(store.token().shards)?,
            shards: store.shards().collect(),
            owned: 0,
            until: Timestamp::MIN,
            published: 0,
            withheld: 0,
        };
        let positions =
            relay.as_owner(store, |publisher, shards| publisher.positions(shards)).await?;
        let now = store.now();
        let untils = positions.iter().map(|position| position.map_or(now, |known| known.until));
        relay.until = untils.max().unwrap_or(now);
        Ok(relay)
    }

    /// Keeps its place in the group.
    pub fn keep_membership(&mut self) -> Result<(), ServiceError> {
        if let Some(owned) = self.publisher.poll()? {
            self.owned = owned.len();
        }
        Ok(())
    }

    async fn as_owner<T>(
        &mut self,
        store: &mut Store,
        act: impl Fn(&mut dyn Publisher, &[Shard]) -> Result<T, BrokerError>,
    ) -> Result<T, ServiceError> {
        loop {
            self.keep_membership()?;
            // This fails if another rebuild has begun, which may have published in the meantime.
            store.read_status().await?;
            if self.owned == self.shards.len() {
                match act(&mut *self.publisher, &self.shards) {
                    Err(BrokerError::Aborted(_)) => {}
                    done => return Ok(done?),
                }
            }
            self.publisher.idle(Millis(50));
        }
    }

    async fn publish(
        &mut self,
        store: &mut Store,
        messages: &[Message],
        positions: &[(Shard, OutboxPosition)],
    ) -> Result<(), ServiceError> {
        self.as_owner(store, |publisher, _| publisher.publish(messages, positions)).await
    }

    /// Empties every outbox.
    pub async fn drain(
        &mut self,
        store: &mut Store,
        published_before: &Published,
    ) -> Result<(), ServiceError> {
        let (config, epoch) = (self.config, store.token().epoch);
        // A replay may let another of two close records decide.
        let unpublished = self.until + Millis(2 * config.rules.tolerance.0 + 1);
        loop {
            self.keep_membership()?;
            let batches = store
                .read_outboxes(
                    &self.shards,
                    &[],
                    config.batching.transaction_bytes.div_ceil(self.shards.len()),
                )
                .await?;
            if batches.is_empty() {
                return Ok(());
            }
            let mut messages = Vec::new();
            for (shard, message) in
                batches.iter().flat_map(|b| b.messages.iter().map(|message| (b.shard, message)))
            {
                if published_before.has_published(message) {
                    continue;
                }
                // Had it been published in time, retention would have removed it by now.
                let retained_from = published_before.retained_from
                    [usize::from(message.kind != MessageKind::Completion)];
                let retained_from = retained_from.min(Some(unpublished));
                if Some(message.activity.report(&message.activity_id, &message.kind).time)
                    >= retained_from
                {
                    messages.push(compose(
                        message,
                        epoch,
                        shard,
                        &config.namespace,
                        self.publisher.sizes(),
                    ));
                } else if message.kind == MessageKind::Completion {
                    warn!(
                        "{:?} ended before the oldest completion that Kafka has; not publishing it",
                        message.activity_id
                    );
                    self.withheld += 1;
                }
            }
            if !messages.is_empty() {
                store.make_durable().await?;
                // `until` stays, so that a second try judges the rest as this one would have.
                let positions: Vec<_> = batches
                    .iter()
                    .map(|batch| position(batch, epoch, self.until))
                    .map(|(shard, position)| {
                        (shard, OutboxPosition { until: self.until, ..position })
                    })
                    .collect();
                self.publish(store, &messages, &positions).await?;
                self.published += messages.len();
            }
            store.clear(&batches, &config.rules).await?;
        }
    }

    /// Commits every shard's position under the new epoch, and leaves the group. Returns how many
    /// messages it published, and a line about those that it could not judge.
    pub async fn finish(
        mut self,
        store: &mut Store,
        status: &StoreStatus,
    ) -> Result<(usize, Option<String>), ServiceError> {
        let (epoch, until) = (store.token().epoch, self.until.max(store.now()));
        let trimmed = status.shards.iter().map(|shard| shard.trimmed);
        let positions = trimmed.map(|trimmed| OutboxPosition {
            epoch,
            count: trimmed.count,
            digest: trimmed.digest,
            until,
        });
        self.publish(store, &[], &(0..).zip(positions).collect::<Vec<_>>()).await?;
        let withheld = (self.withheld > 0).then(|| {
            format!(
                "{} activities ended before the oldest completion that retention has left. They are \
                 taken to have been published, and the log names each",
                self.withheld
            )
        });
        Ok((self.published, withheld))
    }
}
