//! Creating, inspecting and deleting topics.

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::{Offset, TopicPartitionList};

use super::servers;
use super::wait::{self, TIMEOUT};

pub struct Topics(AdminClient<DefaultClientContext>);

impl Topics {
    pub fn new(brokers: &str) -> Self {
        // With the default isolation, an end offset would stop at an open transaction.
        let mut config = servers::client_config(brokers);
        Self(config.set("isolation.level", "read_uncommitted").create().unwrap())
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut new = NewTopic::new(topic, partitions, TopicReplication::Fixed(-1));
        new.config = settings.to_vec();
        for result in block_on(self.0.create_topics([&new], &AdminOptions::new())).unwrap() {
            result.unwrap();
        }
        self.partitions(topic);
    }

    pub fn grow(&self, topic: &str, partitions: usize) {
        let new = NewPartitions::new(topic, partitions);
        for result in block_on(self.0.create_partitions([&new], &AdminOptions::new())).unwrap() {
            result.unwrap();
        }
        wait::until("the new partitions", || self.partitions(topic).len() == partitions);
    }

    /// Waits for the topic to exist.
    #[track_caller]
    pub fn partitions(&self, topic: &str) -> Vec<i32> {
        wait::until_some(&format!("the topic {topic}"), || {
            let metadata = self.0.inner().fetch_metadata(Some(topic), TIMEOUT).ok()?;
            let partitions = metadata.topics().first()?.partitions();
            (!partitions.is_empty()).then(|| partitions.iter().map(|p| p.id()).collect())
        })
    }

    /// Each partition, with the offset that its next record will get.
    #[track_caller]
    pub fn end_offsets(&self, topic: &str) -> Vec<(i32, i64)> {
        let end = |partition| {
            let (_, end) = wait::until_some(&format!("the end offset of {topic}"), || {
                self.0.inner().fetch_watermarks(topic, partition, TIMEOUT).ok()
            });
            (partition, end)
        };
        self.partitions(topic).into_iter().map(end).collect()
    }

    /// Does what retention does to a topic that has been quiet for long.
    pub fn delete_all_records(&self, topic: &str) {
        let mut ends = TopicPartitionList::new();
        for partition in self.partitions(topic) {
            ends.add_partition_offset(topic, partition, Offset::End).unwrap();
        }
        let deleted = block_on(self.0.delete_records(&ends, &AdminOptions::new())).unwrap();
        deleted.elements().iter().for_each(|partition| partition.error().unwrap());
    }

    /// Replaces all of a topic's own settings.
    pub fn configure(&self, topic: &str, settings: &[(&str, &str)]) {
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(topic));
        change.entries = settings.iter().copied().collect();
        for result in block_on(self.0.alter_configs([&change], &AdminOptions::new())).unwrap() {
            result.unwrap();
        }
    }

    pub fn setting(&self, topic: &str, name: &str) -> String {
        let resource = ResourceSpecifier::Topic(topic);
        let described = block_on(self.0.describe_configs([&resource], &AdminOptions::new()));
        described.unwrap().remove(0).unwrap().get(name).unwrap().value.clone().unwrap()
    }

    /// Deletes a consumer group and its offsets, once its last member has timed out.
    #[track_caller]
    pub fn delete_group(&self, group: &str) {
        wait::until(&format!("the group {group} to be empty, and deleted"), || {
            let results = block_on(self.0.delete_groups(&[group], &AdminOptions::new()));
            results.is_ok_and(|results| results.iter().all(Result::is_ok))
        });
    }

    pub fn starting_with(&self, prefix: &str) -> Vec<String> {
        let metadata = self.0.inner().fetch_metadata(None, TIMEOUT).unwrap();
        let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
        names.filter(|name| name.starts_with(prefix)).collect()
    }

    pub fn delete_starting_with(&self, prefix: &str) {
        let names = self.starting_with(prefix);
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        if !names.is_empty() {
            block_on(self.0.delete_topics(&names, &AdminOptions::new())).unwrap();
        }
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}
