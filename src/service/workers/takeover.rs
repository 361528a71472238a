//! Taking over a shard: finding how much of its outbox is published, and making sure that the
//! store agrees. A store that went back would reuse positions, and its new messages be skipped.

use std::collections::BTreeMap;

use super::receipts::{Receipts, find_in_outbox, find_in_output};
use crate::domain::{Millis, Timestamp};
use crate::kafka::{BrokerError, Kafka, OutboxPosition, Publisher};
use crate::service::ServiceError;
use crate::service::journal::{Journal, declare_lost, verify_epoch};
use crate::store::{Shard, Store};

/// How far a publishing instance's clock may be behind the store's.
const CLOCK_MARGIN: Millis = Millis::seconds(3600);

pub async fn take_over(
    store: &mut Store,
    kafka: &dyn Kafka,
    publisher: &mut dyn Publisher,
    shards: &[Shard],
) -> Result<BTreeMap<Shard, u64>, ServiceError> {
    // Kafka first: an element is in the store before it is published, so the store must then
    // have had it.
    let committed = publisher.positions(shards)?;
    let epoch = store.token().epoch;
    let unknown: Vec<_> =
        shards.iter().zip(&committed).filter(|(_, p)| p.is_none()).map(|(&s, _)| s).collect();
    let mut from_output = if unknown.is_empty() {
        BTreeMap::new()
    } else {
        verify_epoch(store, &Journal::read(kafka)?).await?;
        read_receipts(store, kafka, &unknown).await?
    };

    let status = store.read_status().await?;
    let (mut counts, mut found) = (BTreeMap::new(), Vec::new());
    for (&shard, committed) in shards.iter().zip(committed) {
        let trimmed = status.shards[usize::from(shard)].trimmed;
        let mut published = from_output.remove(&shard).unwrap_or_default();
        let last = published.last().map_or(0, |&(position, _)| position);
        let count = committed.map_or(last, |position| position.count);
        let digest = match count.cmp(&trimmed.count) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(Some(trimmed.digest)),
            std::cmp::Ordering::Greater => Some(store.digest_at(shard, count).await?),
        };
        let agrees = match (committed, digest) {
            (Some(position), _) if position.epoch != epoch => false,
            (_, None) => true,
            (Some(position), Some(digest)) => digest == Some(position.digest),
            (None, Some(Some(_))) if publisher.is_atomic() && count > trimmed.count => {
                published.retain(|&(position, _)| position > trimmed.count);
                find_in_outbox(store, shard, count).await? == published
            }
            (None, Some(digest)) => digest.is_some(),
        };
        if !agrees {
            // A relay that lost this shard a moment ago may have trimmed since the status was read.
            if store.read_status().await?.shards[usize::from(shard)].trimmed != trimmed {
                return Err(
                    BrokerError::Aborted("an outbox is still being trimmed".to_owned()).into()
                );
            }
            let why = format!(
                "shard {shard} has published {count} batches, which the store does not know of"
            );
            return Err(declare_lost(store, why).await);
        }
        // Without transactions, a message in Kafka does not show that those before it are there.
        let is_complete = committed.is_some() || publisher.is_atomic();
        let position = match digest.flatten().filter(|_| is_complete) {
            Some(digest) => OutboxPosition { epoch, count, digest, until: store.now() },
            None => OutboxPosition {
                epoch,
                count: trimmed.count,
                digest: trimmed.digest,
                until: store.now(),
            },
        };
        counts.insert(shard, position.count);
        found.extend(committed.is_none().then_some((shard, position)));
    }
    if !found.is_empty() {
        publisher.publish(&[], &found)?;
    }
    Ok(counts)
}

/// Finds what is published from the messages themselves, since the group has no positions.
async fn read_receipts(
    store: &mut Store,
    kafka: &dyn Kafka,
    shards: &[Shard],
) -> Result<BTreeMap<Shard, Receipts>, ServiceError> {
    let (status, epoch) = (store.read_status().await?, store.token().epoch);
    let trimmed_at = shards.iter().map(|&shard| status.shards[usize::from(shard)].trimmed.at);
    // An epoch is the time at which it began, and nothing of it was published before.
    let since = trimmed_at.min().unwrap_or(Timestamp::MIN).max(Timestamp(epoch as i64));
    let topics = [&kafka.topics().completions, &kafka.topics().notices];
    Ok(find_in_output(&mut *kafka.read_since(&topics, since - CLOCK_MARGIN)?, epoch, &status)?)
}
