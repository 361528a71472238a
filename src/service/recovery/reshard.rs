//! Changing the number of shards, by dealing the timelines out to a new generation of logs.

use std::collections::BTreeSet;

use super::input::RangeInput;
use super::resubscribe::for_each_page;
use super::seed::{Ledger, Seed};
use super::{RebuildMember, gaps};
use crate::base::{Millis, Offsets, Partition, Text, Timestamp};
use crate::kafka::{Kafka, OffsetRange, OffsetRanges, Publisher, Role};
use crate::service::ServiceError;
use crate::service::owner::Takeover;
use crate::service::reader::Ingest;
use crate::service::state::{InstanceState, OffsetSample};
use crate::store::{
    LabelCancel, Shard, Store, StoreError, TriggerCounts, add_counts, greatest, occurrences,
};

/// `store` has just been rebuilt. Whoever takes it next empties it, so a crash from here on leaves an
/// ordinary rebuild to finish the change. `state` is a fresh one, and not that of the instance.
pub async fn reshard(
    (state, kafka): (&InstanceState, &dyn Kafka),
    store: &mut Store,
    membership: &mut RebuildMember<'_>,
    shards: Shard,
) -> Result<(), ServiceError> {
    membership
        .as_owner(async |publisher, own| level((state, kafka), store, publisher, own).await)
        .await?;
    let mut seed = Seed::new(kafka, (store.token().epoch + 1, shards), state.config.rules)?;
    let mut seen = BTreeSet::new();
    for_each_page(store, async |store, ids| {
        let ids = Vec::from_iter(ids.iter().filter(|&id| seen.insert(Text::clone(id))).cloned());
        for (id, mut draft) in ids.iter().zip(store.whole_drafts(&ids).await?) {
            let shard = store.shard_of_activity(id);
            let events = occurrences(&mut draft.timeline).map(|event| (shard, event));
            if !store.load_large_data(events).await? {
                store
                    .unless_emptied::<()>(shard, Err(StoreError::Corrupt("an event's data")))
                    .await?;
            }
            seed.add(id, draft.timeline, draft.timer)?;
        }
        Ok(membership.publisher.keep_membership()?)
    })
    .await?;
    let (ledger, counts) = ledger(store).await?;
    let of_shard = |shard| Ledger {
        counts: if shard == 0 { counts.clone() } else { Default::default() },
        ..ledger.clone()
    };
    seed.finish(of_shard, store.now())
}

/// Takes every shard to the same offsets, since each new shard gets timelines from them all. It also sends
/// the messages that are unsent.
async fn level(
    (state, kafka): (&InstanceState, &dyn Kafka),
    store: &mut Store,
    publisher: &mut dyn Publisher,
    shards: &[Shard],
) -> Result<(), ServiceError> {
    let (status, known) = (store.read_status().await?, gaps::input_ranges(kafka)?);
    let mut most = greatest(status.shards.iter().map(|shard| &shard.applied));
    most.retain(|partition, next| {
        known.contains_key(partition) && status.applied.get(partition) != Some(next)
    });
    if most.is_empty() && store.unsent(shards).await?.iter().all(Vec::is_empty) {
        return Ok(());
    }
    let range = |(partition, &end): (&Partition, &i64)| {
        let start = status.pushed.get(partition).map_or(known[partition].start, |&next| next);
        (partition.clone(), OffsetRange { start, end: Some(end) })
    };
    // This sample is never reached, so nothing is decided that an instance would not have decided.
    let ends = known
        .keys()
        .map(|partition| (partition.clone(), OffsetRange { start: 0, end: Some(i64::MAX) }));
    state.set_sample(OffsetSample {
        time: Timestamp(0),
        ranges: ends.collect(),
        known: Offsets::new(),
    });
    let mut readers = Vec::new();
    for role in [Role::Commands, Role::Events] {
        let own = most.iter().filter(|(partition, _)| role.reads(partition, kafka.topics()));
        let input = Box::new(RangeInput::new(kafka, &OffsetRanges::from_iter(own.map(range)))?);
        readers.push(Ingest::start(role, state, store.fork(), kafka, input).await?.without_gates());
    }
    let mut tenure =
        Takeover { state, kafka, store: store.fork() }.begin(publisher, shards, None).await?;
    loop {
        for reader in &mut readers {
            reader.step().await?;
        }
        tenure.step(publisher, true).await?;
        tenure.commit(publisher).await?;
        let applied = store.read_status().await?.applied;
        if most.iter().all(|(partition, next)| applied.get(partition) >= Some(next)) {
            return Ok(());
        }
        publisher.idle(Millis(5));
    }
}

/// What every new shard is to have, and the triggers' counts of all.
async fn ledger(store: &mut Store) -> Result<(Ledger, TriggerCounts), StoreError> {
    let (status, shards) = (store.read_status().await?, Vec::from_iter(store.shards()));
    let (mut cancels, mut void_cancels, mut counts) =
        (Vec::new(), Vec::new(), TriggerCounts::new());
    for &shard in &shards {
        void_cancels.extend(store.void_cancels(shard).await?);
        cancels.extend(
            store
                .label_cancels(shard)
                .await?
                .into_iter()
                .map(|one| LabelCancel { after: None, ..one }),
        );
    }
    store.trigger_counts(&shards).await?.iter().for_each(|own| add_counts(&mut counts, own));
    let totals = status.shards.iter().map(|shard| shard.position.totals);
    let behind = totals
        .clone()
        .zip(store.windows(&shards).await?)
        .min_by_key(|(totals, _)| totals.expired_through);
    let (expired_through, window) =
        behind.map(|(totals, window)| (totals.expired_through, window)).unwrap_or_default();
    let latest_event = totals.map(|totals| totals.latest_event).max().unwrap_or(0);
    let applied = greatest(status.shards.iter().map(|shard| &shard.applied));
    Ok((
        Ledger {
            applied,
            cancels,
            void_cancels,
            counts: TriggerCounts::new(),
            window,
            latest_event,
            expired_through,
        },
        counts,
    ))
}
