//! Taking over a shard: finding how much of its outbox is published, and making sure that the
//! store agrees. A store that went back would reuse positions, and its new messages be skipped.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::outgoing::receipt;
use crate::domain::{Millis, Timestamp};
use crate::kafka::{BrokerError, Kafka, OutboxPosition, Publisher};
use crate::service::ServiceError;
use crate::service::journal::{Journal, declare_lost, verify_epoch};
use crate::store::{Shard, Store, StoreError};
use crate::wire::outgoing::{RECEIPT_HEADER, Receipt};

/// How far a publishing instance's clock may be behind the store's.
const CLOCK_MARGIN: Millis = Millis::seconds(3600);
const READ_BYTES: usize = 1 << 20;

/// For each position in an outbox, a checksum of the receipts of its messages.
#[derive(Default, PartialEq)]
struct Checksums(BTreeMap<u64, u64>);

impl Checksums {
    fn add(&mut self, receipt: &Receipt) {
        let sum = self.0.entry(receipt.position).or_default();
        *sum = sum.wrapping_add(xxh3_64(&receipt.encode()));
    }

    fn last_position(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(&position, _)| position)
    }
}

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
        find_in_output(store, kafka, &unknown).await?
    };

    let status = store.read_status().await?;
    let (mut counts, mut found) = (BTreeMap::new(), Vec::new());
    for (&shard, committed) in shards.iter().zip(committed) {
        let trimmed = status.shards[usize::from(shard)].trimmed;
        let mut published = from_output.remove(&shard).unwrap_or_default();
        let count = committed.map_or(published.last_position(), |position| position.count);
        let digest = match count.cmp(&trimmed.count) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(Some(trimmed.digest)),
            std::cmp::Ordering::Greater => Some(store.digest_at(shard, count).await?),
        };
        let agrees = match (committed, digest) {
            (Some(position), _) if position.epoch != epoch => false,
            (_, None) => true,
            (Some(position), Some(digest)) => digest == Some(position.digest),
            (None, Some(_)) if publisher.is_atomic() && count > trimmed.count => {
                published.0.retain(|&position, _| position > trimmed.count);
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

/// What the outbox still has, up to the position `last`.
async fn find_in_outbox(
    store: &mut Store,
    shard: Shard,
    last: u64,
) -> Result<Checksums, StoreError> {
    let (mut found, mut read, epoch) = (Checksums::default(), Vec::new(), store.token().epoch);
    loop {
        read = store.read_outboxes(&[shard], &read, READ_BYTES).await?;
        let messages = read.iter().flat_map(|batch| &batch.messages);
        messages.filter(|m| m.position <= last).for_each(|m| found.add(&receipt(m, epoch, shard)));
        if read.iter().all(|batch| batch.position >= last) {
            return Ok(found);
        }
    }
}

/// Finds what is published from the messages themselves, since the group has no positions.
async fn find_in_output(
    store: &mut Store,
    kafka: &dyn Kafka,
    shards: &[Shard],
) -> Result<BTreeMap<Shard, Checksums>, ServiceError> {
    let (status, epoch) = (store.read_status().await?, store.token().epoch);
    let trimmed_at = shards.iter().map(|&shard| status.shards[usize::from(shard)].trimmed.at);
    // An epoch is the time at which it began, and nothing of it was published before.
    let since = trimmed_at.min().unwrap_or(Timestamp::MIN).max(Timestamp(epoch as i64));
    let mut found = BTreeMap::<_, Checksums>::new();
    let topics = [&kafka.topics().completions, &kafka.topics().notices];
    kafka.read_since(&topics, since - CLOCK_MARGIN)?.for_each(&mut |record| {
        if let Some(receipt) =
            record.header(RECEIPT_HEADER).and_then(Receipt::decode).filter(|r| r.epoch == epoch)
        {
            found.entry(receipt.shard).or_default().add(&receipt);
        }
    })?;
    Ok(found)
}
