//! A shard's state: reading its timelines, and committing their changes.

pub mod commit;
pub mod draft;
pub mod fields;
pub mod label_cancels;
pub mod ledger;
pub mod loading;
pub mod shelf;
pub mod unsent;
