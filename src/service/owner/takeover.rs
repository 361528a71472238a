//! Beginning a tenure: stopping earlier owners, and loading from the log what Redis lacks.
//!
//! This is the one way in which state is recovered. After a crash Redis lacks at most one commit. After a
//! loss it lacks more, or all, and only a rebuild may load that, since the keys have then lost writes too.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use tracing::warn;

use super::commit::metadata;
use super::desk::Desk;
use super::label_cancels::LabelCancels;
use super::outgoing::Outgoing;
use super::scrub::Scrub;
use super::shard::{OwnedShard, Snapshot};
use super::tenure::Tenure;
use crate::base::{Offsets, Partition, Text, Timestamp};
use crate::kafka::{BrokerError, Kafka, OffsetRanges, Publisher, ends};
use crate::rules::Frontier;
use crate::service::ServiceError;
use crate::service::journal::{Generation, Journal, declare_lost, verify_epoch};
use crate::service::log::{self, Follower, LogKey};
use crate::service::state::{InstanceState, Pressure};
use crate::store::{LogPosition, Shard, ShardStatus, Store, StoreError, activity_of_field};

/// Bytes of commits that are written to Redis together.
const AT_ONCE: usize = 4 << 20;

pub struct Takeover<'a> {
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub store: Store,
}

/// What a rebuild allows, and learns.
pub struct Loading<'a> {
    /// Go on although the log has lost commits.
    pub accept_gap: bool,
    /// Is told how many offsets there are to read, and then of each batch how many it had.
    pub progress: &'a dyn Fn(Option<i64>, i64),
    /// The ids whose timelines have changed. It is absent if any may have.
    pub changed: Option<BTreeSet<Text>>,
    pub gaps: Vec<String>,
}

impl<'a> Takeover<'a> {
    /// `loading` is present in a rebuild.
    pub async fn begin(
        mut self,
        publisher: &mut dyn Publisher,
        shards: &[Shard],
        mut loading: Option<&mut Loading<'_>>,
    ) -> Result<Tenure<'a>, ServiceError> {
        // This returns only once no earlier owner can still commit.
        let marks = publisher.metadata(shards)?;
        let journal = Journal::read(self.kafka)?;
        verify_epoch(&mut self.store, &journal).await?;
        let generation = journal.generation.ok_or(StoreError::TokenChanged)?;
        let number = self.store.take_shards(shards, 0).await?;
        let marks = Vec::from_iter(shards.iter().copied().zip(marks));
        let claims =
            || shards.iter().flat_map(|&shard| log::claim(generation, shard, number)).collect();
        // Without transactions, only the first shows that this is still the owner. The claim of one that has been
        // replaced would void its successor's commits.
        publisher.publish(&marks, Vec::new(), &mut |_| Vec::new())?;
        publisher.publish(&marks, Vec::new(), &mut |_| claims())?;
        let ranges = self.kafka.ranges(&[&self.kafka.topics().state])?;

        let statuses = self.store.shard_statuses(shards.iter().copied(), false).await?;
        let (mut followers, mut unlogged) = (BTreeMap::new(), BTreeSet::new());
        for ((&shard, status), (_, mark)) in shards.iter().zip(&statuses).zip(&marks) {
            let (start, mut own) = (journal.log_start(shard), status.position);
            let range = ranges
                .get(&generation.source(shard, self.kafka))
                .ok_or_else(|| no_partition(self.kafka))?;
            own.generation = if own.number == 0 { generation.id } else { own.generation };
            if own.generation != generation.id || own.number < start.number {
                let Some(loading) = &mut loading else { return Err(self.lost(shard).await) };
                loading.changed = None;
                self.store.clear_state(shard, number).await?;
                own = start;
            } else if own.number == 0 {
                own = start;
            } else if range.end <= Some(own.offset) || range.start > start.offset {
                warn!(
                    "the state topic has lost records of shard {shard}, which Redis has; writing them again"
                );
                own.offset = own.offset.min(range.start);
                unlogged.insert(shard);
            }
            let committed = mark.strip_prefix(metadata(generation.id, 0).trim_end_matches('0'));
            let committed = committed.and_then(|number| number.parse().ok()).unwrap_or(0);
            followers.insert(shard, (Follower::new(own), status, committed));
        }
        let mut load =
            LogLoad { takeover: &mut self, journal, generation, number, followers, loading };
        load.read(publisher, &ranges).await?;
        for shard in load.check_ends().await? {
            unlogged.insert(shard);
        }
        let positions =
            Vec::from_iter(load.followers.into_values().map(|(follower, ..)| follower.position));
        self.tenure((generation, number), shards, positions, &unlogged, publisher).await
    }

    async fn lost(&mut self, shard: Shard) -> ServiceError {
        declare_lost(
            &mut self.store,
            format!("the state topic has commits of shard {shard} that it lacks"),
        )
        .await
    }

    async fn tenure(
        self,
        (generation, number): (Generation, u64),
        shards: &[Shard],
        positions: Vec<LogPosition>,
        unlogged: &BTreeSet<Shard>,
        publisher: &dyn Publisher,
    ) -> Result<Tenure<'a>, ServiceError> {
        let Self { state, kafka, mut store } = self;
        store.refresh_symbols(shards).await?;
        let statuses = store.shard_statuses(shards.iter().copied(), true).await?;
        let ledgers =
            store.trigger_counts(shards).await?.into_iter().zip(store.windows(shards).await?);
        let mut owned = BTreeMap::new();
        for (((&shard, mut position), status), (counts, window)) in
            shards.iter().zip(positions).zip(statuses).zip(ledgers)
        {
            if position.totals.snapshot_at == 0 {
                position.totals.snapshot_at = store.now().0;
            }
            let own = OwnedShard {
                position,
                received: status.applied,
                watermarks: status.watermarks,
                due: status.due,
                cancels: LabelCancels::new(
                    store.label_cancels(shard).await?,
                    store.void_cancels(shard).await?,
                ),
                counts,
                window,
                snapshot: unlogged.contains(&shard).then(Snapshot::default),
                ..OwnedShard::default()
            };
            owned.insert(shard, own);
        }
        let (horizon, budget) = Default::default();
        Ok(Tenure {
            state,
            kafka,
            sink: kafka.sink(),
            scrub: Scrub::new(store.now(), &state.config),
            store,
            generation,
            number,
            shards: owned,
            desk: Desk::new(shards),
            elements_at_once: NonZeroUsize::MIN,
            horizon,
            frontier: Frontier::UNKNOWN,
            first_lookup: Timestamp::MIN,
            outgoing: Outgoing::new(publisher.sizes()),
            has_resumed: false,
            budget,
            relies_on_keys: false,
            unsaved_since: None,
            changed_since: None,
            received_at: Timestamp::MIN,
        })
    }
}

fn no_partition(kafka: &dyn Kafka) -> BrokerError {
    let topic = &kafka.topics().state;
    BrokerError::Misconfigured(format!(
        "the topic {topic} has fewer partitions than it had; add some"
    ))
}

/// Reading the logs of the shards that are being taken over.
struct LogLoad<'a, 't, 'l, 'p> {
    takeover: &'t mut Takeover<'a>,
    journal: Journal,
    generation: Generation,
    number: u64,
    /// Each with what Redis said of its shard, and the last commit that the relay's group knows of.
    followers: BTreeMap<Shard, (Follower, &'t ShardStatus, u64)>,
    loading: Option<&'l mut Loading<'p>>,
}

impl LogLoad<'_, '_, '_, '_> {
    async fn read(
        &mut self,
        publisher: &mut dyn Publisher,
        ranges: &OffsetRanges,
    ) -> Result<(), ServiceError> {
        let (kafka, mut from) = (self.takeover.kafka, Offsets::new());
        for (&shard, (follower, ..)) in &self.followers {
            let partition: Partition = self.generation.source(shard, kafka);
            let offset = follower.position.offset.max(ranges[&partition].start);
            from.entry(partition).and_modify(|least| *least = offset.min(*least)).or_insert(offset);
        }
        let (mut reader, mut bytes) = (kafka.reader(&from, ends(ranges)?)?, 0);
        self.loading.iter().for_each(|loading| (loading.progress)(Some(reader.total()), 0));
        while !reader.unfinished().is_empty() {
            let records = reader.next_batch(4096)?;
            self.loading.iter().for_each(|loading| (loading.progress)(None, records.len() as i64));
            for record in records {
                let (Some(header), Some(value)) = (LogKey::of(&record), &record.value) else {
                    continue;
                };
                if let Some((follower, ..)) = self.followers.get_mut(&header.shard) {
                    follower.read(header, record.source.offset, value)?;
                    bytes += value.len();
                }
            }
            if bytes >= AT_ONCE {
                bytes = 0;
                self.write().await?;
                publisher.keep_membership()?;
            }
        }
        self.write().await
    }

    /// Commits may be missing only because a snapshot has replaced them since this began.
    fn check_starts(&self) -> Result<(), ServiceError> {
        let now = Journal::read(self.takeover.kafka)?;
        let has_moved = |&shard: &Shard| now.log_start(shard) != self.journal.log_start(shard);
        if self.followers.keys().any(has_moved) {
            Err(StoreError::Overtaken.into())
        } else {
            Ok(())
        }
    }

    async fn write(&mut self) -> Result<(), ServiceError> {
        if self.followers.values().any(|(follower, ..)| follower.has_gap) {
            self.check_starts()?;
        }
        let mut commits = Vec::new();
        for (&shard, (follower, status, _)) in &mut self.followers {
            let Some(mut changes) = follower.changes.take() else { continue };
            match &mut self.loading {
                None if follower.has_gap
                    || (follower.position.owner, follower.position.number) != status.intent =>
                {
                    return Err(self.takeover.lost(shard).await);
                }
                None => {}
                Some(loading) if follower.has_gap && !loading.accept_gap => {
                    return Err(ServiceError::Gap(gap(shard)));
                }
                Some(Loading { changed: Some(changed), .. }) => {
                    changed.extend(
                        changes.fields.iter().filter_map(|(field, _)| activity_of_field(field)),
                    );
                }
                // A shard that was empty has no subscriptions to remove, unless the others have kept theirs.
                Some(_) => changes.removals.clear(),
            }
            commits.push((
                shard,
                follower.position,
                self.takeover.store.commit_of(shard, changes).await?,
            ));
        }
        let Takeover { state, store, .. } = &mut *self.takeover;
        if self.loading.is_some()
            && Pressure::read(store, &state.config).await?.is_far_above_maxmemory()
        {
            return Err(
                StoreError::Misconfigured("Redis is full; raise its maxmemory".to_owned()).into()
            );
        }
        Ok(store.write_commits(self.number, commits).await?)
    }

    /// Returns the shards whose logs have lost commits, and must be written again.
    async fn check_ends(&mut self) -> Result<Vec<Shard>, ServiceError> {
        let (shards, mut broken) = (Vec::from_iter(self.followers.keys().copied()), Vec::new());
        let highest =
            self.followers.values().map(|(follower, ..)| follower.owner).max().unwrap_or(0);
        if highest > self.number {
            // Another Redis had a later clock, or another owner has come since.
            self.takeover.store.take_shards(&shards, highest).await?;
            return Err(StoreError::Overtaken.into());
        }
        if self.followers.values().any(|(own, _, committed)| own.position.number < *committed) {
            self.check_starts()?;
        }
        for (&shard, (follower, _, committed)) in &mut self.followers {
            if follower.has_gap || follower.position.number < *committed {
                match &mut self.loading {
                    None => return Err(self.takeover.lost(shard).await),
                    Some(loading) if loading.accept_gap => loading.gaps.push(gap(shard)),
                    Some(_) => return Err(ServiceError::Gap(gap(shard))),
                }
                follower.position.number = follower.position.number.max(*committed);
                broken.push(shard);
            }
        }
        Ok(broken)
    }
}

fn gap(shard: Shard) -> String {
    format!(
        "the state topic has lost commits of shard {shard}, so its activities may be lost or end again"
    )
}
