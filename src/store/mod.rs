//! Where instances meet: wait records, held events, timers and the outbox.
//!
//! A [`Backend`] holds opaque bytes in shards and knows no rule. [`Store`] gives those bytes their
//! meaning, once for Redis and for memory alike.

mod backend;
mod blocks;
mod change;
mod checkpoint;
mod codec;
mod command_queue;
mod connection;
mod definitions;
mod documents;
mod draft;
mod format;
mod hints;
mod history;
mod index;
mod keys;
mod label_cancels;
mod labels;
mod listed;
pub mod memory;
mod outbox;
mod packed;
mod parts;
mod queues;
pub mod redis;
mod shared;
mod status;
mod swap;
mod symbols;
mod token;
mod unsubscribe;
mod update;
mod upgrade;

pub use backend::{
    Backend, Connector, Legacy, Memory, Op, Queue, Reply, Set, Shard, ShardStatus, Share,
    StoreError, Swap, Table, Trimmed, Unsaved, Write,
};
pub use change::{CachedEntry, Change, Updated};
pub use checkpoint::{Checkpoint, Checkpoints, Marker};
pub use command_queue::{DueCommands, TriggerCounts};
pub use connection::Store;
pub use definitions::{DefinitionId, Load};
pub use documents::{Document, ReadProgress, Version};
pub use hints::Hint;
pub use keys::{Cursor, HeldPage, Identity, KeyEntries, Subscriber};
pub use listed::Listed;
pub use outbox::{OutboxBatch, OutboxMessage, OutboxRefusal};
pub use packed::Bytes;
pub use status::StoreStatus;
pub use token::{FORMAT, MAX_SHARDS, Mode, StoreToken};

pub use crate::domain::Offsets;
