//! The operations that a store offers. Each touches one shard, is atomic, and only counts,
//! compares and appends.

use std::num::NonZeroUsize;

use async_trait::async_trait;

use super::packed::Bytes;
use crate::base::Timestamp;

pub type Shard = u16;

/// Opens connections.
#[async_trait]
pub trait Connector: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Backend>, StoreError>;

    /// Refuses servers that could lose data by design, and warns of those that could in a crash.
    async fn inspect(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Calls `heard` for each [`Backend::announce`], until the connection fails.
    async fn listen(&self, heard: &(dyn Fn(bool) + Sync)) -> StoreError;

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

    /// Whether some shards can lose writes while others keep theirs, as on a cluster.
    fn is_split(&self) -> bool;

    async fn make_durable(&mut self) -> Result<(), StoreError>;

    async fn memory(&mut self) -> Result<Memory, StoreError>;

    async fn announce(&mut self, have_inboxes_grown: bool) -> Result<(), StoreError>;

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
    #[error("another instance has taken over the shard")]
    Overtaken,
    /// Input was pushed after some that the shard lacks.
    #[error("the store has lost its latest input, which is read again")]
    Behind,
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

/// One of a shard's Redis keys. The name is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub &'static str);

impl Key {
    /// A hash with the token, and the fields of a [`ShardStatus`](crate::store::ShardStatus).
    pub const META: Self = Self("meta");
    /// A hash that only the shard's owner writes. It is a copy of the shard's log.
    pub const STATE: Self = Self("state");
    /// A hash of values that begin with an 8-byte version.
    pub const DOCUMENTS: Self = Self("documents");
    /// A hash whose fields are [`FIELD_SIZE`](super::packed::FIELD_SIZE) bytes long. A value has
    /// packed entries, each a 4-byte big-endian length and that many bytes. An empty first entry says
    /// that more have spilled.
    pub const KEYS: Self = Self("keys3");
    /// Spilled entries in order of their bytes, each with its field before it.
    pub const SPILL: Self = Self("spill3");
    /// Activities in order of their bytes, for listing.
    pub const INDEX: Self = Self("index3");
    /// A list of what readers have pushed.
    pub const INBOX: Self = Self("inbox");

    pub fn all() -> impl Iterator<Item = Self> {
        let others =
            [Self::META, Self::STATE, Self::DOCUMENTS, Self::KEYS, Self::SPILL, Self::INDEX];
        others.into_iter().chain([Self::INBOX]).chain(Queue::ALL.map(Queue::key))
    }
}

/// Sets of members ordered by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// Activity ids, by the time of their next timer.
    Timers,
    /// The same for prompt ends, which a stalled event topic does not hold up.
    Prompt,
    /// Activity ids, by the time from which they still have held events to look through.
    Lookups,
    /// The fields of cancels by label.
    Cancels,
    /// Lists of ended activities, by the time at which to forget them.
    History,
    /// Lists of subscriptions to remove, by the time of the latest event that goes with them.
    Removals,
    /// Lists of keys that hold events, by the time of the latest.
    Held,
    /// Lists of event ids, by the time of the latest.
    Ids,
    /// What single commits left for `History` and `Removals`.
    Leftovers,
}

impl Queue {
    pub const ALL: [Self; 9] = {
        use Queue::{Cancels, Held, History, Ids, Leftovers, Lookups, Prompt, Removals, Timers};
        [Timers, Prompt, Lookups, Cancels, History, Removals, Held, Ids, Leftovers]
    };

    pub fn key(self) -> Key {
        let names = [
            "timers3",
            "prompt",
            "lookups",
            "cancels",
            "history3",
            "removals",
            "held3",
            "ids3",
            "leftovers",
        ];
        Key(names[self as usize])
    }
}

/// Reads need no token. Every other operation fails without the right one.
#[derive(Clone, Debug)]
pub enum Op {
    /// Sets the token if it is `expect`, and returns the status.
    SetToken {
        expect: Option<String>,
        token: String,
    },
    /// Without `queues`, they are reported as empty.
    Status {
        queues: bool,
    },
    Get {
        hash: Key,
        fields: Vec<Bytes>,
    },
    /// Returns a cursor and about `count` fields, each followed by its value. The cursor is `0` at the
    /// start, and again at the end.
    Fields {
        hash: Key,
        cursor: Bytes,
        count: usize,
    },
    /// Members from `from` up to but without `to`.
    Scan {
        set: Key,
        from: Bytes,
        to: Bytes,
        limit: usize,
    },
    /// The first members due by `through`: at most `limit`, and no more once `budget` bytes are met.
    Due {
        queue: Key,
        through: Timestamp,
        limit: usize,
        budget: usize,
    },
    /// The elements after the first `skip`, and at most `count`.
    Elements {
        list: Key,
        skip: usize,
        count: NonZeroUsize,
    },
    /// Makes all the edits, unless the guard fails.
    Write {
        guard: Option<Guard>,
        edits: Vec<Edit>,
    },
    /// Raises fields of [`Key::META`] and adds any element to [`Key::INBOX`]. Returns the inbox's bytes.
    Push {
        raises: Vec<Raise>,
        element: Bytes,
    },
    /// Adds packed entries to distinct fields of [`Key::KEYS`], and returns what each held. With
    /// `expires`, it queues the fields as [`listing`](super::packed::listing) does, except for one
    /// whose only entry was a subscriber and which now has one more.
    Append {
        entries: Vec<(Bytes, Bytes)>,
        expires: Option<(Queue, Timestamp)>,
    },
    /// Removes packed entries from distinct fields. If a field began with a subscriber and now begins
    /// with a timed entry, that is removed too if its time is up to `through`, and else is queued in
    /// [`Queue::Held`].
    Remove {
        entries: Vec<(Bytes, Bytes)>,
        through: Timestamp,
    },
    /// Removes from distinct fields the entries that are the byte `H` and a 6-byte big-endian
    /// time up to `through`, and dequeues `members`.
    Expire {
        fields: Vec<Bytes>,
        through: Timestamp,
        queue: Queue,
        members: Vec<Bytes>,
    },
}

/// A field whose value must begin with these bytes, or be absent if there are none.
#[derive(Clone, Debug)]
pub struct Guard {
    pub hash: Key,
    pub field: Bytes,
    pub start: Bytes,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Set(Key, Vec<(Bytes, Bytes)>),
    Delete(Key, Vec<Bytes>),
    /// A set that is ordered by its bytes has the time 0 for every member.
    Add(Key, Vec<(Timestamp, Bytes)>),
    Remove(Key, Vec<Bytes>),
    /// Takes this many elements, of so many bytes, from the front of [`Key::INBOX`].
    Consume(usize, usize),
    Unlink(Key),
}

/// A number that only grows. If it is below `least`, the operation fails as [`StoreError::Behind`].
#[derive(Clone, Debug)]
pub struct Raise {
    pub field: String,
    pub least: i64,
    pub to: i64,
}

/// The field of [`Key::META`] that counts the bytes in the inbox.
pub const INBOX_BYTES: &str = "inbox";
/// The field of [`Key::META`] that has the token. It has this name in every format.
pub const TOKEN: &str = "stamp";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawStatus {
    pub meta: Vec<(Bytes, Bytes)>,
    /// The number of elements in the inbox.
    pub inbox: u64,
    /// The earliest time in each of [`Queue::ALL`].
    pub due: [Option<Timestamp>; Queue::ALL.len()],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    /// The guard of a write failed.
    Refused,
    Number(u64),
    Values(Vec<Option<Bytes>>),
    Status(Box<RawStatus>),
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

    pub fn status(self) -> Result<RawStatus, StoreError> {
        if let Self::Status(status) = self { Ok(*status) } else { Err(Self::UNEXPECTED) }
    }
}

impl RawStatus {
    pub fn token(&self) -> Option<String> {
        let (_, token) = self.meta.iter().find(|(field, _)| field == TOKEN.as_bytes())?;
        Some(String::from_utf8_lossy(token).into_owned())
    }
}
