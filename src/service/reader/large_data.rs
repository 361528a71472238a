//! Leaving the large data of held events in Kafka, and reading it from there when it is needed.

use std::collections::{BTreeMap, BTreeSet};

use super::decoding::{decode, occurred};
use crate::base::{Data, Digest, Millis, Occurrence, Source, Timestamp};
use crate::kafka::{Kafka, Record};
use crate::rules::Rules;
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
            other => drop(other?),
        }
    }

    // The source's mapping may have changed since. The journal has the one that was used.
    let lacking = events.iter().filter(|event| find(&found, event).is_none());
    let lacking: BTreeSet<_> = lacking.map(|event| &event.source).collect();
    records.retain(|record| lacking.contains(&record.source));
    let mut read_anew = BTreeMap::new();
    if !records.is_empty() {
        let journal = Journal::read(kafka)?;
        for record in &records {
            if let Some((settings, _)) = journal.settings_at(&record.source)? {
                let read = add_data(&mut found, finder, &settings, record)?;
                read_anew.insert(&record.source, read);
            }
        }
    }

    let mut gone = None;
    for event in events {
        let data = find(&found, event).or_else(|| only_fit(read_anew.get(&event.source)?, event));
        event.data = data.cloned().unwrap_or_else(|| {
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

/// An earlier release may have made other JSON of the same record, so that no digest fits. The
/// data is then that of the record's events which are otherwise like `event`, if they agree.
fn only_fit<'a>(read: &'a [Occurrence], event: &Occurrence) -> Option<&'a Data> {
    let is_alike = |other: &&Occurrence| {
        let (own, others) = ((&event.id, &event.raised_by), (&other.id, &other.raised_by));
        other.order() == event.order() && own == others && other.data != Data::Absent
    };
    let mut fits = read.iter().filter(is_alike).map(|other| &other.data);
    fits.next().filter(|&first| fits.all(|other| other == first))
}

/// Returns the record's events.
fn add_data(
    found: &mut DataByDigest,
    finder: &mut SchemaFinder,
    settings: &OutcomeSettings,
    record: &Record,
) -> Result<Vec<Occurrence>, ServiceError> {
    finder.find(settings, record)?;
    let mut events = Vec::new();
    // A record that is partly faulty still gives the events that were held.
    let _ = decode(settings, &finder.found, record, &mut events);
    let events = Vec::from_iter(occurred(events, record).map(|(_, event, _)| event));
    found
        .extend(events.iter().filter_map(|one| Some((one.data.large()?.digest, one.data.clone()))));
    Ok(events)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fixture::{event, event_with};

    #[test]
    fn data_that_now_decodes_otherwise_is_taken_only_from_the_same_event() {
        let held = event_with(5, r#""LxI=""#);
        let (same, later) = (event_with(5, "120.50"), event_with(6, "1"));
        let other_id = Occurrence { id: Some("e".into()), ..event_with(5, "2") };
        let others = [later, other_id, event(5)];
        assert_eq!(only_fit(&others, &held), None);
        let with_same = [&others[..], &[same.clone(), same.clone()]].concat();
        assert_eq!(only_fit(&with_same, &held), Some(&same.data));
        assert_eq!(only_fit(&[same, event_with(5, "3")], &held), None);
    }
}
