//! Changing the number of shards, by a replay into an empty store.

use super::replay_start::journal_replay_start;
use crate::kafka::Kafka;
use crate::service::ServiceError;
use crate::service::journal::{Journal, JournalRecord};
use crate::service::state::InstanceState;
use crate::store::{Mode, Shard, Store, StoreError};

/// Journals the new number, unless Kafka lacks input that a waiting activity needs. `store` has
/// just been rebuilt with `state`. Whoever takes it next empties it, so a crash from here on leaves
/// an ordinary rebuild to finish the change.
pub async fn commit_to_shards(
    state: &InstanceState,
    kafka: &dyn Kafka,
    store: &mut Store,
    shards: Shard,
) -> Result<(), ServiceError> {
    journal_replay_start(state, kafka, store, async || false).await?;
    let journal = Journal::read(kafka)?;
    let (applied, mut ranges) = (store.read_status().await?.applied, kafka.input_ranges()?);
    let mut missing = Vec::new();
    for (partition, &next) in &applied {
        // A topic that was taken out of the settings may still be needed.
        let topic = partition.topic.to_string();
        if !ranges.contains_key(partition) && kafka.has_topic(&topic)? {
            ranges.extend(kafka.ranges(&[&topic])?);
        }
        let (needed, start) = (
            journal.first_needed(partition),
            ranges.get(partition).map_or(next, |range| range.start.min(next)),
        );
        missing.extend(
            (needed < start).then(|| format!("offsets {needed} to {} of {partition}", start - 1)),
        );
    }
    if !missing.is_empty() {
        store.set_mode(Mode::Serving).await?;
        return Err(StoreError::Misconfigured(format!(
            "the store keeps its {} shards, because Kafka no longer has {}, which waiting activities \
             may need. Try again once the oldest activities have ended",
            store.token().shards,
            missing.join(", ")
        ))
        .into());
    }
    let epoch = store.token().epoch + 1;
    Ok(kafka.sink().send(&[JournalRecord::Store { shards, epoch }.message()])?)
}
