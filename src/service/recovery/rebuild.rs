//! Restoring the store from Kafka, on top of whatever it still has.
//!
//! The input is replayed through the ordinary steps. What keeps that from publishing anything
//! twice is the output topics themselves: they are read first, and decide what is left to send.
//! Each step can be repeated, and instances stay out until the last, so it may stop anywhere.

use std::time::{Duration, Instant};

use tracing::info;

use super::gaps;
use super::published::Published;
use super::relay::RebuildRelay;
use crate::domain::{Frontier, Millis, Offsets, Timestamp};
use crate::kafka::Role;
use crate::service::ServiceError;
use crate::service::apply::CommandApplier;
use crate::service::journal::{Journal, JournalRecord, read_tokens};
use crate::service::runtime::Service;
use crate::store::{Load, Mode, Store, StoreError, StoreToken};

pub struct Rebuild<'a> {
    pub(super) service: &'a Service,
    pub(super) store: Store,
    pub(super) published_before: Published,
    pub(super) publisher: RebuildRelay<'a>,
}

pub struct Summary {
    pub waiting: i64,
    pub published: usize,
    /// What retention has removed, and what follows from that.
    pub unrecoverable: Vec<String>,
}

impl<'a> Rebuild<'a> {
    /// Waits for `timeout` for a store that is not yet usable.
    pub async fn run(
        service: &'a Service,
        timeout: Millis,
        accept_gap: bool,
    ) -> Result<Summary, ServiceError> {
        let (kafka, rules) = (&service.kafka, &service.state.config.rules);
        retry_while_unavailable(timeout, async || Ok(service.connector.inspect().await?)).await?;
        kafka.ensure_topics(service.creation).await?;
        service.describe_topics().await?;
        let (mut store, journal) = retry_while_unavailable(timeout, async || {
            let journal = Journal::read(kafka)?;
            Ok((take(service, &journal).await?, journal))
        })
        .await?;
        let StoreToken { shards, epoch, .. } = store.token();

        // The time first, as for any frontier.
        let time = store.now();
        let ranges = kafka.offset_reader()?.input_ranges()?;
        let (ends, mut unrecoverable) =
            gaps::check(service, &mut store, &ranges, journal.store.is_some(), accept_gap).await?;
        kafka.sink().send(&[JournalRecord::Store { shards, epoch }.message()])?;
        for (name, id) in &journal.names {
            if let Some(definition) = journal.contents.get(id) {
                store.define(name, definition, Load::Always).await?;
            }
        }

        kafka.ensure_relay_topic(shards, service.creation).await?;
        let publisher = RebuildRelay::join(service, shards).await?;
        let mut rebuild =
            Self { service, store, published_before: Published::default(), publisher };
        rebuild.read_published().await?;
        rebuild.publish().await?;
        rebuild.restore_history(time - rules.history).await?;

        let (commands, events): (Offsets, Offsets) = ends
            .into_iter()
            .partition(|(partition, _)| partition.topic == kafka.options.topics.commands);
        let mut resolved = commands.clone();
        resolved.extend(
            kafka
                .input(Role::Commands)?
                .committed(&commands.keys().cloned().collect::<Vec<_>>())?,
        );
        rebuild
            .replay(Some(CommandApplier::replaying(journal, resolved)), commands, Frontier::UNKNOWN)
            .await?;
        rebuild.replay(None, events, Frontier { commands: time, all: Timestamp::MIN }).await?;

        info!("firing the timers that are due");
        let mut busy: Vec<_> = rebuild.store.shards().collect();
        while !busy.is_empty() {
            (busy, _) = rebuild
                .store
                .fire_timers(&busy, Frontier { commands: time, all: time }, rules)
                .await?;
            rebuild.publish().await?;
        }

        let status = rebuild.store.read_status().await?;
        rebuild.store.make_durable().await?;
        let (published, withheld) = rebuild.publisher.finish(&status, epoch).await?;
        rebuild.store.set_mode(Mode::Serving).await?;
        unrecoverable.extend(withheld);
        Ok(Summary {
            waiting: status.shards.iter().map(|shard| shard.waiting).sum(),
            published,
            unrecoverable,
        })
    }

    pub(super) async fn publish(&mut self) -> Result<(), ServiceError> {
        self.publisher.drain(&mut self.store, &self.published_before).await
    }
}

/// Tries again while the store is unavailable. One that needs a rebuild often is: it may be loading
/// its snapshot, and after that, or a promotion, it seems for a while to lack a replica.
async fn retry_while_unavailable<T>(
    timeout: Millis,
    attempt: impl AsyncFn() -> Result<T, ServiceError>,
) -> Result<T, ServiceError> {
    let give_up = Instant::now() + Duration::from(timeout);
    loop {
        match attempt().await {
            Err(ServiceError::Store(StoreError::Unavailable(why))) if Instant::now() < give_up => {
                info!("{why}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}

/// Gives the store a token with a new epoch, which stops every instance, and any other rebuild.
async fn take(service: &Service, journal: &Journal) -> Result<Store, ServiceError> {
    let mut backend = service.connector.connect().await?;
    let (journaled, shards) = journal.store.unwrap_or((0, service.shards));
    let mut tokens = read_tokens(&mut *backend, shards).await?;
    let last = tokens.iter().flatten().map(|token| token.epoch).fold(journaled, Ord::max);
    let epoch = (backend.now().0 as u64).max(last + 1);
    let token = StoreToken { shards: tokens.len() as u16, epoch, mode: Mode::Rebuilding };
    // An instance may be marking the store as lost at the same time.
    while tokens.iter().any(|found| *found != Some(token)) {
        tokens = token.write(&mut *backend, &tokens).await?;
    }
    Ok(Store::new(backend, token))
}
