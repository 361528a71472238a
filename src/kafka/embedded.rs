//! A broker inside this process, for `demo` and `dev`.
//!
//! It speaks the real protocol, but keeps only 5 MiB of a partition, cannot create topics on
//! request, and neither hides aborted records nor fences anyone.

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

use super::{Error, GroupProtocol, Options, Topics};
use crate::domain::Span;

pub struct Broker {
    pub options: Options,
    _cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Broker {
    pub fn start(namespace: &str, shards: u16) -> Result<Self, Error> {
        let fail =
            |error| Error::Misconfigured(format!("cannot start the embedded broker: {error}"));
        let cluster = MockCluster::new(1).map_err(fail)?;
        let topics = Topics::of(namespace);
        for topic in topics.public().chain([&topics.journal]) {
            cluster.create_topic(topic, 1, 1).map_err(fail)?;
        }
        cluster.create_topic(&topics.relay, shards.into(), 1).map_err(fail)?;
        let options = Options {
            brokers: cluster.bootstrap_servers(),
            namespace: namespace.to_owned(),
            topics,
            transactions: false,
            group_protocol: GroupProtocol::Consumer,
            session_timeout: Span::seconds(30),
            properties: super::Properties::default(),
        };
        Ok(Self { options, _cluster: cluster })
    }
}
