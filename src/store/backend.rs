//! The operations that a store offers. Each touches one shard, is atomic, and only counts,
//! compares and appends.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::checkpoint::{Checkpoint, Checkpoints, Marker};
use super::packed::Bytes;
use crate::domain::{Digest, Partition, Source, Timestamp};

pub type Shard = u16;

/// The field of [`Table::Activities`] that counts the shard's swaps, in decimal.
pub const SWAPS: &[u8] = b"#";

/// A node whose latest writes would not survive its restart.
pub struct Unsaved {
    pub node: String,
    /// When it last saved a snapshot, or else when it started.
    pub since: Timestamp,
    pub has_snapshot: bool,
}

/// Opens connections.
#[async_trait]
pub trait Connector: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Backend>, StoreError>;

    /// Refuses servers that could lose data by design, and warns of those that could in a crash.
    async fn inspect(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// The node that would lose the longest time of writes, if any would lose some.
    async fn oldest_unsaved(&self) -> Result<Option<Unsaved>, StoreError> {
        Ok(None)
    }

    /// Calls `heard` for each [`Backend::announce`], until the connection fails.
    async fn listen(&self, heard: &(dyn for<'a> Fn(&'a [Shard]) + Sync)) -> StoreError;

    /// The store's clock, never ahead of it. [`Timestamp::MIN`] before the first connection.
    fn now(&self) -> Timestamp;
}

/// One connection. It never reconnects, since a new connection may meet a store that lost writes.
#[async_trait]
pub trait Backend: Send {
    /// Runs `ops` in any order. A shard whose token is not `token` refuses every write.
    async fn call(&mut self, token: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError>;

    /// Another handle on the same connection, so that either's `make_durable` covers both.
    fn fork(&self) -> Box<dyn Backend>;

    async fn make_durable(&mut self) -> Result<(), StoreError>;

    async fn memory(&mut self) -> Result<Memory, StoreError>;

    async fn announce(&mut self, shards: &[Shard]) -> Result<(), StoreError>;

    fn now(&self) -> Timestamp;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Worth another try on a new connection.
    #[error("{0}")]
    Unavailable(String),
    /// No retry helps; the message has the remedy.
    #[error("{0}")]
    Misconfigured(String),
    #[error("the store's token changed: it was emptied, or is being rebuilt")]
    TokenChanged,
    /// Another consumer has finished with the records that a write came from.
    #[error("another instance has already applied these records")]
    Overtaken,
    #[error("the store holds {0} that cannot be read")]
    Corrupt(&'static str),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub used: u64,
    pub limit: Option<u64>,
    /// The number of other nodes, which hold their shares of the data.
    pub other_nodes: u64,
}

impl Memory {
    pub fn exceeds(self, percent: u64) -> bool {
        self.limit.is_some_and(|limit| self.used * 100 > limit * percent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// Values that begin with an 8-byte version, changed by [`Op::Swap`].
    Activities,
    /// Its fields are [`FIELD_SIZE`](super::packed::FIELD_SIZE) bytes long. A value has packed
    /// entries, each a 4-byte big-endian length and that many bytes. An empty first entry
    /// says that more have spilled.
    Keys,
}

/// Sets of members ordered by their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    /// Spilled entries, each with its field before it.
    Spill,
    /// Activities, for listing.
    Index,
}

/// Sets of members ordered by time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// Activity ids, by the frontier at which to look at them.
    #[default]
    Timers,
    /// Lists of keys that hold events, and of subscriptions that go with them, by the time of the
    /// latest.
    Held,
    /// Lists of closed activities, by the frontier at which to forget them.
    History,
    /// Lists of event ids, by the time of the latest.
    Ids,
    /// Commands that wait for the frontier, by their times.
    Commands,
}

impl Queue {
    /// Those whose work is done once the frontier allows. The other holds the frontier back.
    pub const SWEPT: [Self; 4] = [Self::Timers, Self::Held, Self::History, Self::Ids];
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a call has only one for each shard")]
pub enum Op {
    /// Sets the token if it is `expect`, and returns the status.
    SetToken {
        expect: Option<String>,
        token: String,
    },
    /// Deletes all that the shard holds, and its token, if that is `expect`.
    Clear {
        expect: String,
    },
    /// Saves checkpoints if the token is right, and returns the status.
    Status {
        checkpoints: Vec<Checkpoint>,
        /// Without this, the outbox and [`Queue::SWEPT`] are reported as empty.
        queues: bool,
    },
    Get {
        table: Table,
        fields: Vec<Bytes>,
    },
    Swap(Swap),
    /// Adds packed entries to distinct fields of [`Table::Keys`], and returns what each held. With
    /// `expires`, it queues the fields as [`listing`](super::packed::listing) does, except for one
    /// whose only entry was a subscriber and which now has one more.
    Append {
        entries: Vec<(Bytes, Bytes)>,
        expires: Option<(Queue, Timestamp)>,
    },
    /// Removes packed entries from distinct fields, and dequeues `members` from [`Queue::Held`].
    /// If a field began with a subscriber and now begins with a timed entry, that is removed too if
    /// its time is up to `through`, and else queued there.
    Remove {
        entries: Vec<(Bytes, Bytes)>,
        through: Timestamp,
        members: Vec<Bytes>,
    },
    Enqueue {
        queue: Queue,
        time: Timestamp,
        member: Bytes,
    },
    /// Removes from distinct fields the entries that are the byte `H` and a 6-byte big-endian
    /// time up to `through`, and dequeues `members`.
    Expire {
        fields: Vec<Bytes>,
        through: Timestamp,
        queue: Queue,
        members: Vec<Bytes>,
    },
    /// Members from `from` up to but without `to`.
    Scan {
        set: Set,
        from: Bytes,
        to: Bytes,
        limit: usize,
    },
    /// The first members due by `through`: at most `limit`, and no more once `budget` bytes are met.
    Due {
        queue: Queue,
        through: Timestamp,
        limit: usize,
        budget: usize,
    },
    /// Outbox elements after the first `after` ever pushed, until `budget` bytes are met.
    /// It counts as a write, so that [`Backend::make_durable`] covers what it returned.
    Outbox {
        after: u64,
        budget: usize,
    },
    /// The hours whose count of waiting activities is not zero, as decimal text.
    Hours,
    /// Deletes the fields or members that are `done`, and returns a cursor and the next of them. A
    /// field is followed by its value. The cursor is `0` at the start, and again at the end.
    Drain {
        legacy: Legacy,
        cursor: Bytes,
        done: Vec<Bytes>,
    },
    /// Drops outbox elements up to `to`, if that is news, and adds `history` to its queue.
    Trim {
        to: Trimmed,
        history: Vec<(Timestamp, Bytes)>,
    },
}

/// Changes to [`Table::Activities`] that happen together or not at all, but for the independent writes.
#[derive(Clone, Debug, Default)]
pub struct Swap {
    /// Offsets that the checkpoints under these markers must not have passed.
    pub guards: Vec<(Marker, Partition, i64)>,
    /// [`Queue::Commands`] must still have a member with this time or an earlier one.
    pub queued_at: Option<Timestamp>,
    pub writes: Vec<Write>,
    /// This many of the first writes each stand or fall alone.
    pub independent: usize,
    /// A count of [`SWAPS`] at which every version was as expected. If there has been no swap since,
    /// none needs looking at.
    pub as_of: Option<u64>,
    /// Leaves [`SWAPS`] as it is. That is right for writes which a swap with `as_of` never touches,
    /// or which only say the same in fewer bytes.
    pub uncounted: bool,
    pub shares: Vec<Share>,
    pub queue: Queue,
    pub enqueue: Vec<(Timestamp, Bytes)>,
    pub dequeue: Vec<Bytes>,
    /// Members to add to [`Set::Index`], and to take out of it.
    pub list: Vec<Bytes>,
    pub unlist: Vec<Bytes>,
    pub outbox: Vec<Bytes>,
    /// Added to the count of waiting activities, by the hour of their registration.
    pub waiting: BTreeMap<i64, i64>,
}

/// A change in the number of marks that share some data. The data is kept while that is above zero.
#[derive(Clone, Debug)]
pub struct Share {
    pub digest: Digest,
    pub change: i64,
    /// Empty unless the number grows.
    pub data: Bytes,
}

/// What a shard of format 1 keeps in another form than format 2 does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Legacy {
    Keys,
    Spill,
    Held,
    Ids,
}

impl Swap {
    /// Makes it fail if the checkpoint under `marker` covers the record at `source`.
    pub fn guard(&mut self, marker: Marker, source: &Source) {
        match self.guards.iter_mut().find(|(m, p, _)| *m == marker && *p == source.partition) {
            Some((.., least)) => *least = source.offset.min(*least),
            None => self.guards.push((marker, source.partition.clone(), source.offset)),
        }
    }

    /// Whether more than the independent writes happens, given the places of those that are stale.
    pub fn stands(&self, stale: &[usize]) -> bool {
        stale.last().is_none_or(|&last| last < self.independent)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Write {
    pub field: Bytes,
    /// The version that the field must have, [`Write::ABSENT`] or [`Write::ANY`].
    pub expect: [u8; 8],
    /// Empty deletes the field.
    pub value: Bytes,
}

impl Write {
    pub const ABSENT: [u8; 8] = *b"--absent";
    pub const ANY: [u8; 8] = *b"-----any";

    /// The value without its version.
    pub fn body(&self) -> &[u8] {
        self.value.get(8..).unwrap_or_default()
    }
}

/// How much of an outbox is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trimmed {
    pub count: u64,
    /// Of the last element dropped.
    pub digest: u64,
    pub at: Timestamp,
}

impl Default for Trimmed {
    fn default() -> Self {
        Self { count: 0, digest: 0, at: Timestamp(0) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShardStatus {
    pub token: Option<String>,
    pub checkpoints: Checkpoints,
    pub trimmed: Trimmed,
    pub outbox: u64,
    pub waiting: i64,
    /// The earliest time in each [`Queue`].
    pub due: [Option<Timestamp>; 5],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    Values(Vec<Option<Bytes>>),
    Status(Box<ShardStatus>),
    Swapped {
        /// The count of [`SWAPS`], with this one.
        swaps: u64,
        /// The places of the writes that expected another version, in order.
        stale: Vec<usize>,
    },
    /// `before` elements were pushed before the first of these.
    Outbox {
        before: u64,
        elements: Vec<Bytes>,
    },
}

impl Reply {
    pub const UNEXPECTED: StoreError = StoreError::Corrupt("a reply");

    pub fn values(self) -> Result<Vec<Option<Bytes>>, StoreError> {
        match self {
            Self::Values(values) => Ok(values),
            Self::Done => Ok(Vec::new()),
            _ => Err(Self::UNEXPECTED),
        }
    }

    /// The values, of which none is absent.
    pub fn members(self) -> Result<Vec<Bytes>, StoreError> {
        Ok(self.values()?.into_iter().flatten().collect())
    }

    pub fn status(self) -> Result<ShardStatus, StoreError> {
        match self {
            Self::Status(status) => Ok(*status),
            _ => Err(Self::UNEXPECTED),
        }
    }
}
