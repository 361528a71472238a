//! What the service needs of Kafka, as traits, so that the simulation can stand in for it.

use super::{BrokerError, Message, MessageSizes, Record};
use crate::domain::{Millis, Offsets, Partition, Timestamp};

/// A member of a consumer group that reads input.
pub trait Input {
    /// The group's offsets that this service committed; those set by anyone else are left out.
    fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets, BrokerError>;

    /// Where to start partitions that get assigned; from the beginning if one is not listed.
    fn resume_from(&mut self, offsets: &Offsets);

    /// Returns a bounded batch, waiting up to `wait` for its first record.
    fn poll(&mut self, wait: Millis) -> Result<Vec<Record>, BrokerError>;

    /// Waits without fetching, and stays in the group. It returns any records that slip through.
    fn idle(&mut self, wait: Millis) -> Result<Vec<Record>, BrokerError>;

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
    fn send(&mut self, messages: &[Message]) -> Result<(), BrokerError>;
}

/// How much of a shard's outbox is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutboxPosition {
    pub epoch: u64,
    pub count: u64,
    /// Of the last element, to tell it from another at the same count after the store went back.
    pub digest: u64,
    /// Nothing decided after this is published. It outlasts the messages, which retention removes.
    pub until: Timestamp,
}

/// A member of the group that shares out the shards, and publishes for them.
pub trait Publisher {
    fn sizes(&self) -> MessageSizes;

    /// False without transactions, when a publish that fails may leave any of its messages behind.
    fn is_atomic(&self) -> bool {
        true
    }

    /// The shards now owned, if the group has rebalanced. Positions read before are then void.
    fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError>;

    /// The committed positions, once no transaction that could change them is open.
    fn positions(&mut self, shards: &[u16]) -> Result<Vec<Option<OutboxPosition>>, BrokerError>;

    /// Visits the completions and notices published since `time`.
    fn read_published(
        &mut self,
        time: Timestamp,
        visit: &mut dyn FnMut(Record),
    ) -> Result<(), BrokerError>;

    /// Publishes the messages and commits the positions, both or neither, unless the shards have
    /// gone to another member.
    fn publish(
        &mut self,
        messages: &[Message],
        positions: &[(u16, OutboxPosition)],
    ) -> Result<(), BrokerError>;
}
