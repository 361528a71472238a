//! Leaving the large data of held events in Kafka, and reading it from there when it is needed.

use std::collections::{BTreeMap, BTreeSet};

use super::decoding::decode;
use crate::domain::{Data, Digest, Millis, Occurrence, Rules, Source, Timestamp};
use crate::kafka::{Kafka, Record};
use crate::service::ServiceError;
use crate::service::journal::{Journal, OutcomeSettings, SchemaFinder};
use crate::service::state::SchemaCache;

/// An event stays held until commands are read a window past it. This allows for an outage.
const MARGIN: Millis = Millis::seconds(24 * 3600);

/// Whether the event's topic is sure to keep it for as long as it is held.
pub fn is_in_kafka(kafka: &dyn Kafka, event: &Occurrence, rules: &Rules, now: Timestamp) -> bool {
    let kept_until = event.time + kafka.sure_retention(&event.source.partition.topic);
    kept_until >= now.max(event.time) + rules.event_window + MARGIN
}

/// Loads what is unloaded. Data that Kafka no longer has becomes omitted. Returns the time and
/// the source of the latest such event.
pub fn load<'a>(
    kafka: &dyn Kafka,
    schemas: &SchemaCache,
    settings: &OutcomeSettings,
    events: impl IntoIterator<Item = &'a mut Occurrence>,
) -> Result<Option<(Timestamp, Source)>, ServiceError> {
    let events: Vec<_> = events.into_iter().filter(|e| e.data.unloaded().is_some()).collect();
    if events.is_empty() {
        return Ok(None);
    }
    let sources: BTreeSet<_> = events.iter().map(|event| event.source.clone()).collect();
    let mut records = kafka.fetch(&sources)?;
    let (mut found, finder) = (BTreeMap::new(), &mut SchemaFinder::new(kafka, schemas));
    for record in &records {
        match add_data(&mut found, finder, settings, record) {
            // The settings that were used need only the journal.
            Err(ServiceError::Registry(_)) => {}
            other => other?,
        }
    }

    // The source's mapping may have changed since. The journal has the one that was used.
    let lacking = events.iter().filter(|event| find(&found, event).is_none());
    let lacking: BTreeSet<_> = lacking.map(|event| &event.source).collect();
    records.retain(|record| lacking.contains(&record.source));
    if !records.is_empty() {
        let journal = Journal::read(kafka)?;
        for record in &records {
            if let Some((settings, _)) = journal.settings_at(&record.source)? {
                add_data(&mut found, finder, &settings, record)?;
            }
        }
    }

    let mut gone = None;
    for event in events {
        event.data = find(&found, event).cloned().unwrap_or_else(|| {
            gone = gone.take().max(Some((event.time, event.source.clone())));
            Data::Omitted
        });
    }
    Ok(gone)
}

type DataByDigest = BTreeMap<Digest, Data>;

fn find<'a>(found: &'a DataByDigest, event: &Occurrence) -> Option<&'a Data> {
    found.get(&event.data.large()?.digest)
}

fn add_data(
    found: &mut DataByDigest,
    finder: &mut SchemaFinder,
    settings: &OutcomeSettings,
    record: &Record,
) -> Result<(), ServiceError> {
    finder.find(settings, record)?;
    let mut events = Vec::new();
    // A record that is partly faulty still gives the events that were held.
    let _ = decode(settings, &finder.found, record, &mut events);
    let all = events.into_iter().filter_map(|event| event.data.map(Data::new));
    found.extend(all.filter_map(|data| Some((data.large()?.digest, data))));
    Ok(())
}
