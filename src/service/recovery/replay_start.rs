//! Finding where a replay into an empty store may begin, and keeping that in the journal.
//!
//! Without it, a rebuild would need every record since the namespace began, and could not tell
//! whether those that retention has removed still mattered.

use std::collections::BTreeMap;

use super::content_time::ContentSearch;
use crate::domain::{Offsets, Partition, Timestamp};
use crate::kafka::{Kafka, ends};
use crate::service::ServiceError;
use crate::service::journal::{Journal, JournalRecord, ReplayStart, SchemaFinder};
use crate::service::state::{FrontierTracker, InstanceState};
use crate::store::Store;

/// `pause` is called between looks at the store, and says whether to go on.
pub async fn journal_replay_start(
    state: &InstanceState,
    kafka: &dyn Kafka,
    store: &mut Store,
    mut pause: impl AsyncFnMut() -> bool,
) -> Result<(), ServiceError> {
    let mut tracker = FrontierTracker::default();
    let applied = loop {
        let (sample, status) = (state.sample(), store.read_status().await?);
        tracker.advance(sample, &status, state.command_sources());
        if tracker.frontier.all > Timestamp::MIN {
            break status.applied;
        } else if !pause().await {
            return Ok(());
        }
    };
    // An activity that is not counted here has closed, so it is in an outbox, or is published.
    let oldest = store.oldest_waiting().await?.unwrap_or(Timestamp::MAX);
    let pushed = store.read_status_with_queues().await?.pushed();
    loop {
        let status = store.read_status().await?;
        if store.shards().all(|shard| status.has_cleared(shard, &pushed)) {
            break;
        } else if !pause().await {
            return Ok(());
        }
    }

    let (journal, ranges) = (Journal::read(kafka)?, kafka.input_ranges()?);
    let last = journal.replay_start.as_ref();
    // A rebuild leaves no checkpoint of a partition that is no longer read, and no longer needed.
    let applied: Offsets =
        last.iter().flat_map(|last| last.applied.clone()).chain(applied).collect();
    let rules = journal.longest_periods(state.config.rules, &applied);
    let waiting_since = oldest.min(tracker.frontier.all - rules.tolerance);
    // A cancel counts for a history period before its registration. An event counts for a window
    // before it, unless it repeats the id of one that came up to a window earlier still. With triggers,
    // it may give a cancel.
    let commands_from = waiting_since - rules.history - rules.tolerance;
    let mut events_from = rules.outside_window(waiting_since) - rules.event_window;
    if !state.config.triggers.is_empty() || journal.has_triggers(&applied) {
        events_from = events_from.min(commands_from - rules.event_window);
    }
    let [commands, events] =
        [commands_from, events_from].map(|time| kafka.offsets_at(&ranges, time));
    let (commands, mut events, ends) = (commands?, events?, ends(&ranges)?);
    let schemas = SchemaFinder::new(kafka, &state.config.schemas);
    let search = ContentSearch { kafka, journal: &journal, schemas, time: events_from, pause };
    if !search.correct(&mut events, &ranges, &applied).await? {
        return Ok(());
    }

    let retired_at = |partition: &Partition| {
        last.and_then(|last| last.retired.get(partition).copied()).unwrap_or(store.now())
    };
    let retired = applied.keys().filter(|partition| !ranges.contains_key(partition));
    let retired: BTreeMap<_, _> =
        retired.map(|partition| (partition.clone(), retired_at(partition))).collect();
    let first_needed = |(partition, &next): (&Partition, &i64)| {
        let before = journal.first_needed(partition);
        let found = ranges.get(partition).map(|range| {
            let by_time =
                if partition.topic == kafka.topics().commands { &commands } else { &events };
            let found = by_time.get(partition).map_or(ends[partition], |&found| found);
            // If retention has passed the last start, only an older record that it has left shows
            // that it took nothing newer.
            if before >= range.start || found > range.start { found.min(next) } else { before }
        });
        let expired = retired.get(partition).is_some_and(|&at| at < events_from);
        (partition.clone(), found.unwrap_or(if expired { next } else { before }).max(before))
    };
    let start = ReplayStart {
        offsets: applied.iter().map(first_needed).collect(),
        applied,
        waiting_since,
        retired,
    };
    if last.is_none_or(|last| (&last.offsets, &last.retired) != (&start.offsets, &start.retired)) {
        kafka.sink().send(&[JournalRecord::ReplayStart(start).message()])?;
    }
    Ok(())
}
