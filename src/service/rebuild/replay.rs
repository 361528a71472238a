//! Applying the input again, from the offsets that the store has noted.

use std::time::{Duration, Instant};

use tracing::info;

use super::Rebuild;
use crate::domain::Frontier;
use crate::kafka::{self, Offsets, Reader, Record};
use crate::service::commands::Commands;
use crate::service::ingest::Batch;
use crate::service::refusals::Refusals;
use crate::service::{Fault, events};
use crate::store::{self, Note};
use crate::wire;

/// Reads in batches, and logs how far it has got.
pub struct Meter {
    doing: &'static str,
    records: usize,
    logged: Option<Instant>,
}

impl Meter {
    pub fn new(doing: &'static str) -> Self {
        Self { doing, records: 0, logged: None }
    }

    pub fn next(&mut self, reader: &mut Reader) -> Result<Option<Vec<Record>>, kafka::Error> {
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
        mut commands: Option<Commands>,
        ends: Offsets,
        frontier: Frontier,
    ) -> Result<(), Fault> {
        let (shared, rules) = (&self.service.shared, &self.service.shared.config.rules);
        let mut survey = self.store.survey(&[]).await?;
        let mut reader = self.service.kafka.reader(&survey.applied, ends.clone())?;
        let mut meter =
            Meter::new(if commands.is_some() { "replaying commands" } else { "replaying events" });
        let mut sink = self.service.kafka.sink();
        let notes = |offsets: Offsets| -> Vec<_> {
            offsets
                .into_iter()
                .map(|(partition, next)| Note { partition, seen: None, next, force: false })
                .collect()
        };
        while let Some(mut records) = meter.next(&mut reader)? {
            if self.store.memory().await?.exceeds(100) {
                return Err(store::Error::Misconfigured(
                    "Redis is full; raise its maxmemory".to_owned(),
                )
                .into());
            }
            let reached =
                records.iter().map(|r| (r.source.partition.clone(), r.source.offset + 1)).collect();
            // What was refused stays so, though the reason, such as a full store, may have passed.
            records.retain(|record| {
                !self.past.has_refused(record)
                    || (commands.is_none() && events::is_partly_faulty(shared, record))
            });
            let (store, sink) = (&mut self.store, &mut *sink);
            let mut batch = Batch {
                shared,
                store,
                sink,
                survey: &survey,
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
                        !self.past.has_forgotten(c.activity_id(), time, rules.history)
                    })
                });
                commands.apply(&mut batch, &records).await?;
            } else {
                events::apply(&mut batch, &records).await?;
            }
            batch.send_refusals(&records).await?;
            survey = self.store.survey(&notes(reached)).await?;
            self.publish().await?;
        }
        self.store.survey(&notes(ends)).await?;
        Ok(())
    }
}
