//! Restoring the store from Kafka after it has lost writes, and changing its number of shards.

mod gaps;
mod input;
mod lease;
mod membership;
mod migrate;
mod progress;
mod rebuild;
mod rehold;
mod reshard;
mod resubscribe;
mod seed;

pub use lease::{Lease, LeaseWatch, TakenStore, renew_lease, take_store};
pub use membership::RebuildMember;
pub use migrate::{check_before_migration, is_unmigrated, migrate};
pub use progress::RebuildProgress;
pub use rebuild::{Rebuild, Summary};
pub use reshard::reshard;
