//! Finding the events that the rebuild after a migration must hold again.
//!
//! The old tables of keys cannot be converted, since format 2 kept only a hash of each key.

use std::collections::BTreeSet;

use crate::base::{Offsets, Partition, Source, Timestamp};
use crate::kafka::{Kafka, OffsetRanges, Publisher, ends, starts};
use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::service::recovery::seed::Ledger;
use crate::service::recovery::{Rebuild, gaps};
use crate::store::Window;

/// A ledger with only what is about held events. Every shard has `applied` the input before those offsets,
/// and no pending command `looks_back_to` an earlier time.
pub fn held_events(
    Rebuild { state, kafka, .. }: Rebuild<'_>,
    journal: &Journal,
    applied: &Offsets,
    (now, looks_back_to): (Timestamp, Timestamp),
    publisher: &mut dyn Publisher,
) -> Result<Ledger, ServiceError> {
    let (config, rules) = (&state.config, &state.config.rules);
    let ranges = gaps::input_ranges(kafka)?;
    // After a long stop, or in a backlog, the unread registrations look back from long ago.
    let frontier = first_unread(kafka, &ranges, applied, publisher)?.min(now);
    let expired = rules.outside_window(frontier).min(rules.read_through(looks_back_to));
    // Whether a held event is a repeat depends on the window before it.
    let time = (expired - rules.event_window).max(Timestamp(0));
    let by_timestamp = kafka.offsets_at(&ranges, time)?;

    let latest = now + rules.limits.clock_ahead;
    let mut window = Window { is_cut: true, ..Window::default() };
    let mut from = Offsets::new();
    for (partition, &next) in applied.iter().filter(|(own, _)| own.topic != config.commands_topic) {
        let least = journal.replay_start.get(partition).map_or(0, |&offset| offset);
        let last = Source { partition: partition.clone(), offset: next - 1 };
        // Format 1 journaled no settings, and had no source with the time in its content.
        let settings = journal.settings_at(&last)?;
        let reads_time =
            settings.is_some_and(|(s, _)| s.sources.decoder(&partition.topic).reads_time());
        let can_search = ranges.contains_key(partition) && !reads_time;
        let found = by_timestamp.get(partition).map_or(next, |&offset| offset.min(next));
        from.insert(partition.clone(), if can_search { found } else { least });
        // An event that is too far ahead even now was refused when it was read.
        window.refused.push((partition.clone(), 0..next, latest));
    }
    window.stamps.push((time, from));
    Ok(Ledger { window, latest_event: latest.0, expired_through: expired.0, ..Ledger::default() })
}

/// The earliest timestamp among the first unread records of the partitions.
fn first_unread(
    kafka: &dyn Kafka,
    ranges: &OffsetRanges,
    applied: &Offsets,
    publisher: &mut dyn Publisher,
) -> Result<Timestamp, ServiceError> {
    let mut from = starts(ranges);
    for (partition, offset) in &mut from {
        *offset = applied.get(partition).map_or(*offset, |&next| next.max(*offset));
    }
    let mut reader = kafka.reader(&from, ends(ranges)?)?;
    let (mut seen, mut earliest) = (BTreeSet::<Partition>::new(), Timestamp::MAX);
    while reader.unfinished().keys().any(|partition| !seen.contains(partition)) {
        for record in reader.poll(256)? {
            if seen.insert(record.source.partition) {
                earliest = record.time.map_or(earliest, |time| time.min(earliest));
            }
        }
        reader.pause(&seen)?;
        publisher.keep_membership()?;
    }
    Ok(earliest)
}
