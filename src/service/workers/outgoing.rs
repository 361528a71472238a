//! Turning what an outbox holds into Kafka messages and positions.

use crate::domain::{MessageKind, Timestamp};
use crate::kafka::{Message, MessageSizes, OutboxPosition, Topic};
use crate::service::apply::to_message;
use crate::service::state::Config;
use crate::store::{OutboxBatch, OutboxMessage, OutboxRefusal, Shard};
use crate::wire::outgoing::{Receipt, later_refusal_notice, render};

pub fn position(batch: &OutboxBatch, epoch: u64, now: Timestamp) -> (Shard, OutboxPosition) {
    let closed_at = batch.messages.iter().filter_map(|message| message.activity.head.closed_at());
    let until = closed_at.fold(now, Ord::max);
    (batch.shard, OutboxPosition { epoch, count: batch.position, digest: batch.digest, until })
}

/// Takes out the batches that a slow Kafka would not accept in time, and gives their shards. A
/// smaller budget is not enough, since each shard gives at least one element.
pub fn hold_back(batches: &mut Vec<OutboxBatch>, slowdown: usize) -> Vec<Shard> {
    if slowdown > 1 {
        // No shard may always come last.
        fastrand::shuffle(batches);
    }
    batches.drain(batches.len().div_ceil(slowdown)..).map(|batch| batch.shard).collect()
}

pub fn receipt(message: &OutboxMessage, epoch: u64, shard: Shard) -> Receipt {
    let head = &message.activity.head;
    Receipt {
        epoch,
        shard,
        position: message.position,
        registration: head.registration,
        digest: head.digest,
        closed_at: head.closed_at(),
        kind: message.kind.clone(),
        deadline_set_at: head.deadline_set_at().filter(|_| message.kind != MessageKind::Completion),
        triggered_end: head.triggered_end().filter(|_| message.kind == MessageKind::Completion),
    }
}

/// The message for Kafka, and whether it has all of the activity.
pub fn compose(
    message: &OutboxMessage,
    epoch: u64,
    shard: Shard,
    namespace: &str,
    sizes: MessageSizes,
) -> (Message, bool) {
    let (kind, receipt) = (&message.kind, receipt(message, epoch, shard));
    let (topic, limit) = match kind {
        MessageKind::Completion => (Topic::Completions, sizes.completions),
        MessageKind::Reminder(_) | MessageKind::DeadlinePassed => (Topic::Notices, sizes.notices),
    };
    let report = message.activity.report(&message.activity_id, kind);
    let (content, is_whole) = render(&report, &receipt, namespace, limit);
    (to_message(topic, content), is_whole)
}

pub fn compose_refusal(
    OutboxRefusal { activity_id, refused, .. }: &OutboxRefusal,
    config: &Config,
) -> Message {
    let notice =
        later_refusal_notice(&config.namespace, &config.commands_topic, activity_id, refused);
    to_message(Topic::Notices, notice)
}
