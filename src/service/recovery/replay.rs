//! Applying the input again, from the offsets that the store has checkpointed.

use std::time::{Duration, Instant};

use tracing::info;

use super::rebuild::Rebuild;
use crate::domain::{Frontier, Offsets};
use crate::kafka::{BrokerError, Reader, Record};
use crate::service::ServiceError;
use crate::service::apply::{BatchContext, CommandApplier, Refusals, events};
use crate::store::{Checkpoint, StoreError};
use crate::wire;

/// Reads in batches, and logs how far it has got.
pub struct ProgressLog {
    doing: &'static str,
    records: usize,
    logged: Option<Instant>,
}

impl ProgressLog {
    pub fn new(doing: &'static str) -> Self {
        Self { doing, records: 0, logged: None }
    }

    pub fn next(&mut self, reader: &mut Reader) -> Result<Option<Vec<Record>>, BrokerError> {
        if self.logged.is_none_or(|logged| logged.elapsed() >= Duration::from_secs(2)) {
            info!("{}: {} of about {} records", self.doing, self.records, reader.total);
            self.logged = Some(Instant::now());
        }
        let records = reader.next_batch(4096)?;
        self.records += records.len();
        Ok(Some(records).filter(|records| !records.is_empty()))
    }
}

impl Rebuild<'_> {
    /// Replays commands, or events if there is no `commands`, up to `ends`.
    pub(super) async fn replay(
        &mut self,
        mut commands: Option<CommandApplier>,
        ends: Offsets,
        frontier: Frontier,
    ) -> Result<(), ServiceError> {
        let (state, rules) = (&self.service.state, &self.service.state.config.rules);
        let mut status = self.store.read_status().await?;
        let mut reader = self.service.kafka.reader(&status.applied, ends.clone())?;
        let mut progress = ProgressLog::new(if commands.is_some() {
            "replaying commands"
        } else {
            "replaying events"
        });
        let mut sink = self.service.kafka.sink();
        let checkpoints = |offsets: Offsets| -> Vec<_> {
            offsets
                .into_iter()
                .map(|(partition, next)| Checkpoint { partition, seen: None, next, force: false })
                .collect()
        };
        while let Some(mut records) = progress.next(&mut reader)? {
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
                !self.published_before.has_refused(record)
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
                        !self.published_before.has_forgotten(c.activity_id(), time, rules.history)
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
