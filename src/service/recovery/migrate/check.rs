//! Whether an old store is whole. Only the release that wrote it can heal it, since that replays the input.
//!
//! That release may still be at work, so Kafka is always asked first. What Kafka then shows, Redis must
//! have had.

use std::collections::BTreeSet;

use crate::base::{Millis, Timestamp};
use crate::kafka::{Cluster, Kafka, Message, Role, Topic};
use crate::service::ServiceError;
use crate::service::journal::{Journal, read_tokens};
use crate::service::recovery::gaps;
use crate::store::migrate::{OldShard, OldStatus, OutboxPosition, RECEIPT_HEADER, Receipt};
use crate::store::{Backend, FORMAT, Mode, Store, StoreError, StoreToken};

/// How far a publishing instance's clock may have been behind the store's.
const CLOCK_MARGIN: Millis = Millis::seconds(3600);

/// What Kafka has of one outbox.
#[derive(Default)]
pub struct Published {
    /// All of this many elements.
    pub count: u64,
    /// And these later messages. They are looked for only if the relay's group has lost its metadata.
    pub receipts: BTreeSet<Receipt>,
}

/// The epoch of the store, unless it has the current format.
pub fn old_epoch(journal: &Journal) -> Option<u64> {
    journal.store.filter(|_| journal.generation.is_none()).map(|(epoch, _)| epoch)
}

pub fn is_unmigrated(journal: &Journal) -> bool {
    old_epoch(journal).is_some()
}

fn not_whole(why: &str) -> ServiceError {
    let message = format!(
        "the store has an earlier format and has lost writes, so it cannot be migrated: {why}. Run \
         the earlier release until it has healed the store, or its `eventwait rebuild`, and then \
         upgrade. If that release refuses the store's format, first delete the namespace's keys \
         from Redis"
    );
    StoreError::Misconfigured(message).into()
}

/// Fails, while the earlier release can still go on, if a migration is due and could not be finished.
pub async fn check_before_migration(
    kafka: &Cluster,
    backend: &mut dyn Backend,
    journal: &Journal,
) -> Result<(), ServiceError> {
    let Some((epoch, shards)) = journal.store.filter(|_| is_unmigrated(journal)) else {
        return match StoreToken::read(backend, 1).await?[0] {
            Some(token) if token.format < FORMAT && journal.store.is_none() => {
                let message = "Redis has a store of an earlier format for this namespace, which \
                               Kafka has never heard of; check that these two belong together";
                Err(StoreError::Misconfigured(message.to_owned()).into())
            }
            _ => Ok(()),
        };
    };
    let check = async {
        let first = whole_token(&read_tokens(backend, shards).await?, epoch)?;
        let mut store = Store::new(backend.fork(), first);
        published(kafka, &store, epoch, &kafka.relay_metadata(first.shards)?).await?;
        try_state_topic(kafka)?;
        Ok(store.try_new_commands().await?)
    };
    match check.await {
        // Another instance has been quicker, and may have deleted the old keys.
        Err(ServiceError::Store(StoreError::TokenChanged)) => Err(ServiceError::Rebuilding),
        Err(_) if !is_unmigrated(&Journal::read(kafka)?) => Err(ServiceError::Rebuilding),
        checked => checked,
    }
}

/// The first shard's token. A shard with the current format was taken by a migration that had checked it.
fn whole_token(tokens: &[Option<StoreToken>], epoch: u64) -> Result<StoreToken, ServiceError> {
    let old = Vec::from_iter(tokens.iter().flatten().filter(|token| token.format < FORMAT));
    let why = match tokens.first().copied().flatten() {
        _ if tokens.iter().all(Option::is_none) => "it is empty",
        _ if old.iter().any(|token| token.mode != Mode::Serving) => "it waits for a rebuild",
        _ if old.iter().any(|token| token.epoch < epoch) => "it is from before the last rebuild",
        Some(first) if !tokens.contains(&None) && old.iter().all(|&token| token == old[0]) => {
            return Ok(first);
        }
        _ => "some of its shards are empty or out of date",
    };
    Err(not_whole(why))
}

/// Writes a tombstone, which no reader of the log minds, and reads it back.
fn try_state_topic(kafka: &dyn Kafka) -> Result<(), ServiceError> {
    let (topic, key) = (Topic::State(0), Some(b"migration".into()));
    kafka.sink().send(&[Message {
        topic,
        key,
        value: Vec::new(),
        headers: Vec::new(),
        time: None,
    }])?;
    kafka.read_since(&[&kafka.topics().state], Timestamp::MIN)?.next_batch(1)?;
    Ok(())
}

async fn statuses(store: &Store) -> Result<Vec<OldStatus>, StoreError> {
    let mut all = Vec::new();
    for shard in store.shards() {
        all.push(OldShard::new(store, shard).status().await?);
    }
    Ok(all)
}

/// What Kafka has of each outbox, given the `metadata` of the relay's group. Fails unless the store has all
/// the input that the groups have committed, and knows of all that is published.
pub async fn published(
    kafka: &dyn Kafka,
    store: &Store,
    epoch: u64,
    metadata: &[String],
) -> Result<Vec<Published>, ServiceError> {
    let before = statuses(store).await?;
    let confirmed = before.iter().map(|status| status.confirmed).max().unwrap_or(0);
    let (ranges, mut committed) = (gaps::input_ranges(kafka)?, Vec::new());
    for role in [Role::Commands, Role::Events] {
        let own = ranges.keys().filter(|partition| role.reads(partition, kafka.topics()));
        committed.extend(kafka.input(role)?.committed(&Vec::from_iter(own.cloned()))?);
    }
    for status in statuses(store).await? {
        for (partition, next) in &committed {
            if status.applied.get(partition).unwrap_or(&0) < next {
                return Err(not_whole(&format!("it lacks input of {partition} that was applied")));
            }
        }
        if status.subscribed < confirmed {
            return Err(not_whole("some of its shards are from before others"));
        }
    }

    let positions = Vec::from_iter(metadata.iter().map(|text| OutboxPosition::parse(text)));
    let receipts = find_receipts(kafka, epoch, &before, &positions)?;
    let mut all = Vec::new();
    for ((shard, position), receipts) in store.shards().zip(positions).zip(receipts) {
        let found = compare(&mut OldShard::new(store, shard), epoch, position, receipts).await?;
        let why = format!("shard {shard} has published messages which the store does not know of");
        all.push(found.ok_or_else(|| not_whole(&why))?);
    }
    Ok(all)
}

/// For each shard without a position, the receipts of the published messages that were not trimmed.
fn find_receipts(
    kafka: &dyn Kafka,
    epoch: u64,
    statuses: &[OldStatus],
    positions: &[Option<OutboxPosition>],
) -> Result<Vec<BTreeSet<Receipt>>, ServiceError> {
    let mut found = vec![BTreeSet::new(); statuses.len()];
    let unknown = statuses.iter().zip(positions).filter(|(_, position)| position.is_none());
    let Some(trimmed_at) = unknown.map(|(status, _)| status.trimmed_at).min() else {
        return Ok(found);
    };
    // An epoch is the time at which it began, and nothing of it was published before.
    let since = Timestamp(trimmed_at.max(epoch as i64)) - CLOCK_MARGIN;
    let topics = [&kafka.topics().completions, &kafka.topics().notices];
    kafka.read_since(&topics, since)?.for_each(&mut |record| {
        let Some(receipt) = record.header(RECEIPT_HEADER).and_then(Receipt::parse) else { return };
        let shard = usize::from(receipt.shard);
        let is_wanted = receipt.epoch == epoch && positions.get(shard) == Some(&None);
        if is_wanted && receipt.position > statuses[shard].trimmed {
            found[shard].insert(receipt);
        }
    })?;
    Ok(found)
}

/// Absent unless the outbox has, or has had, all that is published.
async fn compare(
    shard: &mut OldShard,
    epoch: u64,
    position: Option<OutboxPosition>,
    mut receipts: BTreeSet<Receipt>,
) -> Result<Option<Published>, StoreError> {
    loop {
        let OldStatus { trimmed, trimmed_digest, .. } = shard.status().await?;
        receipts.retain(|receipt| receipt.position > trimmed);
        let agrees = match position {
            Some(position) if position.epoch != epoch => false,
            Some(position) if position.count < trimmed => true,
            Some(position) if position.count == trimmed => position.digest == trimmed_digest,
            Some(position) => {
                let elements = shard.outbox(epoch, trimmed, position.count - 1).await?;
                elements.first().is_some_and(|element| element.position == position)
            }
            None => has_messages(shard, epoch, trimmed, receipts.clone()).await?,
        };
        // The earlier release may have trimmed the outbox meanwhile, which moves its elements.
        if agrees || shard.status().await?.trimmed == trimmed {
            let count = position.map_or(trimmed, |position| position.count.max(trimmed));
            return Ok(agrees.then_some(Published { count, receipts }));
        }
    }
}

async fn has_messages(
    shard: &mut OldShard,
    epoch: u64,
    trimmed: u64,
    mut receipts: BTreeSet<Receipt>,
) -> Result<bool, StoreError> {
    let mut after = trimmed;
    while receipts.last().is_some_and(|last| last.position > after) {
        let elements = shard.outbox(epoch, trimmed, after).await?;
        let Some(last) = elements.last() else { break };
        after = last.position.count;
        for message in elements.iter().flat_map(|element| &element.messages) {
            receipts.remove(&message.receipt);
        }
    }
    Ok(receipts.is_empty())
}
