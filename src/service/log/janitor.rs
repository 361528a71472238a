//! Deleting the records that snapshots have replaced.
//!
//! Their keys are read from the topic, and not remembered. That also finds the records of owners that
//! died or were too late, and of earlier generations.

use super::LogKey;
use crate::base::{Partition, Source};
use crate::kafka::{Kafka, Message, Topic};
use crate::service::ServiceError;
use crate::service::journal::{Journal, JournalRecord};

/// Writes a tombstone for each, for as long as `go_on` says so. It may stop anywhere.
pub fn delete_replaced(
    kafka: &dyn Kafka,
    mut go_on: impl FnMut() -> bool,
) -> Result<(), ServiceError> {
    let (journal, topic) = (Journal::read(kafka)?, &kafka.topics().state);
    let (Some(generation), mut sink) = (journal.generation, kafka.sink()) else { return Ok(()) };
    let replaced = journal.replaced_snapshots().map(|key| tombstone(Topic::Journal, key.clone()));
    sink.send(&Vec::from_iter(replaced))?;
    for (partition, range) in kafka.ranges(&[topic])? {
        let Partition { number, .. } = partition;
        let own = (0..generation.shards).filter(|&shard| generation.partition(shard) == number);
        let needed_from = own.map(|shard| journal.log_start(shard).offset).min();
        let end = needed_from.unwrap_or(0).min(range.end.unwrap_or(0));
        // An offset past the end is from a topic that has since been replaced.
        let deleted = journal.deleted.get(&partition).filter(|&&offset| offset <= end);
        let from = deleted.map_or(range.start, |&offset| offset.max(range.start));
        if from >= end {
            continue;
        }
        let [from, to] = [from, end].map(|offset| [(partition.clone(), offset)].into());
        let mut reader = kafka.reader(&from, to)?;
        while !reader.unfinished().is_empty() {
            let records = reader.next_batch(4096)?.into_iter();
            let keys = records
                .filter(|record| LogKey::of(record).is_some())
                .filter_map(|record| record.key);
            let tombstones = keys.map(|key| tombstone(Topic::State(number), key));
            sink.send(&Vec::from_iter(tombstones))?;
            if !go_on() {
                return Ok(());
            }
        }
        sink.send(&[
            JournalRecord::Deleted { before: Source { partition, offset: end } }.message()
        ])?;
    }
    Ok(())
}

fn tombstone(topic: Topic, key: Vec<u8>) -> Message {
    Message { topic, key: Some(key), value: Vec::new(), headers: Vec::new(), time: None }
}
