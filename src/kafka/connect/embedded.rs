//! A broker inside this process, for `demo` and `dev`.
//!
//! It speaks the real protocol, but keeps only 5 MiB of a partition, cannot create topics on
//! request, and neither hides aborted records nor fences anyone.

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

use crate::base::Millis;
use crate::kafka::{BrokerError, GroupProtocol, KafkaOptions, Topics};

pub struct Broker {
    pub options: KafkaOptions,
    _cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Broker {
    pub fn start(namespace: &str, topics: Topics, shards: u16) -> Result<Self, BrokerError> {
        let fail = |error| {
            BrokerError::Misconfigured(format!("cannot start the embedded broker: {error}"))
        };
        let cluster = MockCluster::new(1).map_err(fail)?;
        for topic in topics.public().chain([&topics.journal, &topics.state]) {
            cluster.create_topic(topic, 1, 1).map_err(fail)?;
        }
        cluster.create_topic(&topics.relay, shards.into(), 1).map_err(fail)?;
        let options = KafkaOptions {
            sign_in: None,
            brokers: cluster.bootstrap_servers(),
            namespace: namespace.to_owned(),
            topics,
            transactions: false,
            group_protocol: GroupProtocol::Consumer,
            session_timeout: Millis::seconds(30),
            properties: crate::kafka::Properties::default(),
        };
        Ok(Self { options, _cluster: cluster })
    }

    #[cfg(test)]
    pub(in crate::kafka) fn mock(&self) -> &MockCluster<'static, DefaultProducerContext> {
        &self._cluster
    }
}
