//! Where instances meet: subscribers and held events by key, the inboxes, and each shard's state.
//!
//! A [`Backend`] holds opaque bytes in shards and knows no rule. [`Store`] gives those bytes their
//! meaning, once for Redis and for memory alike.

mod backend;
mod blocks;
mod claims;
mod codec;
mod commit;
mod connection;
mod definitions;
mod documents;
mod draft;
mod fields;
mod filing;
mod format;
mod hints;
mod inbox;
mod index;
mod keys;
mod label_cancels;
mod labels;
mod ledger;
mod leftovers;
mod listed;
mod loading;
pub mod memory;
pub mod migrate;
mod packed;
mod queues;
pub mod redis;
mod status;
mod stranded;
mod symbols;
mod token;

pub use backend::{
    Backend, Connector, Edit, Guard, Key, Memory, Op, Queue, Raise, RawStatus, Reply, Shard,
    StoreError,
};
pub use claims::{Claim, Fired, Identity};
pub use commit::{Changes, Commit};
pub use connection::{Store, shard_of};
pub use definitions::{DefinitionId, Load};
pub use documents::{Document, Version};
pub use draft::{Draft, occurrences};
pub use fields::activity_of_field;
pub use hints::Hint;
pub use inbox::{Delivery, InboxElement, Item, Parcels, Span};
pub use keys::{Held, HeldPage, KeyEntries, Subscriber};
pub use label_cancels::LabelCancel;
pub use labels::LabelScan;
pub use ledger::{TriggerCounts, Window, add_counts};
pub use leftovers::ids_to_forget;
pub use listed::Listed;
pub use loading::Detail;
pub use packed::Bytes;
pub use status::{LogPosition, ShardStatus, StoreStatus, Totals, greatest, least, raise};
pub use stranded::Suspect;
pub use token::{FORMAT, MAX_SHARDS, Mode, StoreToken};

pub use crate::domain::Offsets;
