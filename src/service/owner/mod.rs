//! A shard's one owner gives input to its timelines, and commits the result to Kafka and then to Redis.
//!
//! | file | job |
//! |---|---|
//! | `member` | the loop of one lane's owner, which has a tenure of some shards |
//! | `takeover` | beginning a tenure: stop earlier owners, and load from the log what Redis lacks |
//! | `tenure`, `shard`, `desk` | one step of it, what it knows of each shard, and the timelines in hand |
//! | `horizon` | what is certain to have been read |
//! | `receive`, `lookups`, `label_cancels` | giving timelines their input |
//! | `advance`, `outgoing` | applying it, and the messages that result |
//! | `commit` | one transaction, and snapshots |
//! | `outbox` | two commits in its place, where Kafka has no transactions |
//! | `sweep`, `scrub` | timers, and removing what has aged out or is stranded |
//! | `gauges`, `hot_keys`, `stall` | showing how the namespace is doing |

mod advance;
mod commit;
mod desk;
mod gauges;
mod horizon;
mod hot_keys;
mod label_cancels;
mod lookups;
mod member;
mod outbox;
mod outgoing;
mod receive;
mod scrub;
mod shard;
mod stall;
mod sweep;
mod takeover;
mod tenure;

pub use member::Owner;
pub use outgoing::compose;
pub use takeover::{Loading, Takeover};
pub use tenure::Tenure;
