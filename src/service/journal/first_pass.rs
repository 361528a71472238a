//! Making sure that a record gives the same events each time that it is read.
//!
//! Before a reader first pushes a partition's events under some settings, the journal gets those.
//! Whoever reads the records again, after a crash or to hold them again, uses the journal's and not its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::settings::settings_id;
use super::{Journal, JournalRecord, OutcomeSettings};
use crate::base::{Offsets, Partition, Source};
use crate::kafka::{Kafka, Sink};
use crate::service::ServiceError;

pub struct FirstPass<'a> {
    kafka: &'a dyn Kafka,
    pub settings: Arc<OutcomeSettings>,
    /// The partitions that the journal knows to be read with those now.
    journaled: BTreeSet<Partition>,
    /// Read only when it is needed.
    journal: Option<Journal>,
}

impl<'a> FirstPass<'a> {
    pub fn new(kafka: &'a dyn Kafka, settings: OutcomeSettings) -> Self {
        Self { kafka, settings: Arc::new(settings), journaled: BTreeSet::new(), journal: None }
    }

    /// Call it when another reader may have had some partition since.
    pub fn forget(&mut self) {
        (self.journaled, self.journal) = Default::default();
    }

    /// The settings for the records from each of `starts` on, and the offset before which they hold.
    /// Some shard has had the records before the offsets in `pushed`.
    pub fn begin(
        &mut self,
        sink: &mut dyn Sink,
        starts: &[Source],
        pushed: &Offsets,
    ) -> Result<Vec<(Arc<OutcomeSettings>, i64)>, ServiceError> {
        let (mut plans, mut changing) = (Vec::new(), Vec::new());
        for from in starts {
            let mut plan = (self.settings.clone(), i64::MAX);
            if !self.journaled.contains(&from.partition) {
                let journal = self.journal.take().map_or_else(|| Journal::read(self.kafka), Ok)?;
                let earlier = self.journal.insert(journal).settings_at(from)?;
                match pushed.get(&from.partition).filter(|&&next| from.offset < next) {
                    Some(&next) => {
                        let (settings, until) = earlier.unwrap_or(plan);
                        plan = (settings, until.min(next));
                    }
                    None => changing.push((from, earlier)),
                }
            }
            plans.push(plan);
        }
        if !changing.is_empty() {
            let (json, mut records) = (self.settings.to_json(), Vec::new());
            let is_own = |(settings, until): &(Arc<OutcomeSettings>, i64)| {
                *until == i64::MAX && settings.to_json() == json
            };
            for (from, _) in
                changing.iter().filter(|(_, earlier)| !earlier.as_ref().is_some_and(is_own))
            {
                let (id, from) = (settings_id(&json), Source::clone(from));
                records.push(JournalRecord::SettingsUsed { id, from }.message());
            }
            records.splice(
                ..0,
                (!records.is_empty()).then(|| JournalRecord::Settings(json).message()),
            );
            sink.send(&records)?;
            self.journaled.extend(changing.into_iter().map(|(from, _)| from.partition.clone()));
        }
        Ok(plans)
    }
}
