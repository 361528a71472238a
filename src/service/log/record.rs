//! A commit as Kafka records.

use serde::{Deserialize, Serialize};

use crate::kafka::{Message, Record};
use crate::service::journal::Generation;
use crate::store::{FORMAT, Shard};

/// A record of more bytes than this would fill a consumer's whole fetch.
const LARGEST: usize = 512 << 10;
/// What the key and the header may take.
const OVERHEAD: usize = 128;

/// The key of a record. This is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogKey {
    pub format: u32,
    pub generation: u64,
    pub shard: Shard,
    pub owner: u64,
    /// Of the commit, from 1. A record with 0 has no commit, and only says that its owner has taken over.
    pub number: u64,
    pub part: usize,
    pub parts: usize,
}

impl LogKey {
    /// Absent for a tombstone.
    pub fn of(record: &Record) -> Option<Self> {
        record.value.as_ref().and(postcard::from_bytes(record.key.as_ref()?).ok())
    }
}

/// The records of the commit with this number, each of at most `limit` bytes.
pub fn records(
    generation: Generation,
    (shard, owner, number): (Shard, u64, u64),
    changes: &[u8],
    limit: usize,
) -> impl Iterator<Item = Message> {
    let pieces = changes.chunks(limit.min(LARGEST).saturating_sub(OVERHEAD).max(OVERHEAD));
    let (format, parts) = (FORMAT, pieces.len());
    pieces.enumerate().map(move |(part, piece)| {
        let header =
            LogKey { format, generation: generation.id, shard, owner, number, part, parts };
        let key = Some(postcard::to_stdvec(&header).expect("numbers can be encoded"));
        Message {
            topic: generation.topic(shard),
            key,
            value: piece.into(),
            headers: Vec::new(),
            time: None,
        }
    })
}

/// Without transactions, nothing stops an earlier owner from writing. Its records are ignored after this one.
pub fn claim(generation: Generation, shard: Shard, owner: u64) -> impl Iterator<Item = Message> {
    records(generation, (shard, owner, 0), &[0], LARGEST)
}
