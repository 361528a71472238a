//! The relay of a rebuild: it owns every shard, and publishes only what Kafka does not have.

use std::time::Duration;

use tracing::{info, warn};

use super::past::Past;
use crate::domain::{Kind, Span, Timestamp};
use crate::kafka::{self, Message, Outlet, Position};
use crate::service::relay::{BUDGET, compose, position};
use crate::service::{Fault, Service};
use crate::store::{Shard, Store, Survey};

pub struct Publisher<'a> {
    service: &'a Service,
    outlet: Box<dyn Outlet + 'a>,
    shards: Vec<Shard>,
    owned: usize,
    /// The relays published nothing that was decided after this.
    until: Timestamp,
    published: usize,
    withheld: usize,
}

impl<'a> Publisher<'a> {
    /// Returns once no other relay can publish any more, so that the output topics stand still.
    pub async fn seat(service: &'a Service, shards: Shard) -> Result<Self, Fault> {
        info!("waiting for the instances to hand over their shards");
        let outlet = service.kafka.outlet(shards)?;
        let mut publisher = Self {
            service,
            outlet,
            shards: (0..shards).collect(),
            owned: 0,
            until: Timestamp::MIN,
            published: 0,
            withheld: 0,
        };
        let positions = publisher.as_owner(|outlet, shards| outlet.positions(shards)).await?;
        let now = service.connector.now();
        let untils = positions.iter().map(|position| position.map_or(now, |known| known.until));
        publisher.until = untils.max().unwrap_or(now);
        Ok(publisher)
    }

    /// Keeps its place in the group.
    pub fn stay(&mut self) -> Result<(), Fault> {
        if let Some(owned) = self.outlet.poll()? {
            self.owned = owned.len();
        }
        Ok(())
    }

    async fn as_owner<T>(
        &mut self,
        act: impl Fn(&mut dyn Outlet, &[Shard]) -> Result<T, kafka::Error>,
    ) -> Result<T, Fault> {
        loop {
            self.stay()?;
            if self.owned == self.shards.len() {
                match act(&mut *self.outlet, &self.shards) {
                    Err(kafka::Error::Aborted(_)) => {}
                    done => return Ok(done?),
                }
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn publish(
        &mut self,
        messages: &[Message],
        positions: &[(Shard, Position)],
    ) -> Result<(), Fault> {
        self.as_owner(|outlet, _| outlet.publish(messages, positions)).await
    }

    /// Empties every outbox.
    pub async fn drain(&mut self, store: &mut Store, past: &Past) -> Result<(), Fault> {
        let (config, epoch) = (&self.service.shared.config, store.stamp().epoch);
        // A replay may let another of two close records decide.
        let unpublished = self.until + Span(2 * config.rules.tolerance.0 + 1);
        loop {
            self.stay()?;
            let batches =
                store.read_outboxes(&self.shards, &[], BUDGET / self.shards.len()).await?;
            if batches.is_empty() {
                return Ok(());
            }
            let mut messages = Vec::new();
            for (shard, letter) in
                batches.iter().flat_map(|b| b.letters.iter().map(|letter| (b.shard, letter)))
            {
                if past.has_published(letter) {
                    continue;
                }
                // Had it been published in time, retention would have removed it by now.
                let horizon = past.horizons[usize::from(letter.kind != Kind::Completion)];
                let horizon = horizon.min(Some(unpublished));
                if Some(letter.activity.report(&letter.activity_id, &letter.kind).time) >= horizon {
                    messages.push(compose(
                        letter,
                        epoch,
                        shard,
                        &config.namespace,
                        self.outlet.sizes(),
                    ));
                } else if letter.kind == Kind::Completion {
                    warn!(
                        "{:?} ended before the oldest completion that Kafka has; not publishing it",
                        letter.activity_id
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
                    .map(|(shard, position)| (shard, Position { until: self.until, ..position }))
                    .collect();
                self.publish(&messages, &positions).await?;
                self.published += messages.len();
            }
            store.clear(&batches, &config.rules).await?;
        }
    }

    /// Commits every shard's position under the new epoch, and leaves the group. Returns how many
    /// messages it published, and a line about those that it could not judge.
    pub async fn finish(
        mut self,
        survey: &Survey,
        epoch: u64,
    ) -> Result<(usize, Option<String>), Fault> {
        let until = self.until.max(self.service.connector.now());
        let trimmed = survey.shards.iter().map(|shard| shard.trimmed);
        let positions = trimmed.map(|trimmed| Position {
            epoch,
            count: trimmed.count,
            digest: trimmed.digest,
            until,
        });
        self.publish(&[], &(0..).zip(positions).collect::<Vec<_>>()).await?;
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
