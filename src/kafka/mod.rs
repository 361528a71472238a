//! Kafka, and the only user of `rdkafka`.
//!
//! The service sees it through the traits in `clients`. Their calls block, so each worker has a
//! thread to itself.

mod admin;
mod admission;
mod clients;
mod cluster;
mod context;
pub mod embedded;
mod error;
mod handshake;
mod input;
mod offsets;
mod patterns;
mod producer;
mod properties;
mod publisher;
mod reader;
mod record;
mod topics;

pub use clients::{Input, OutboxPosition, Publisher, Sink};
pub use cluster::{Cluster, GroupProtocol, KafkaOptions, Role};
pub use error::BrokerError;
pub use offsets::{OffsetRange, OffsetRanges, OffsetReader};
pub use properties::Properties;
pub use reader::Reader;
pub use record::{Header, Message, Record};
pub use topics::{Creation, MessageSizes, Topic, Topics};

pub use crate::domain::Offsets;
