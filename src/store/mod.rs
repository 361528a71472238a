//! Where instances meet: wait records, held events, timers and the outbox.
//!
//! A [`Backend`] holds opaque bytes in shards and knows no rule. [`Store`] gives those bytes their
//! meaning, once for Redis and for memory alike.

mod backend;
mod clues;
mod codec;
mod definitions;
mod index;
mod keys;
pub mod memory;
mod outbox;
mod packed;
mod queues;
pub mod redis;
mod stamp;
mod survey;
mod swap;
mod unsubscribe;
mod update;

pub use backend::{
    Backend, Bytes, Connector, Error, Memory, Note, Op, Queue, Reply, Set, Shard, ShardSurvey,
    Swap, Table, Trimmed, Write,
};
pub use clues::Clue;
pub use definitions::{DefinitionId, Load};
pub use index::Listed;
pub use keys::{Cursor, Found, Identity, Subscriber};
pub use outbox::{Batch, Letter};
pub use stamp::{FORMAT, MAX_SHARDS, Mode, Stamp};
pub use survey::Survey;
pub use update::{Change, Known, Updated};

pub use crate::domain::Offsets;
use crate::domain::Timestamp;

/// One connection to the store, bound to the stamp that it found there.
///
/// After any error but [`Error::Overtaken`], drop it: writes since the last [`Store::make_durable`]
/// may be gone, and only starting again from the noted offsets makes up for that.
pub struct Store {
    backend: Box<dyn Backend>,
    stamp: Stamp,
    token: String,
}

impl Store {
    pub fn new(backend: Box<dyn Backend>, stamp: Stamp) -> Self {
        Self { backend, token: stamp.to_string(), stamp }
    }

    /// Another handle on this connection, for calls that overlap with this one's. An error on
    /// either is one on both.
    pub fn fork(&self) -> Self {
        Self { backend: self.backend.fork(), stamp: self.stamp, token: self.token.clone() }
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn shards(&self) -> impl Iterator<Item = Shard> + use<> {
        0..self.stamp.shards
    }

    /// The store's clock, which all instances share.
    pub fn now(&self) -> Timestamp {
        self.backend.now()
    }

    /// Waits until this connection's writes would survive a failover.
    pub async fn make_durable(&mut self) -> Result<(), Error> {
        self.backend.make_durable().await
    }

    /// The memory use of the fullest node.
    pub async fn memory(&mut self) -> Result<Memory, Error> {
        self.backend.memory().await
    }

    /// Tells the relays of other instances that these outboxes have grown.
    pub async fn announce(&mut self, shards: &[Shard]) -> Result<(), Error> {
        self.backend.announce(shards).await
    }

    /// The shard of an activity id or an encoded key. The hash is part of the store's format.
    fn shard_of(&self, bytes: &[u8]) -> Shard {
        (xxhash_rust::xxh3::xxh3_64(bytes) % u64::from(self.stamp.shards)) as Shard
    }

    async fn call(&mut self, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, Error> {
        if ops.is_empty() {
            return Ok(Vec::new());
        }
        self.backend.call(&self.token, ops).await
    }

    /// Makes one operation of each shard's items, and returns the values in the items' order.
    async fn scatter<T>(
        &mut self,
        items: impl IntoIterator<Item = (Shard, T)>,
        mut op: impl FnMut(Vec<T>) -> Op,
    ) -> Result<Vec<Option<Bytes>>, Error> {
        let mut groups: Vec<_> = self.shards().map(|_| (Vec::new(), Vec::new())).collect();
        let mut count = 0;
        for (shard, item) in items {
            let (places, group) = &mut groups[usize::from(shard)];
            places.push(count);
            group.push(item);
            count += 1;
        }
        let groups = self.shards().zip(groups).filter(|(_, (places, _))| !places.is_empty());
        let (places, ops): (Vec<_>, Vec<_>) =
            groups.map(|(shard, (places, items))| (places, (shard, op(items)))).unzip();
        let mut values = vec![None; count];
        for (places, reply) in places.into_iter().zip(self.call(&ops).await?) {
            for (place, value) in places.into_iter().zip(reply.values()?) {
                values[place] = value;
            }
        }
        Ok(values)
    }

    async fn get(
        &mut self,
        table: Table,
        fields: impl IntoIterator<Item = (Shard, Bytes)>,
    ) -> Result<Vec<Option<Bytes>>, Error> {
        self.scatter(fields, |fields| Op::Get { table, fields }).await
    }
}
