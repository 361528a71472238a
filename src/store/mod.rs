//! Where instances meet: subscribers and held events by key, the inboxes, and each shard's state.
//!
//! A [`Backend`] holds opaque bytes in shards and knows no rule. [`Store`] gives those bytes their
//! meaning, once for Redis and for memory alike.

mod activities;
mod backend;
mod connection;
mod definitions;
mod documents;
mod encoding;
mod inbox;
mod index;
mod keys;
pub mod migrate;
mod queues;
mod status;
mod token;

pub use activities::commit::{Changes, Commit};
pub use activities::draft::{Draft, occurrences};
pub use activities::fields::activity_of_field;
pub use activities::label_cancels::LabelCancel;
pub use activities::ledger::{TriggerCounts, Window, add_counts};
pub use activities::loading::Detail;
pub use activities::shelf::Shelf;
pub use activities::unsent::UnsentMessage;
pub use backend::operations::{
    Backend, Connector, Edit, Guard, Key, Memory, Op, Queue, Raise, RawStatus, Reply, Shard,
    StoreError,
};
pub use backend::packed::Bytes;
pub use backend::{memory, redis};
pub use connection::{Store, shard_of};
pub use definitions::{DefinitionId, Load};
pub use documents::{Document, Version};
pub use inbox::{Delivery, InboxElement, Item, Parcels, Span};
pub use index::labels::LabelScan;
pub use index::listed::Listed;
pub use keys::claims::{Claim, Fired, Identity};
pub use keys::entries::{Held, HeldPage, KeyEntries, Subscriber};
pub use keys::hints::Hint;
pub use keys::leftovers::ids_to_forget;
pub use keys::stranded::Suspect;
pub use status::{LogPosition, ShardStatus, StoreStatus, Totals, greatest, least, raise};
pub use token::{FORMAT, MAX_SHARDS, Mode, StoreToken};

pub use crate::base::Offsets;
