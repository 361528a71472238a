//! Publishing what is left in the old outboxes, just as the earlier release would have.
//!
//! Each transaction has the outbox's new position, and each message its receipt. So neither a second
//! migration nor a rebuild by the earlier release publishes a message again.

use super::check::Published;
use crate::kafka::{Message, Publisher, Topic};
use crate::service::ServiceError;
use crate::service::owner::compose;
use crate::service::reader::refusals::to_message;
use crate::service::recovery::Rebuild;
use crate::service::state::Config;
use crate::store::Store;
use crate::store::migrate::{OldMessage, OldShard, RECEIPT_HEADER};
use crate::wire::outgoing::later_refusal_notice;

/// Bytes of messages after which a transaction takes no further element.
const AT_ONCE: usize = 1 << 20;

/// `published` has an item for each shard.
pub async fn publish(
    Rebuild { state, kafka, .. }: Rebuild<'_>,
    store: &Store,
    publisher: &mut dyn Publisher,
    epoch: u64,
    published: Vec<Published>,
) -> Result<(), ServiceError> {
    let Config { namespace, commands_topic, .. } = &state.config;
    for (shard, Published { mut count, receipts }) in store.shards().zip(published) {
        let mut old = OldShard::new(store, shard);
        let trimmed = old.status().await?.trimmed;
        let last_receipt = receipts.last().map_or(0, |receipt| receipt.position);
        loop {
            let (mut messages, mut position) = (Vec::<Message>::new(), None);
            for element in old.outbox(epoch, trimmed, count).await? {
                for mut message in element.messages {
                    if !receipts.contains(&message.receipt) {
                        old.fill(&mut message.old).await?;
                        messages.push(with_receipt(message, namespace, publisher));
                    }
                }
                for (id, refused) in &element.refusals {
                    let notice = later_refusal_notice(namespace, commands_topic, id, refused);
                    messages.push(to_message(Topic::Notices, notice));
                }
                position = Some(element.position);
                let bytes: usize = messages.iter().map(|message| message.value.len()).sum();
                if bytes >= AT_ONCE / kafka.slowdown() {
                    break;
                }
            }
            let Some(position) = position else { break };
            count = position.count;
            // Once the group has a position, nobody looks for the receipts that come after it.
            let text = (count >= last_receipt).then(|| position.metadata(store.now()));
            publisher.publish(&[(shard, text.unwrap_or_default())], messages, &mut |_| vec![])?;
        }
    }
    Ok(())
}

fn with_receipt(message: OldMessage, namespace: &str, publisher: &dyn Publisher) -> Message {
    let OldMessage { activity_id, kind, old, receipt } = message;
    // Kafka adds up to six bytes to a header.
    let (mut sizes, header) = (publisher.sizes(), 6 + RECEIPT_HEADER.len() + receipt.header.len());
    sizes.completions = sizes.completions.saturating_sub(header);
    sizes.notices = sizes.notices.saturating_sub(header);
    let (mut message, _) = compose((&activity_id, &old.into_activity()), &kind, namespace, sizes);
    message.headers.push((RECEIPT_HEADER.into(), Some(receipt.header)));
    message
}
