//! Finding the input that the store needs and Kafka no longer has.

use tracing::warn;

use crate::domain::Partition;
use crate::kafka::{self, Extents, Offsets};
use crate::service::{Fault, Service};
use crate::store::{Note, Store};

/// Notes for every partition an offset that Kafka has, or fails if that skips something and the
/// operator has not accepted that. Returns the partitions' ends, and what was skipped.
pub async fn settle(
    service: &Service,
    store: &mut Store,
    extents: &Extents,
    same_kafka: bool,
    accept: bool,
) -> Result<(Offsets, Vec<String>), Fault> {
    let applied = store.survey(&[]).await?.applied;
    let (mut ends, mut gaps, mut notes) = (Offsets::new(), Vec::new(), Vec::new());
    for (partition, extent) in extents {
        let end = extent.end.ok_or_else(|| {
            kafka::Error::Unavailable(format!("the partition {partition} has no leader"))
        })?;
        ends.insert(partition.clone(), end);
        let next = applied.get(partition).map_or(0, |&next| next);
        let replaced = next > end || (next > 0 && !same_kafka);
        if replaced {
            gaps.push(format!("{partition} is not the partition of which {next} offsets were applied, and is read from its start"));
        } else if next < extent.start {
            let (last, loss) = (extent.start - 1, consequence(service, partition));
            gaps.push(format!(
                "retention removed offsets {next} to {last} of {partition}, so {loss}"
            ));
        }
        // A note that is not forced leaves alone the shards that are further on.
        let next = if replaced { extent.start } else { next.max(extent.start) };
        notes.push(Note { partition: partition.clone(), seen: None, next, force: replaced });
    }
    if !gaps.is_empty() && !accept {
        return Err(Fault::Gap(gaps.join("; ")));
    }
    // Said now as well as at the end: after these notes, a second try finds no gap to report.
    gaps.iter().for_each(|gap| warn!("unrecoverable: {gap}"));
    store.survey(&notes).await?;
    Ok((ends, gaps))
}

fn consequence(service: &Service, partition: &Partition) -> &'static str {
    if partition.topic == service.kafka.options.topics.commands {
        "any activity registered there that was still waiting must be registered again"
    } else {
        "any activity still waiting for an event there needs it raised again"
    }
}
