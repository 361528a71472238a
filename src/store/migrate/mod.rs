//! Reading a store of format 1 or 2, for its one migration. Nothing here changes what those formats hold,
//! except to delete it.
//!
//! | file | job |
//! |---|---|
//! | `entry` | what an id stood for |
//! | `v1`, `v2` | the bytes of that |
//! | `shard` | a shard's keys, and reading its entries |
//! | `commands` | its queued commands and its cancels by label |
//! | `outbox` | its messages that were decided, and maybe not published |
//! | `convert` | an entry as a timeline |
//! | `restored` | the same for an activity of which only Kafka had the rest |
//! | `remains` | copying hints, and deleting the old keys |

mod commands;
mod convert;
mod entry;
mod outbox;
mod remains;
mod restored;
mod shard;
mod v1;
mod v2;

pub use commands::OldCommands;
pub use convert::timeline;
pub use entry::OldEntry;
pub use outbox::{OldMessage, OutboxElement, OutboxPosition, RECEIPT_HEADER, Receipt};
pub use shard::{OldShard, OldStatus};
