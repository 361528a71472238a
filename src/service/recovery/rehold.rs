//! Holding again the events that the state has had, for the registrations that will look back to them.
//!
//! No timeline is given any of them here, nor any command of their triggers.

use std::sync::Arc;

use super::RebuildProgress;
use crate::base::{Offsets, Source, Timestamp};
use crate::kafka::{Kafka, OffsetRanges, Publisher};
use crate::service::ServiceError;
use crate::service::journal::{Journal, OutcomeSettings, SchemaFinder};
use crate::service::reader::holding::Holder;
use crate::service::reader::triggers::{self, replayed_firing};
use crate::service::reader::{ReadEvent, decode, hints, occurred};
use crate::service::state::{InstanceState, Pressure};
use crate::store::{Store, StoreError, greatest};

const BYTES_AT_ONCE: usize = 4 << 20;

pub struct Rehold<'a> {
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub journal: &'a Journal,
    pub progress: &'a RebuildProgress,
}

impl Rehold<'_> {
    /// The store still `holds` the events before those offsets. Returns what Kafka has lost of the others.
    pub async fn run(
        &self,
        store: &mut Store,
        (mut ranges, holds): (OffsetRanges, &Offsets),
        publisher: &mut dyn Publisher,
    ) -> Result<Vec<String>, ServiceError> {
        let Self { state, kafka, journal, progress } = *self;
        let (status, shards) = (store.read_status().await?, Vec::from_iter(store.shards()));
        let windows = store.windows(&shards).await?;
        let old = status
            .shards
            .iter()
            .map(|shard| Timestamp(shard.position.totals.expired_through))
            .min();
        let mut ends = greatest(status.shards.iter().map(|shard| &shard.applied));
        ends.retain(|partition, _| partition.topic != state.config.commands_topic);
        let latest = status.shards.iter().map(|shard| shard.position.totals.latest_event).max();
        let has_recent = latest > Some((store.now() - state.config.rules.event_window).0);
        let (mut from, mut lost) = (Offsets::new(), Vec::new());
        for (partition, end) in &mut ends {
            let first = windows.iter().map(|window| window.start(partition)).min().unwrap_or(0);
            let first = first.max(holds.get(partition).map_or(0, |&next| next));
            // The events of a topic that was taken out of the settings are held like any other.
            let topic = partition.topic.to_string();
            if first < *end
                && !ranges.contains_key(partition)
                && kafka.has_topic(&topic).unwrap_or(false)
            {
                ranges.extend(kafka.ranges(&[&topic])?);
            }
            let Some(range) = ranges.get(partition) else { continue };
            if first < *end {
                *end = range.known_end(partition)?.min(*end);
            }
            from.insert(partition.clone(), first.max(range.start));
            if has_recent && first < range.start.min(*end) {
                lost.push(format!(
                    "retention removed offsets {first} to {} of {partition}. Activities keep what they have \
                     counted, but no new one can look back to those events, and a repeat of one passes for new",
                    range.start - 1
                ));
            }
        }
        let (mut reader, mut schemas) =
            (kafka.reader(&from, ends)?, SchemaFinder::new(kafka, &state.config.schemas));
        progress.begin("holding recent events again", reader.total());
        let (mut settings, mut found) = (Arc::new(OutcomeSettings::of(&state.config)), Vec::new());
        let hold = async |store: &mut Store, settings: &OutcomeSettings, events| {
            let pressure = Pressure::read(store, &state.config).await?;
            if pressure.is_far_above_maxmemory() {
                return Err(StoreError::Misconfigured(
                    "Redis is full; raise its maxmemory".to_owned(),
                ));
            }
            // Readers give the news that a timeline may lack, since they read again all that it has not applied.
            let lost = Timestamp::MIN;
            let held =
                Holder { state, kafka, settings, old, lost, pressure }.hold(store, events).await?;
            let unmatched = held.groups.iter().filter(|group| !group.found.may_have_subscribers());
            let outside = old.unwrap_or(Timestamp::MIN);
            hints::hint_at_spellings(store, outside, &Vec::from_iter(unmatched)).await?;
            hints::hint_at_types(state, store, &settings.rules, &held.groups).await
        };
        while !reader.unfinished().is_empty() {
            let (records, mut events, mut bytes) =
                (reader.next_batch(state.config.batching.records)?, Vec::new(), 0);
            for record in records.iter().filter(|record| replayed_firing(record).is_none()) {
                let own =
                    journal.settings_at(&record.source)?.map_or(settings.clone(), |(own, _)| own);
                if !Arc::ptr_eq(&own, &settings) || bytes > BYTES_AT_ONCE {
                    hold(store, &settings, std::mem::take(&mut events)).await?;
                    (settings, bytes) = (own, 0);
                }
                schemas.find(&settings, record)?;
                // A record that is partly faulty still gives its other events.
                let _ = decode(&settings, &schemas.found, record, &mut found);
                let latest =
                    found.iter().filter_map(|event| event.time).max().unwrap_or(Timestamp::MIN);
                let source: &Source = &record.source;
                if !windows.iter().any(|window| window.was_refused(source, latest)) {
                    bytes += found
                        .iter()
                        .map(|event| event.data.as_ref().map_or(0, |data| data.len()))
                        .sum::<usize>();
                    for (number, event) in occurred(std::mem::take(&mut found), record).enumerate()
                    {
                        let fired =
                            triggers::fired(&triggers::fire(&settings, record, (number, &event)));
                        events.push(ReadEvent { event, fired });
                    }
                }
            }
            hold(store, &settings, events).await?;
            progress.advance(records.len() as i64);
            publisher.keep_membership()?;
        }
        Ok(lost)
    }
}
