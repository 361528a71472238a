//! Asking Kafka how far topics and groups have got, with one request and no record read.

use std::collections::BTreeMap;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use crate::support::wait::{self, TIMEOUT};
use crate::support::{Namespace, servers};

/// By topic and partition.
pub type Offsets = BTreeMap<(String, i32), i64>;

pub fn reaches(offsets: &Offsets, targets: &Offsets) -> bool {
    targets.iter().all(|(partition, target)| offsets[partition] >= *target)
}

pub struct Watcher {
    everything: BaseConsumer,
    stable: BaseConsumer,
}

impl Watcher {
    pub fn new(brokers: &str) -> Self {
        let client = |isolation| client(brokers, "eventwait-benchmarks", isolation);
        Self { everything: client("read_uncommitted"), stable: client("read_committed") }
    }

    pub fn ends_of(&self, ns: &Namespace, topic: &str) -> Offsets {
        let partitions = ns.topics.partitions(topic).into_iter();
        self.ends(&partitions.map(|partition| ((topic.to_owned(), partition), 0)).collect())
    }

    pub fn ends(&self, partitions: &Offsets) -> Offsets {
        ask(partitions, |list| self.everything.offsets_for_times(list, TIMEOUT))
    }

    /// How far a `read_committed` consumer could read.
    pub fn stable_ends(&self, partitions: &Offsets) -> Offsets {
        ask(partitions, |list| self.stable.offsets_for_times(list, TIMEOUT))
    }
}

/// A consumer group, which this does not join.
pub struct Commits(BaseConsumer);

impl Commits {
    pub fn of(ns: &Namespace, suffix: &str) -> Self {
        // With `read_committed`, the answer would wait for transactions that are under way.
        Self(client(ns.brokers(), &ns.topic(suffix), "read_uncommitted"))
    }

    pub fn get(&self, partitions: &Offsets) -> Offsets {
        ask(partitions, |list| self.0.committed_offsets(list, TIMEOUT))
    }
}

fn client(brokers: &str, group: &str, isolation: &str) -> BaseConsumer {
    let mut config = servers::client_config(brokers);
    config.set("group.id", group).set("enable.auto.commit", "false");
    config.set("isolation.level", isolation).create().unwrap()
}

fn ask(
    partitions: &Offsets,
    request: impl Fn(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
) -> Offsets {
    if partitions.is_empty() {
        return Offsets::new();
    }
    let mut list = TopicPartitionList::new();
    for (topic, partition) in partitions.keys() {
        list.add_partition_offset(topic, *partition, Offset::End).unwrap();
    }
    // A new partition may not have its leader yet.
    wait::until_some("Kafka to give offsets", || {
        let answer = request(list.clone()).ok()?;
        let found = answer.elements().into_iter().map(|element| {
            element.error().ok()?;
            let offset = element.offset().to_raw()?.max(0);
            Some(((element.topic().to_owned(), element.partition()), offset))
        });
        found.collect()
    })
}
