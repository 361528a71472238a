//! The outbox: messages that are decided, but maybe not yet published.
//!
//! An element is a list of messages, each with the activity as it stood. The relay therefore
//! publishes the right message even if the id has been used again since.

use serde::{Deserialize, Serialize};

use super::codec::{self, Part, Stored};
use super::packed::{pack, unpack};
use super::queues::HistoryItem;
use super::{Bytes, Op, Reply, Shard, Store, StoreError, Table, Trimmed};
use crate::domain::{Activity, Entry, MessageKind, Rules, Text};

/// An element is published in one transaction, so it must stay small.
const ELEMENT_WEIGHT: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    activity_id: &'a str,
    kind: MessageKind,
}

/// Packs messages into elements.
#[derive(Default)]
pub struct Elements {
    elements: Vec<Bytes>,
    room: usize,
}

impl Elements {
    /// `body` is the encoded entry, and `weight` that of its parts.
    pub fn push(&mut self, activity_id: &str, kind: &MessageKind, body: &[u8], weight: usize) {
        if self.room == 0 {
            self.elements.push(Vec::new());
            self.room = ELEMENT_WEIGHT;
        }
        self.room = self.room.saturating_sub(body.len() + weight);
        if let Some(element) = self.elements.last_mut() {
            pack(element, |bytes| {
                codec::append(bytes, &Envelope { activity_id, kind: kind.clone() });
                bytes.extend(body);
            });
        }
    }

    pub fn finish(self) -> Vec<Bytes> {
        self.elements
    }
}

#[derive(Debug)]
pub struct OutboxMessage {
    /// How many elements its shard's outbox has had, up to and with this message's.
    pub position: u64,
    pub activity_id: Text,
    pub kind: MessageKind,
    pub activity: Activity,
    parted: bool,
}

/// Elements of one outbox, the oldest first.
#[derive(Debug, Default)]
pub struct OutboxBatch {
    pub shard: Shard,
    pub messages: Vec<OutboxMessage>,
    /// The position and digest of the last element.
    pub position: u64,
    pub digest: u64,
    /// More elements may follow.
    pub more: bool,
    /// About how many bytes the messages took.
    pub weight: usize,
}

impl OutboxBatch {
    /// Adds it to a list that has at most one batch of each shard, as [`Store::clear`] needs.
    pub fn add_to(mut self, earlier: &mut Vec<Self>) {
        if let Some(place) = earlier.iter().position(|batch| batch.shard == self.shard) {
            let mut before = earlier.swap_remove(place);
            before.messages.append(&mut self.messages);
            (self.messages, self.weight) = (before.messages, before.weight + self.weight);
        }
        earlier.push(self);
    }
}

fn digest(element: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(element)
}

impl Store {
    /// Reads about `budget` bytes from each of these outboxes that has more than was `read`,
    /// with every activity whole.
    pub async fn read_outboxes(
        &mut self,
        shards: &[Shard],
        read: &[OutboxBatch],
        budget: usize,
    ) -> Result<Vec<OutboxBatch>, StoreError> {
        let after = |shard| read.iter().find(|b| b.shard == shard).map_or(0, |b| b.position);
        let op = |&shard| (shard, Op::Outbox { after: after(shard), budget });
        let ops: Vec<_> = shards.iter().map(op).collect();
        let mut batches = Vec::new();
        for (&shard, reply) in shards.iter().zip(self.call(&ops).await?) {
            let Reply::Outbox { before, elements } = reply else {
                return Err(Reply::UNEXPECTED);
            };
            let mut batch = OutboxBatch { shard, position: before, ..OutboxBatch::default() };
            for element in &elements {
                batch.position += 1;
                batch.digest = digest(element);
                batch.weight += element.len();
                for bytes in unpack(element) {
                    let (message, parts) = open(bytes, batch.position)?;
                    batch.messages.push(message);
                    batch.weight += parts;
                }
                batch.more = batch.weight >= budget;
                if batch.more {
                    break;
                }
            }
            batches.extend((!elements.is_empty()).then_some(batch));
        }
        let parted = batches.iter_mut().flat_map(|batch| {
            let messages = batch.messages.iter_mut().filter(|message| message.parted);
            messages.map(|message| (batch.shard, &mut message.activity))
        });
        if !self.fill(parted.collect()).await? {
            return Err(StoreError::Corrupt("a message without its parts"));
        }
        Ok(batches)
    }

    /// Loads every part of activities that have parts. False if some are gone.
    pub(super) async fn fill(
        &mut self,
        activities: Vec<(Shard, &mut Activity)>,
    ) -> Result<bool, StoreError> {
        let fields: Vec<_> = activities
            .iter()
            .flat_map(|(shard, a)| Part::all(&a.head).map(|part| (*shard, part.field(&a.head))))
            .collect();
        let mut values = self.get(Table::Activities, fields).await?.into_iter();
        let mut whole = true;
        for (_, activity) in activities {
            for (part, bytes) in Part::all(&activity.head).zip(values.by_ref()) {
                match bytes {
                    Some(bytes) => part.load(activity, &bytes)?,
                    None => whole = false,
                }
            }
        }
        Ok(whole)
    }

    /// The digest of the element at `position`, if the outbox has it.
    pub async fn digest_at(
        &mut self,
        shard: Shard,
        position: u64,
    ) -> Result<Option<u64>, StoreError> {
        let op = Op::Outbox { after: position.saturating_sub(1), budget: 1 };
        match self.call(&[(shard, op)]).await?.pop() {
            Some(Reply::Outbox { before, elements }) => Ok(elements
                .first()
                .filter(|_| before + 1 == position)
                .map(|element| digest(element))),
            _ => Err(Reply::UNEXPECTED),
        }
    }

    /// Clears away published batches of distinct shards: removes the subscriptions of the activities
    /// that ended, and then moves those from the outbox to the history.
    pub async fn clear(
        &mut self,
        batches: &[OutboxBatch],
        rules: &Rules,
    ) -> Result<(), StoreError> {
        let ended: Vec<Vec<&OutboxMessage>> = batches
            .iter()
            .map(|batch| {
                batch
                    .messages
                    .iter()
                    .filter(|message| message.kind == MessageKind::Completion)
                    .collect()
            })
            .collect();
        self.unsubscribe_all(
            ended.iter().flatten().map(|m| (&m.activity_id, &m.activity)).collect(),
            self.now() - rules.event_window,
        )
        .await?;
        self.make_durable().await?;

        let now = self.now();
        let mut ops = Vec::new();
        for (batch, ended) in batches.iter().zip(ended) {
            let closed_at = ended.iter().filter_map(|message| message.activity.head.closed_at());
            let due = rules.forgets(closed_at.max().unwrap_or(now));
            let history = ended
                .chunks(256)
                .map(|messages| {
                    messages.iter().map(|m| HistoryItem::new(&m.activity_id, &m.activity, m.parted))
                })
                .map(|items| (due, HistoryItem::encode(items.collect())))
                .collect();
            let to = Trimmed { count: batch.position, digest: batch.digest, at: now };
            ops.push((batch.shard, Op::Trim { to, history }));
        }
        self.call(&ops).await.map(drop)
    }
}

/// Decodes a message, and gives the weight of the parts that it lacks.
fn open(bytes: &[u8], position: u64) -> Result<(OutboxMessage, usize), StoreError> {
    let corrupt = StoreError::Corrupt("a message");
    let (envelope, body) = postcard::take_from_bytes::<Envelope>(bytes).or(Err(corrupt.clone()))?;
    let stored = Stored::decode(body)?;
    let weight = stored.weight_of_parts();
    let Stored { entry: Entry::Activity(activity), parted, .. } = stored else {
        return Err(corrupt);
    };
    let activity_id = envelope.activity_id.into();
    Ok((OutboxMessage { position, activity_id, kind: envelope.kind, activity, parted }, weight))
}
