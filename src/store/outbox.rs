//! The outbox: messages that are decided, but maybe not yet published.
//!
//! An element is a list of messages, each with the activity as it stood. The relay therefore
//! publishes the right message even if the id has been used again since.

use serde::{Deserialize, Serialize};

use super::codec::Stored;
use super::format::{Symbols, ValueDecoder, ValueEncoder};
use super::packed::{pack, unpack};
use super::parts::READ_ATTEMPTS;
use super::{Bytes, Op, Reply, Shard, Store, StoreError};
use crate::domain::{Activity, Entry, MessageKind, RefusedCommand, Source, Text};

/// Comes before the version of a message's entry. Format 1 had neither.
const VERSIONED: u8 = 0xff;
/// Begins a refusal. A message begins with the length of its id, which is never 0.
const REFUSAL: u8 = 0;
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
    /// `value` is the entry as it is stored, and `weight` that of its parts.
    pub fn push(&mut self, activity_id: &str, kind: &MessageKind, value: &[u8], weight: usize) {
        self.add(weight, |bytes| {
            ValueEncoder(bytes).put(&(Envelope { activity_id, kind: kind.clone() }, VERSIONED));
            bytes.extend(value);
        });
    }

    pub fn push_refusal(&mut self, activity_id: &str, refused: &RefusedCommand) {
        self.add(0, |bytes| ValueEncoder(bytes).put(&(REFUSAL, activity_id, refused)));
    }

    fn add(&mut self, weight: usize, write: impl FnOnce(&mut Bytes)) {
        if self.room == 0 {
            self.elements.push(Vec::new());
            self.room = ELEMENT_WEIGHT;
        }
        if let Some(element) = self.elements.last_mut() {
            let before = element.len();
            pack(element, write);
            self.room = self.room.saturating_sub(element.len() - before + weight);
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
    /// Set it once Kafka has all of this completion, and is sure to keep it for the history period.
    pub kept_at: Option<Source>,
    pub(super) parted: bool,
    /// Of the entry that the message was made from.
    pub(super) version: Option<[u8; 8]>,
}

/// It has no receipt, and so is published at least once.
#[derive(Debug)]
pub struct OutboxRefusal {
    pub position: u64,
    pub activity_id: Text,
    pub refused: RefusedCommand,
}

/// Elements of one outbox, the oldest first.
#[derive(Debug, Default)]
pub struct OutboxBatch {
    pub shard: Shard,
    pub messages: Vec<OutboxMessage>,
    pub refusals: Vec<OutboxRefusal>,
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
        for _ in 0..READ_ATTEMPTS {
            let mut batches = self.read_elements(shards, read, budget).await?;
            let parted = batches.iter_mut().flat_map(|batch| {
                let messages = batch.messages.iter_mut().filter(|message| message.parted);
                messages.map(|message| (batch.shard, &mut message.activity))
            });
            if self.fill(parted.collect()).await? {
                return Ok(batches);
            }
        }
        Err(StoreError::Corrupt("a message without its parts"))
    }

    async fn read_elements(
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
                    if let [REFUSAL, rest @ ..] = bytes {
                        let (activity_id, refused) = ValueDecoder(rest).take()?;
                        batch.refusals.push(OutboxRefusal {
                            position: batch.position,
                            activity_id,
                            refused,
                        });
                        continue;
                    }
                    let open = |symbols: &_| open(bytes, batch.position, symbols);
                    let (message, parts) = self.decode_with_symbols(shard, open).await?;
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
        Ok(batches)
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
}

/// Decodes a message, and gives the weight of the parts that it lacks.
fn open(
    bytes: &[u8],
    position: u64,
    symbols: &Symbols,
) -> Result<(OutboxMessage, usize), StoreError> {
    let mut decoder = ValueDecoder(bytes);
    let Envelope { activity_id, kind } = decoder.take()?;
    let version = decoder.take_if::<(u8, _)>(decoder.0.first() == Some(&VERSIONED))?;
    let stored = Stored::decode(decoder.0, symbols)?;
    let weight = stored.weight_of_parts();
    let Stored { entry: Entry::Activity(activity), parted, .. } = stored else {
        return Err(StoreError::Corrupt("a message"));
    };
    let (activity_id, version) = (activity_id.into(), version.map(|(_, version)| version));
    let kept_at = None;
    Ok((OutboxMessage { position, activity_id, kind, activity, kept_at, parted, version }, weight))
}
