//! Which input a rebuild must read, and whether Kafka still has it.

use tracing::warn;

use crate::domain::{Offsets, Partition, Source};
use crate::kafka::{BrokerError, Kafka, OffsetRange, OffsetRanges, Role, ends};
use crate::service::ServiceError;
use crate::service::journal::{Journal, JournalRecord};
use crate::store::{
    Checkpoint, Document, Marker, ReadProgress, Shard, Store, StoreStatus, Version,
};

/// The input to replay.
#[derive(Default)]
pub struct ReplayRanges {
    /// Each starts where the replay does.
    pub ranges: OffsetRanges,
    /// How far the first pass had got, as far as is known.
    pub reached: Offsets,
    /// What is missing, in words, each with the partition's first offset that Kafka has.
    pub gaps: Vec<(String, Source)>,
    /// Partitions that are not the ones that the store and the journal know under their names.
    replaced: Vec<Partition>,
    /// Partitions that are replayed from before their checkpoints.
    rewound: Vec<Partition>,
    /// Some shard may lack the subscriptions of queued commands that another has applied.
    pub lacks_subscriptions: bool,
}

impl ReplayRanges {
    /// Writes nothing.
    pub async fn find(
        kafka: &dyn Kafka,
        store: &mut Store,
        journal: &Journal,
    ) -> Result<Self, ServiceError> {
        let status = store.read_status().await?;
        let may_skip = can_learn_of_all_completions(kafka, store, &status).await?;
        let first_unapplied = |partition: &Partition| {
            let saved =
                status.shards.iter().filter_map(|s| s.checkpoints[Marker::Applied].get(partition));
            let skip_to = saved.min().filter(|_| !may_skip).map_or(i64::MAX, |&least| least);
            let start = journal.first_needed(partition).min(skip_to).max(journal.origin(partition));
            status.applied.get(partition).map_or(start, |&next| next.max(start))
        };
        let mut ranges = input_ranges(kafka)?;
        let mut found = Self::default();
        // Nodes of a cluster can come back from different times. One that is ahead has then swept
        // held events and ids which the records after the other's checkpoint need.
        let confirmed = status.confirmed_subscriptions();
        let is_uneven = !status.has_subscriptions(confirmed)
            || status
                .shards
                .iter()
                .any(|shard| shard.checkpoints[Marker::Applied] != status.applied);
        found.lacks_subscriptions = is_uneven && confirmed > 0;

        let changes = journal.last_settings_changes();
        let retired: Vec<_> = changes.keys().filter(|p| !ranges.contains_key(p)).collect();
        let mut committed = Offsets::new();
        for role in [Role::Commands, Role::Events] {
            let partitions = ranges
                .keys()
                .chain(retired.iter().copied())
                .filter(|p| role.reads(p, kafka.topics()));
            committed
                .extend(kafka.input(role)?.committed(&partitions.cloned().collect::<Vec<_>>())?);
        }
        // Asked again, so that no offset that was committed can lie past the end.
        ranges = input_ranges(kafka)?;
        // A topic that was taken out of the settings is replayed as far as it was read.
        for &partition in &retired {
            let applied_once =
                journal.replay_start.as_ref().and_then(|start| start.applied.get(partition));
            let end = committed
                .get(partition)
                .max(applied_once)
                .map_or(0, |&end| end)
                .max(changes[partition] + 1);
            if first_unapplied(partition) < end {
                let topic = partition.topic.to_string();
                let range = if kafka.has_topic(&topic)? {
                    kafka.ranges(&[&topic])?.remove(partition)
                } else {
                    None
                };
                let range = range.filter(|range| range.end.is_none_or(|now| now >= end));
                let start = range.map_or(end, |range| range.start.min(end));
                ranges.insert(partition.clone(), OffsetRange { start, end: Some(end) });
            }
        }

        for (partition, end) in ends(&ranges)? {
            let (next, start) = (first_unapplied(&partition), ranges[&partition].start);
            let once_had = [
                committed.get(&partition).copied(),
                changes.get(&partition).map(|from| from + 1),
                Some(next),
            ];
            let once_had = once_had.into_iter().flatten().max().unwrap_or(next);
            let replaced = once_had > end || (next > 0 && journal.store.is_none());
            let gap = if replaced {
                found.replaced.push(partition.clone());
                Some(format!(
                    "{partition} is not the partition of which {once_had} offsets were applied, and is read from its start"
                ))
            } else {
                let loss = consequence(kafka, &partition);
                (next < start).then(|| {
                    format!(
                        "retention removed offsets {next} to {} of {partition}, so {loss}",
                        start - 1
                    )
                })
            };
            found.gaps.extend(
                gap.map(|gap| (gap, Source { partition: partition.clone(), offset: start })),
            );
            // What retention has removed from before the checkpoint is no gap: it was applied.
            let earliest = journal.first_needed(&partition).max(start);
            let start = if replaced { start } else { next.max(start) };
            let reached = match (committed.get(&partition), changes.get(&partition)) {
                _ if replaced => start,
                (Some(&committed), change) if !retired.contains(&&partition) => {
                    committed.max(change.map_or(0, |from| from + 1))
                }
                // Nobody has read it, unless that was a release which journals no settings.
                (None, None) if !changes.is_empty() => start,
                _ => end,
            };
            found.reached.insert(partition.clone(), reached.max(start).min(end));
            let rewinds =
                is_uneven && earliest < start && Role::Events.reads(&partition, kafka.topics());
            found.rewound.extend(rewinds.then(|| partition.clone()));
            let start = if rewinds { earliest } else { start };
            found.ranges.insert(partition, OffsetRange { start, end: Some(end) });
        }
        Ok(found)
    }

    /// Sets the store's checkpoints to the start of the replay, which gives up the gaps for good.
    pub async fn save(&self, kafka: &dyn Kafka, store: &mut Store) -> Result<(), ServiceError> {
        let mut checkpoints = Vec::new();
        for (partition, range) in &self.ranges {
            // A checkpoint that is not forced leaves alone the shards that are further on.
            let (replaced, rewound) =
                (self.replaced.contains(partition), self.rewound.contains(partition));
            let force = replaced || rewound;
            let is_set = |&marker: &Marker| {
                marker == Marker::Applied || replaced || (rewound && marker == Marker::Watermark)
            };
            for marker in Marker::ALL
                .into_iter()
                .filter(|&marker| marker != Marker::Subscriptions)
                .filter(is_set)
            {
                let next = if marker == Marker::Applied { range.start } else { 0 };
                checkpoints.push(Checkpoint { force, ..Checkpoint::new(marker, partition, next) });
            }
        }
        // Said now as well as at the end, since a second try will find no gap to report.
        self.gaps.iter().for_each(|(gap, _)| warn!("unrecoverable: {gap}"));
        let origin = |(_, from): &(_, Source)| {
            JournalRecord::Origin {
                from: from.clone(),
                replaced: self.replaced.contains(&from.partition),
            }
            .message()
        };
        kafka.sink().send(&self.gaps.iter().map(origin).collect::<Vec<_>>())?;

        // Up to these offsets, the workers then take settings and definitions from the journal.
        let documents: Vec<_> = self.reached.keys().map(Document::ReadProgress).collect();
        let known = store.read_documents::<ReadProgress>(&documents).await?;
        let reading = |((partition, &reached), (_, known)): (
            (&Partition, &i64),
            (_, Option<ReadProgress>),
        )| {
            let known = known.filter(|_| !self.replaced.contains(partition)).unwrap_or_default();
            ReadProgress {
                started: reached.max(known.started),
                settings: None,
                resolved: reached.max(known.resolved),
            }
        };
        let readings = documents.into_iter().zip(self.reached.iter().zip(known).map(reading));
        store
            .write_documents(
                &readings
                    .map(|(document, reading)| (document, Version::ANY, reading))
                    .collect::<Vec<_>>(),
            )
            .await?;
        let status = store.read_status().await?;
        let of_shard = |shard: Shard| {
            let applied = &status.shards[usize::from(shard)].checkpoints[Marker::Applied];
            let queued = self.rewound.iter().filter_map(|partition| {
                Some(Checkpoint::new(Marker::Queued, partition, *applied.get(partition)?))
            });
            queued.chain(checkpoints.iter().cloned()).collect()
        };
        store.save_in_each(of_shard, false).await?;
        Ok(())
    }
}

/// A snapshot from before the replay start has activities waiting that have ended since. Skipping
/// the input that ended them is safe only while Kafka has their completions.
async fn can_learn_of_all_completions(
    kafka: &dyn Kafka,
    store: &mut Store,
    status: &StoreStatus,
) -> Result<bool, ServiceError> {
    let completions = kafka.ranges(&[&kafka.topics().completions])?;
    let in_use =
        |&shard: &u16| !status.shards[usize::from(shard)].checkpoints[Marker::Applied].is_empty();
    let documents: Vec<_> = store.shards().filter(in_use).map(Document::Output).collect();
    let is_retained = |known: &Option<Offsets>| {
        completions.iter().all(|(p, range)| {
            range.start <= known.as_ref().and_then(|k| k.get(p)).map_or(0, |&offset| offset)
        })
    };
    Ok(store
        .read_documents::<Offsets>(&documents)
        .await?
        .iter()
        .all(|(_, known)| is_retained(known)))
}

/// A rebuild needs every topic, and no retry brings back one that is missing.
fn input_ranges(kafka: &dyn Kafka) -> Result<OffsetRanges, BrokerError> {
    kafka.input_ranges().or_else(|error| {
        for topic in kafka.topics().inputs() {
            if !kafka.has_topic(topic)? {
                return Err(BrokerError::Misconfigured(error.to_string()));
            }
        }
        Err(error)
    })
}

fn consequence(kafka: &dyn Kafka, partition: &Partition) -> &'static str {
    if partition.topic == kafka.topics().commands {
        "any activity registered there that was still waiting must be registered again"
    } else {
        "any activity still waiting for an event there needs it raised again"
    }
}
