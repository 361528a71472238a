//! Kafka, and the only user of `rdkafka`.
//!
//! The service sees it through the traits in `clients`. Their calls block, so each worker has a
//! thread to itself.

mod clients;
mod connect;
mod consume;
mod error;
mod produce;
mod record;
mod topics;

pub use clients::{
    Input, Kafka, OffsetRange, OffsetRanges, Publisher, Reader, Role, Sink, StateRecords, ends,
    starts,
};
pub use connect::cluster::{Cluster, GroupProtocol, KafkaOptions};
pub use connect::embedded;
pub use connect::properties::Properties;
pub use connect::sign_in::SignIn;
pub use consume::offsets::OffsetReader;
pub use consume::sampler::{Checkpointed, InputSampler};
pub use consume::unreadable::{Unreadable, UnreadableTopics};
pub use error::BrokerError;
pub use produce::lanes::{LANES, SharedPublisher};
pub use produce::producer::partition_of;
pub use record::{Header, Message, Record};
pub use topics::names::{Creation, MessageSizes, Topic, Topics};

pub use crate::base::Offsets;
