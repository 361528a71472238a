//! Kafka, and the only user of `rdkafka`.
//!
//! The service sees it through the traits in `clients`. Their calls block, so each worker has a
//! thread to itself.

mod admin;
mod admission;
mod clients;
mod cluster;
mod connect;
mod context;
mod describe;
pub mod embedded;
mod error;
mod fetch;
mod handshake;
mod input;
mod metadata;
mod offsets;
mod patterns;
mod pause;
mod producer;
mod properties;
mod publisher;
mod reader;
mod record;
mod relay_topic;
mod sampler;
mod sign_in;
mod slowdown;
mod topics;
mod transactional_id;
mod unreadable;

pub use clients::{
    Input, Kafka, OffsetRange, OffsetRanges, Publisher, Reader, Role, Sink, StateRecords, ends,
    starts,
};
pub use cluster::{Cluster, GroupProtocol, KafkaOptions};
pub use error::BrokerError;
pub use offsets::OffsetReader;
pub use producer::partition_of;
pub use properties::Properties;
pub use record::{Header, Message, Record};
pub use sampler::{Checkpointed, InputSampler};
pub use sign_in::SignIn;
pub use topics::{Creation, MessageSizes, Topic, Topics};
pub use unreadable::{Unreadable, UnreadableTopics};

pub use crate::domain::Offsets;
