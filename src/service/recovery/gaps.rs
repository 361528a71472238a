//! Whether Kafka still has the input that comes after the state.

use crate::base::{Offsets, Source};
use crate::kafka::{BrokerError, Kafka, OffsetRanges, ends};
use crate::store::{StoreStatus, greatest};

/// Input that is gone before every shard had it.
pub struct Gap {
    pub message: String,
    /// The partition's first offset that Kafka has.
    pub from: Source,
    /// It is not the partition that the state knows under its name.
    pub is_replaced: bool,
}

pub fn find(
    kafka: &dyn Kafka,
    status: &StoreStatus,
    ranges: &OffsetRanges,
) -> Result<Vec<Gap>, BrokerError> {
    let most: Offsets = greatest(status.shards.iter().map(|shard| &shard.applied));
    let mut gaps = Vec::new();
    for (partition, end) in ends(ranges)? {
        let Some(&had) = most.get(&partition) else { continue };
        let start = ranges[&partition].start;
        let next = status
            .shards
            .iter()
            .filter_map(|shard| shard.applied.get(&partition))
            .fold(had, |a, &b| a.min(b));
        let loss = match partition.topic == kafka.topics().commands {
            true => "any activity registered there must be registered again",
            false => "any activity still waiting for an event there needs it raised again",
        };
        let message = match () {
            () if had > end => format!(
                "{partition} is not the partition of which {had} offsets were applied, and is read from its start"
            ),
            () if next < start => format!(
                "retention removed offsets {next} to {} of {partition}, so {loss}",
                start - 1
            ),
            () => continue,
        };
        gaps.push(Gap {
            message,
            from: Source { partition, offset: start },
            is_replaced: had > end,
        });
    }
    Ok(gaps)
}

/// A rebuild needs every topic, and no retry brings back one that is missing.
pub fn input_ranges(kafka: &dyn Kafka) -> Result<OffsetRanges, BrokerError> {
    kafka.input_ranges().or_else(|error| {
        for topic in kafka.topics().inputs() {
            if !kafka.has_topic(topic)? {
                return Err(BrokerError::Misconfigured(error.to_string()));
            }
        }
        Err(error)
    })
}
