//! Restoring the store from Kafka, on top of whatever it still has.
//!
//! The input is replayed through the ordinary steps. What keeps that from publishing anything
//! twice is the output topics themselves: they are read first, and decide what is left to send.
//! Each step can be repeated, and instances stay out until the last, so it may stop anywhere.

use tracing::info;

use super::gaps;
use super::progress::ProgressLog;
use super::published::Published;
use super::relay::RebuildRelay;
use crate::domain::{Frontier, Offsets, Timestamp};
use crate::kafka::{Kafka, Role};
use crate::service::ServiceError;
use crate::service::apply::{BatchContext, CommandApplier, Refusals, events};
use crate::service::journal::{Journal, JournalRecord, read_tokens};
use crate::service::state::InstanceState;
use crate::store::{Backend, Checkpoint, Load, Mode, Shard, Store, StoreError, StoreToken};
use crate::wire;

pub struct Rebuild<'a> {
    state: &'a InstanceState,
    kafka: &'a dyn Kafka,
    store: Store,
    published: Published,
    relay: RebuildRelay<'a>,
}

pub struct Summary {
    pub waiting: i64,
    pub published: usize,
    /// What retention has removed, and what follows from that.
    pub unrecoverable: Vec<String>,
}

impl<'a> Rebuild<'a> {
    /// `store` is from [`take_store`].
    pub async fn run(
        state: &'a InstanceState,
        kafka: &'a dyn Kafka,
        mut store: Store,
        journal: Journal,
        accept_gap: bool,
    ) -> Result<Summary, ServiceError> {
        let rules = &state.config.rules;
        let StoreToken { shards, epoch, .. } = store.token();

        // The time first, as for any frontier.
        let time = store.now();
        let ranges = kafka.input_ranges()?;
        let (ends, mut unrecoverable) =
            gaps::check(kafka, &mut store, &ranges, journal.store.is_some(), accept_gap).await?;
        kafka.sink().send(&[JournalRecord::Store { shards, epoch }.message()])?;
        for (name, id) in &journal.names {
            if let Some(definition) = journal.contents.get(id) {
                store.define(name, definition, Load::Always).await?;
            }
        }

        let mut relay = RebuildRelay::join(&state.config, kafka, &mut store).await?;
        let mut published = Published::default();
        published.read(kafka, &mut store, rules, &mut || relay.keep_membership()).await?;
        relay.drain(&mut store, &published).await?;
        let since = time - rules.history;
        published
            .restore_history(since, kafka, &mut store, rules, &mut || relay.keep_membership())
            .await?;
        let mut rebuild = Self { state, kafka, store, published, relay };

        let (commands, events): (Offsets, Offsets) =
            ends.into_iter().partition(|(partition, _)| partition.topic == kafka.topics().commands);
        let mut resolved = commands.clone();
        let partitions: Vec<_> = commands.keys().cloned().collect();
        resolved.extend(kafka.input(Role::Commands)?.committed(&partitions)?);
        rebuild
            .replay(Some(CommandApplier::replaying(journal, resolved)), commands, Frontier::UNKNOWN)
            .await?;
        rebuild.replay(None, events, Frontier { commands: time, all: Timestamp::MIN }).await?;

        info!("firing the timers that are due");
        let mut busy: Vec<_> = rebuild.store.shards().collect();
        while !busy.is_empty() {
            let frontier = Frontier { commands: time, all: time };
            (busy, _) = rebuild.store.fire_timers(&busy, frontier, rules).await?;
            rebuild.publish().await?;
        }

        let status = rebuild.store.read_status().await?;
        rebuild.store.make_durable().await?;
        let (published, withheld) = rebuild.relay.finish(&mut rebuild.store, &status).await?;
        rebuild.store.set_mode(Mode::Serving).await?;
        unrecoverable.extend(withheld);
        Ok(Summary {
            waiting: status.shards.iter().map(|shard| shard.waiting).sum(),
            published,
            unrecoverable,
        })
    }

    async fn publish(&mut self) -> Result<(), ServiceError> {
        self.relay.drain(&mut self.store, &self.published).await
    }

    /// Replays commands, or events if there is no `commands`, up to `ends`.
    async fn replay(
        &mut self,
        mut commands: Option<CommandApplier>,
        ends: Offsets,
        frontier: Frontier,
    ) -> Result<(), ServiceError> {
        let (state, rules) = (self.state, &self.state.config.rules);
        let mut status = self.store.read_status().await?;
        let mut reader = self.kafka.reader(&status.applied, ends.clone())?;
        let mut progress = ProgressLog::new(if commands.is_some() {
            "replaying commands"
        } else {
            "replaying events"
        });
        let mut sink = self.kafka.sink();
        let checkpoints = |offsets: Offsets| -> Vec<_> {
            offsets
                .into_iter()
                .map(|(partition, next)| Checkpoint { partition, seen: None, next, force: false })
                .collect()
        };
        while let Some(mut records) = progress.next(&mut *reader)? {
            if self.store.memory().await?.exceeds(100) {
                return Err(StoreError::Misconfigured(
                    "Redis is full; raise its maxmemory".to_owned(),
                )
                .into());
            }
            let reached =
                records.iter().map(|r| (r.source.partition.clone(), r.source.offset + 1)).collect();
            // What was refused stays so, though the reason, such as a full store, may have passed.
            records.retain(|record| {
                !self.published.has_refused(record)
                    || (commands.is_none() && events::is_partly_faulty(state, record))
            });
            let (store, sink) = (&mut self.store, &mut *sink);
            let mut batch = BatchContext {
                state,
                store,
                sink,
                status: &status,
                frontier,
                refusals: Refusals::default(),
            };
            if let Some(commands) = &mut commands {
                records.retain(|record| {
                    let command = record
                        .value
                        .as_ref()
                        .and_then(|value| wire::read_command(value, &rules.limits).ok());
                    command.zip(record.time).is_none_or(|(c, time)| {
                        !self.published.has_forgotten(c.activity_id(), time, rules.history)
                    })
                });
                commands.apply(&mut batch, &records).await?;
            } else {
                events::apply(&mut batch, &records).await?;
            }
            batch.send_refusals(&records).await?;
            status = self.store.save_checkpoints(&checkpoints(reached)).await?;
            self.publish().await?;
        }
        self.store.save_checkpoints(&checkpoints(ends)).await?;
        Ok(())
    }
}

/// Gives the store a token with a new epoch, which stops every instance, and any other rebuild.
pub async fn take_store(
    mut backend: Box<dyn Backend>,
    journal: &Journal,
    shards: Shard,
) -> Result<Store, ServiceError> {
    let (journaled, shards) = journal.store.unwrap_or((0, shards));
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
