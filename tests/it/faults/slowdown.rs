//! Outages in which Kafka takes part of a batch, as it does under a quota. The brokers are
//! librdkafka's mocks, since a real cluster would soon give the partition another leader.
//!
//! Never call `broker_down` on a mock. It binds its port again, and aborts the whole test program if
//! a process that another test is starting still has a copy of the socket.

use std::time::Duration;

use eventwait::base::{Millis, Timestamp};
use eventwait::kafka::{
    Cluster, GroupProtocol, Kafka, KafkaOptions, Message, Properties, Topic, Topics, ends,
};
use rdkafka::error::KafkaResult;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

type Brokers = MockCluster<'static, DefaultProducerContext>;
type Fault = fn(&Brokers) -> KafkaResult<()>;

/// The service's own client, outside any instance.
pub fn client(brokers: &str, namespace: &str) -> Cluster {
    let options = KafkaOptions {
        brokers: brokers.to_owned(),
        namespace: namespace.to_owned(),
        topics: Topics::of(namespace),
        transactions: false,
        group_protocol: GroupProtocol::Classic,
        session_timeout: Millis::seconds(30),
        properties: Properties::default(),
        sign_in: None,
    };
    Cluster::new(options, || Timestamp::MIN)
}

/// The slowdown after a send to two brokers, of which the second has a fault.
fn slowdown_after(fault: Fault) -> usize {
    let (brokers, topics) = (MockCluster::new(2).unwrap(), Topics::of("test"));
    for (topic, leader) in [(&topics.completions, 1), (&topics.notices, 2)] {
        brokers.create_topic(topic, 1, 1).unwrap();
        brokers.partition_leader(topic, 0, Some(leader)).unwrap();
    }
    let kafka = client(brokers.bootstrap_servers().split(',').next().unwrap(), "test");
    let message = |topic| Message { topic, key: None, value: vec![0], headers: vec![], time: None };
    fault(&brokers).unwrap();

    kafka.sink().send(&[Topic::Completions, Topic::Notices].map(message)).unwrap_err();

    brokers.broker_round_trip_time(2, Duration::ZERO).unwrap();
    let taken = ends(&kafka.ranges(&[&kafka.topics().completions]).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(taken.into_values()), [1], "what the first broker took");
    kafka.slowdown()
}

/// The cases only wait for a timeout, so they wait together.
#[test]
fn an_outage_of_one_broker_lengthens_no_timeout() {
    let faults: [(&str, Fault); 2] = [
        ("silent", |brokers| brokers.broker_round_trip_time(2, Duration::from_secs(600))),
        ("no leader", |brokers| brokers.partition_leader("test.notices", 0, None)),
    ];
    let slowdowns = std::thread::scope(|scope| {
        let cases = faults.map(|(name, fault)| (name, scope.spawn(move || slowdown_after(fault))));
        cases.map(|(name, case)| (name, case.join().unwrap()))
    });
    assert_eq!(slowdowns, faults.map(|(name, _)| (name, 1)));
}
