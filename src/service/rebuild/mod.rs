//! Restoring the store from Kafka, on top of whatever it still has.
//!
//! The input is replayed through the ordinary steps. What keeps that from publishing anything
//! twice is the output topics themselves: they are read first, and decide what is left to send.
//! Each step can be repeated, and instances stay out until the last, so it may stop anywhere.

mod gaps;
mod past;
mod publish;
mod replay;

use std::time::{Duration, Instant};

use tracing::info;

use self::past::Past;
use self::publish::Publisher;
use super::commands::Commands;
use super::journal::{Journal, Line};
use super::start::read_stamps;
use super::{Fault, Service};
use crate::domain::{Frontier, Span, Timestamp};
use crate::kafka::{Offsets, Role};
use crate::store::{self, Load, Mode, Stamp, Store};

pub struct Rebuild<'a> {
    service: &'a Service,
    store: Store,
    past: Past,
    publisher: Publisher<'a>,
}

pub struct Summary {
    pub waiting: i64,
    pub published: usize,
    /// What retention has removed, and what follows from that.
    pub unrecoverable: Vec<String>,
}

impl<'a> Rebuild<'a> {
    /// Waits for `patience` for a store that is not yet usable.
    pub async fn run(
        service: &'a Service,
        patience: Span,
        accept_gap: bool,
    ) -> Result<Summary, Fault> {
        let (kafka, rules) = (&service.kafka, &service.shared.config.rules);
        patiently(patience, async || Ok(service.connector.inspect().await?)).await?;
        kafka.ensure_topics(service.creation).await?;
        service.describe_topics().await?;
        let (mut store, journal) = patiently(patience, async || {
            let journal = Journal::read(kafka)?;
            Ok((take(service, &journal).await?, journal))
        })
        .await?;
        let Stamp { shards, epoch, .. } = store.stamp();

        // The time first, as for any frontier.
        let time = store.now();
        let extents = kafka.surveyor()?.input_extents()?;
        let (ends, mut unrecoverable) =
            gaps::settle(service, &mut store, &extents, journal.store.is_some(), accept_gap)
                .await?;
        kafka.sink().send(&[Line::Store { shards, epoch }.message()])?;
        for (name, id) in &journal.names {
            if let Some(definition) = journal.contents.get(id) {
                store.define(name, definition, Load::Always).await?;
            }
        }

        kafka.ensure_relay_topic(shards, service.creation).await?;
        let publisher = Publisher::seat(service, shards).await?;
        let mut rebuild = Self { service, store, past: Past::default(), publisher };
        rebuild.read_past().await?;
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
            .replay(Some(Commands::replaying(journal, resolved)), commands, Frontier::UNKNOWN)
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

        let survey = rebuild.store.survey(&[]).await?;
        rebuild.store.make_durable().await?;
        let (published, withheld) = rebuild.publisher.finish(&survey, epoch).await?;
        rebuild.store.set_mode(Mode::Serving).await?;
        unrecoverable.extend(withheld);
        Ok(Summary {
            waiting: survey.shards.iter().map(|shard| shard.waiting).sum(),
            published,
            unrecoverable,
        })
    }

    async fn publish(&mut self) -> Result<(), Fault> {
        self.publisher.drain(&mut self.store, &self.past).await
    }
}

/// Tries again while the store is unavailable. One that needs a rebuild often is: it may be loading
/// its snapshot, and after that, or a promotion, it seems for a while to lack a replica.
async fn patiently<T>(
    patience: Span,
    attempt: impl AsyncFn() -> Result<T, Fault>,
) -> Result<T, Fault> {
    let give_up = Instant::now() + Duration::from(patience);
    loop {
        match attempt().await {
            Err(Fault::Store(store::Error::Unavailable(why))) if Instant::now() < give_up => {
                info!("{why}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}

/// Stamps the store with a new epoch, which stops every instance, and any other rebuild.
async fn take(service: &Service, journal: &Journal) -> Result<Store, Fault> {
    let mut backend = service.connector.connect().await?;
    let (journaled, shards) = journal.store.unwrap_or((0, service.shards));
    let mut stamps = read_stamps(&mut *backend, shards).await?;
    let last = stamps.iter().flatten().map(|stamp| stamp.epoch).fold(journaled, Ord::max);
    let epoch = (backend.now().0 as u64).max(last + 1);
    let stamp = Stamp { shards: stamps.len() as u16, epoch, mode: Mode::Rebuilding };
    // An instance may be marking the store as lost at the same time.
    while stamps.iter().any(|found| *found != Some(stamp)) {
        stamps = stamp.write(&mut *backend, &stamps).await?;
    }
    Ok(Store::new(backend, stamp))
}
