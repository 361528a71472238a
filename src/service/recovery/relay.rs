//! The relay of a rebuild: it owns every shard, and publishes only what Kafka does not have.

use tracing::warn;

use super::published::Published;
use crate::domain::{MessageKind, Millis, Timestamp};
use crate::kafka::{BrokerError, Kafka, Message, OutboxPosition, Publisher};
use crate::service::ServiceError;
use crate::service::state::Config;
use crate::service::workers::{compose, compose_refusal, hold_back, position};
use crate::store::{Shard, Store, StoreStatus};

pub struct RebuildRelay<'a> {
    config: &'a Config,
    kafka: &'a dyn Kafka,
    publisher: Box<dyn Publisher + 'a>,
    shards: Vec<Shard>,
    handover: Millis,
    owned: usize,
    /// As they were when it joined, or as it has committed them since.
    positions: Vec<Option<OutboxPosition>>,
    /// The group has rebalanced since those were checked.
    rebalanced: bool,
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
        handover: Millis,
    ) -> Result<Self, ServiceError> {
        let mut relay = Self {
            config,
            kafka,
            publisher: kafka.publisher(store.token().shards)?,
            shards: store.shards().collect(),
            handover,
            owned: 0,
            positions: Vec::new(),
            rebalanced: false,
            until: Timestamp::MIN,
            published: 0,
            withheld: 0,
        };
        relay.positions =
            relay.as_owner(store, |publisher, shards| publisher.positions(shards)).await?;
        let now = store.now();
        let untils =
            relay.positions.iter().map(|position| position.map_or(now, |known| known.until));
        relay.until = untils.max().unwrap_or(now);
        Ok(relay)
    }

    /// Keeps its place in the group.
    pub fn keep_membership(&mut self) -> Result<(), ServiceError> {
        if let Some(owned) = self.publisher.poll()? {
            (self.owned, self.rebalanced) = (owned.len(), true);
        }
        Ok(())
    }

    pub fn idle(&mut self, wait: Millis) {
        self.publisher.idle(wait);
    }

    async fn as_owner<T>(
        &mut self,
        store: &mut Store,
        act: impl Fn(&mut dyn Publisher, &[Shard]) -> Result<T, BrokerError>,
    ) -> Result<T, ServiceError> {
        let mut give_up = store.now() + self.handover;
        loop {
            self.keep_membership()?;
            // This fails if another rebuild has begun, which may have published in the meantime.
            store.read_status().await?;
            if self.owned == self.shards.len() {
                give_up = store.now() + self.handover;
                let acted = match self.has_anyone_else_published() {
                    Ok(true) => return Err(ServiceError::OtherStore),
                    Ok(false) => act(&mut *self.publisher, &self.shards),
                    Err(error) => Err(error),
                };
                match acted {
                    Err(BrokerError::Aborted(_)) => {}
                    done => return Ok(done?),
                }
            } else if store.now() > give_up {
                // A relay on this Redis would have met the new token, and left the group.
                return Err(ServiceError::OtherStore);
            }
            self.idle(Millis(50));
        }
    }

    /// While it did not own a shard, a relay on another Redis may have.
    fn has_anyone_else_published(&mut self) -> Result<bool, BrokerError> {
        if self.rebalanced && !self.positions.is_empty() {
            let found = self.publisher.positions(&self.shards)?;
            if found
                .iter()
                .zip(&self.positions)
                .any(|(found, known)| found.is_some() && found != known)
            {
                return Ok(true);
            }
        }
        self.rebalanced = false;
        Ok(false)
    }

    async fn publish(
        &mut self,
        store: &mut Store,
        messages: &[Message],
        positions: &[(Shard, OutboxPosition)],
    ) -> Result<(), ServiceError> {
        self.as_owner(store, |publisher, _| publisher.publish(messages, positions)).await?;
        positions
            .iter()
            .for_each(|&(shard, position)| self.positions[usize::from(shard)] = Some(position));
        Ok(())
    }

    /// Empties every outbox.
    pub async fn drain(
        &mut self,
        store: &mut Store,
        known: &Published,
    ) -> Result<(), ServiceError> {
        let (config, epoch) = (self.config, store.token().epoch);
        // A replay may let another of two close records decide.
        let unpublished = self.until + Millis(2 * config.rules.tolerance.0 + 1);
        loop {
            self.keep_membership()?;
            let slowdown = self.kafka.slowdown();
            let budget =
                config.batching.transaction_bytes.div_ceil(self.shards.len().max(slowdown));
            let mut batches = store.read_outboxes(&self.shards, &[], budget).await?;
            if batches.is_empty() {
                return Ok(());
            }
            hold_back(&mut batches, slowdown);
            let refusals = batches.iter().flat_map(|batch| &batch.refusals);
            let refusals = refusals.filter(|refusal| !known.has_settled(refusal, config));
            let mut messages =
                Vec::from_iter(refusals.map(|refusal| compose_refusal(refusal, config)));
            for (shard, message) in
                batches.iter().flat_map(|b| b.messages.iter().map(|message| (b.shard, message)))
            {
                if known.has_published(message) {
                    continue;
                }
                // Had it been published in time, retention would have removed it by now.
                let retained_from =
                    known.retained_from[usize::from(message.kind != MessageKind::Completion)];
                let retained_from = retained_from.min(Some(unpublished));
                if Some(message.activity.report(&message.activity_id, &message.kind).time)
                    >= retained_from
                {
                    let sizes = self.publisher.sizes();
                    messages.push(compose(message, epoch, shard, &config.namespace, sizes).0);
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
