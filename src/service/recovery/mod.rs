//! Restoring the store from Kafka after it has lost writes.

mod content_time;
mod gaps;
mod input;
mod lease;
mod progress;
mod published;
mod rebuild;
mod relay;
mod replay;
mod replay_start;
mod reshard;
mod restore;
mod resubscribe;

pub use lease::{Lease, LeaseWatch, TakenStore, renew_lease, take_store};
pub use progress::RebuildProgress;
pub use rebuild::{Rebuild, Summary};
pub use replay_start::journal_replay_start;
pub use reshard::commit_to_shards;
