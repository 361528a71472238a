//! Finding the input that the store needs and Kafka no longer has.

use tracing::warn;

use crate::domain::{Offsets, Partition};
use crate::kafka::{BrokerError, Kafka, OffsetRanges};
use crate::service::ServiceError;
use crate::store::{Checkpoint, Store};

/// Checkpoints for every partition an offset that Kafka has, or fails if that skips something and the
/// operator has not accepted that. Returns the partitions' ends, and what was skipped.
pub async fn check(
    kafka: &dyn Kafka,
    store: &mut Store,
    ranges: &OffsetRanges,
    same_kafka: bool,
    accept: bool,
) -> Result<(Offsets, Vec<String>), ServiceError> {
    let applied = store.read_status().await?.applied;
    let (mut ends, mut gaps, mut checkpoints) = (Offsets::new(), Vec::new(), Vec::new());
    for (partition, range) in ranges {
        let end = range.end.ok_or_else(|| {
            BrokerError::Unavailable(format!("the partition {partition} has no leader"))
        })?;
        ends.insert(partition.clone(), end);
        let next = applied.get(partition).map_or(0, |&next| next);
        let replaced = next > end || (next > 0 && !same_kafka);
        if replaced {
            gaps.push(format!("{partition} is not the partition of which {next} offsets were applied, and is read from its start"));
        } else if next < range.start {
            let (last, loss) = (range.start - 1, consequence(kafka, partition));
            gaps.push(format!(
                "retention removed offsets {next} to {last} of {partition}, so {loss}"
            ));
        }
        // A checkpoint that is not forced leaves alone the shards that are further on.
        let next = if replaced { range.start } else { next.max(range.start) };
        checkpoints.push(Checkpoint {
            partition: partition.clone(),
            seen: None,
            next,
            force: replaced,
        });
    }
    if !gaps.is_empty() && !accept {
        return Err(ServiceError::Gap(gaps.join("; ")));
    }
    // Said now as well as at the end: after these checkpoints, a second try finds no gap to report.
    gaps.iter().for_each(|gap| warn!("unrecoverable: {gap}"));
    store.save_checkpoints(&checkpoints).await?;
    Ok((ends, gaps))
}

fn consequence(kafka: &dyn Kafka, partition: &Partition) -> &'static str {
    if partition.topic == kafka.topics().commands {
        "any activity registered there that was still waiting must be registered again"
    } else {
        "any activity still waiting for an event there needs it raised again"
    }
}
