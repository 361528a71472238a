//! Comparing the outboxes with the receipts of published messages. That shows whether the store went
//! back, even when no consumer group's offsets do.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use super::outgoing::receipt;
use crate::domain::Offsets;
use crate::kafka::{BrokerError, Kafka, Reader, ends, starts};
use crate::service::ServiceError;
use crate::service::journal::{Journal, declare_lost, verify_epoch};
use crate::store::{Document, Shard, Store, StoreError, StoreStatus};
use crate::wire::outgoing::{RECEIPT_HEADER, Receipt};

const READ_BYTES: usize = 1 << 20;

/// For some messages of one shard, the position in its outbox and a hash of the receipt.
pub type Receipts = BTreeSet<(u64, u64)>;

fn fingerprint(receipt: &Receipt) -> (u64, u64) {
    (receipt.position, xxh3_64(&receipt.encode()))
}

/// Those of `epoch` that `output` has, and that `status` does not show as cleared.
pub fn find_in_output(
    output: &mut dyn Reader,
    epoch: u64,
    status: &StoreStatus,
) -> Result<BTreeMap<Shard, Receipts>, BrokerError> {
    let mut found = BTreeMap::<_, Receipts>::new();
    output.for_each(&mut |record| {
        if let Some(receipt) = record.header(RECEIPT_HEADER).and_then(Receipt::decode)
            && let Some(shard) = status.shards.get(usize::from(receipt.shard))
            && receipt.epoch == epoch
            && receipt.position > shard.trimmed.count
        {
            found.entry(receipt.shard).or_default().insert(fingerprint(&receipt));
        }
    })?;
    Ok(found)
}

/// Those that the outbox still has, up to the position `last`.
pub async fn find_in_outbox(
    store: &mut Store,
    shard: Shard,
    last: u64,
) -> Result<Receipts, StoreError> {
    let (mut found, mut read, epoch) = (Receipts::new(), Vec::new(), store.token().epoch);
    loop {
        read = store.read_outboxes(&[shard], &read, READ_BYTES).await?;
        let messages = read.iter().flat_map(|batch| &batch.messages);
        let messages = messages.filter(|message| message.position <= last);
        found.extend(messages.map(|message| fingerprint(&receipt(message, epoch, shard))));
        if read.iter().all(|batch| batch.position >= last) {
            return Ok(found);
        }
    }
}

/// Makes sure that the store knows of every published message. Relays may go on meanwhile.
pub async fn verify_output(store: &mut Store, kafka: &dyn Kafka) -> Result<(), ServiceError> {
    verify_epoch(store, &Journal::read(kafka)?).await?;
    let documents = Vec::from_iter(store.shards().map(Document::Output));
    let known = store.read_documents::<Offsets>(&documents).await?;
    let status = store.read_status().await?;
    let ranges = kafka.ranges(&[&kafka.topics().completions, &kafka.topics().notices])?;
    let (mut from, to) = (starts(&ranges), ends(&ranges)?);
    for (partition, offset) in &mut from {
        let each = known.iter().map(|(_, offsets)| offsets.as_ref()?.get(partition).copied());
        *offset = each.min().flatten().unwrap_or(0).min(to[partition]).max(*offset);
    }
    let published = find_in_output(&mut *kafka.reader(&from, to)?, store.token().epoch, &status)?;

    let mut unknown = Vec::new();
    for (shard, receipts) in published {
        let last = receipts.last().map_or(0, |&(position, _)| position);
        let kept = find_in_outbox(store, shard, last).await?;
        unknown.extend(receipts.difference(&kept).last().map(|&(position, _)| (shard, position)));
    }
    // A relay may have cleared those away since the first status.
    let status = store.read_status().await?;
    unknown.retain(|&(shard, position)| position > status.shards[usize::from(shard)].trimmed.count);
    let Some((shard, _)) = unknown.first() else { return Ok(()) };
    let why = format!("shard {shard} has published messages which the store does not know of");
    Err(declare_lost(store, why).await)
}
