//! A client and a process runner that know the service only as its users do.

pub mod api;
pub mod avro;
pub mod checking;
pub mod groups;
pub mod http_server;
pub mod input;
pub mod instance;
pub mod namespace;
pub mod outage;
pub mod output;
pub mod ports;
pub mod private_kafka;
pub mod private_redis;
pub mod process;
pub mod python;
pub mod reader;
pub mod rebuild;
pub mod record;
pub mod redis_cluster;
pub mod registry;
pub mod sentinel;
pub mod servers;
pub mod time;
pub mod topics;
pub mod unreadable;
pub mod wait;
pub mod writer;

pub use input::{With, amend, cancel, event, register};
pub use namespace::{Namespace, PARTITIONS};
pub use record::Record;
pub use serde_json::{Value, json};
pub use time::{MINUTE, SECOND, now, rfc3339};

/// Whether to run the long forms.
pub fn long() -> bool {
    std::env::var("EVENTWAIT_TEST_FAULTS").is_ok_and(|form| form == "long")
}
