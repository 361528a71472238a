//! Kafka, and the only user of `rdkafka`.
//!
//! The service sees it through [`Input`], [`Sink`] and [`Outlet`]. Their calls block, so each
//! worker has a thread to itself.

mod admission;
mod cluster;
mod context;
pub mod embedded;
mod extents;
mod handshake;
mod input;
mod outlet;
mod patterns;
mod producer;
mod properties;
mod reader;
mod topics;

pub use cluster::{Cluster, GroupProtocol, Options, Role};
pub use extents::{Extent, Extents, Surveyor};
pub use properties::Properties;
pub use reader::Reader;
pub use topics::{Creation, MessageSizes, Topic, Topics};

pub use crate::domain::Offsets;
use crate::domain::{Partition, Source, Span, Timestamp};

pub type Header = (String, Option<Vec<u8>>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Worth another try with new clients.
    #[error("{0}")]
    Unavailable(String),
    /// No retry helps; the message has the remedy.
    #[error("{0}")]
    Misconfigured(String),
    /// Nothing was published, and the same clients can try again.
    #[error("{0}")]
    Aborted(String),
    #[error("a partition no longer has the offset to resume from")]
    OutOfRange,
    #[error("a message is too large for its topic")]
    TooLarge,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub source: Source,
    pub time: Option<Timestamp>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

impl Record {
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| size_of::<Header>() + name.len() + length(value));
        length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(key, _)| key == name)?.1.as_deref()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub topic: Topic,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Vec<Header>,
    /// Absent for the time of sending, by the store's clock.
    pub time: Option<Timestamp>,
}

/// A member of a consumer group that reads input.
pub trait Input {
    /// The group's offsets that this service committed; those set by anyone else are left out.
    fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets, Error>;

    /// Where to start partitions that get assigned; from the beginning if one is not listed.
    fn resume_from(&mut self, offsets: &Offsets);

    /// Returns a bounded batch, waiting up to `wait` for its first record.
    fn poll(&mut self, wait: Span) -> Result<Vec<Record>, Error>;

    /// Waits without fetching, and stays in the group. It returns any records that slip through.
    fn idle(&mut self, wait: Span) -> Result<Vec<Record>, Error>;

    /// The partitions owned; absent until the group has been joined.
    fn owned(&self) -> Option<Vec<Partition>>;

    /// How far polling has got, which is past transaction markers and aborted records too.
    fn positions(&self) -> Offsets;

    /// Commits in the background. The client does not say whether that succeeds.
    fn commit(&mut self, offsets: &Offsets);
}

/// Sends messages at least once.
pub trait Sink {
    fn sizes(&self) -> MessageSizes;

    /// Returns once Kafka has them all.
    fn send(&mut self, messages: &[Message]) -> Result<(), Error>;
}

/// How much of a shard's outbox is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub epoch: u64,
    pub count: u64,
    /// Of the last element, to tell it from another at the same count after the store went back.
    pub digest: u64,
    /// Nothing decided after this is published. It outlasts the messages, which retention removes.
    pub until: Timestamp,
}

/// A member of the group that shares out the shards, and publishes for them.
pub trait Outlet {
    fn sizes(&self) -> MessageSizes;

    /// False without transactions, when a publish that fails may leave any of its messages behind.
    fn is_atomic(&self) -> bool {
        true
    }

    /// The shards now owned, if the group has rebalanced. Positions read before are then void.
    fn poll(&mut self) -> Result<Option<Vec<u16>>, Error>;

    /// The committed positions, once no transaction that could change them is open.
    fn positions(&mut self, shards: &[u16]) -> Result<Vec<Option<Position>>, Error>;

    /// Visits the completions and notices published since `time`.
    fn review(&mut self, time: Timestamp, visit: &mut dyn FnMut(Record)) -> Result<(), Error>;

    /// Publishes the messages and commits the positions, both or neither, unless the shards have
    /// gone to another member.
    fn publish(&mut self, messages: &[Message], positions: &[(u16, Position)])
    -> Result<(), Error>;
}
