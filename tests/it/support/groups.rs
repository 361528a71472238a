//! Watching one of the service's consumer groups from outside, without joining it.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::servers;
use super::wait::{self, TIMEOUT};

pub struct Group {
    consumer: BaseConsumer,
    name: String,
}

impl Group {
    pub fn new(brokers: &str, name: String) -> Self {
        let mut config = servers::client_config(brokers);
        config.set("group.id", &name).set("enable.auto.commit", "false");
        Self { consumer: config.create().unwrap(), name }
    }

    /// Waits until the group has committed the given end offset of each partition.
    #[track_caller]
    pub fn await_committed(&self, topic: &str, ends: &[(i32, i64)]) {
        wait::until(&format!("the group {} to commit {ends:?}", self.name), || {
            self.has_committed(topic, ends) == Some(true)
        });
    }

    /// `None` if Kafka did not say.
    pub fn has_committed(&self, topic: &str, ends: &[(i32, i64)]) -> Option<bool> {
        let mut partitions = TopicPartitionList::new();
        for &(partition, _) in ends {
            partitions.add_partition(topic, partition);
        }
        self.consumer.committed_offsets(partitions, TIMEOUT).ok().map(|committed| {
            ends.iter().all(|&(partition, end)| {
                let offset = committed.find_partition(topic, partition).unwrap().offset();
                end == 0 || matches!(offset, Offset::Offset(next) if next >= end)
            })
        })
    }

    /// Commits offset 0, as an operator's reset does. Kafka refuses that until the group is empty.
    #[track_caller]
    pub fn rewind(&self, topic: &str, partitions: &[i32]) {
        let mut offsets = TopicPartitionList::new();
        for &partition in partitions {
            offsets.add_partition_offset(topic, partition, Offset::Offset(0)).unwrap();
        }
        wait::until(&format!("the group {} to be empty, and reset", self.name), || {
            self.consumer.commit(&offsets, CommitMode::Sync).is_ok()
        });
    }

    /// Waits until `members` members each own a part of the group's topic, and gives their
    /// partitions. Works with the classic protocol.
    #[track_caller]
    pub fn await_shared_by(&self, members: usize) -> Vec<Vec<i32>> {
        wait::until_some(&format!("{members} members to share the work of {}", self.name), || {
            let list = self.consumer.fetch_group_list(Some(&self.name), TIMEOUT).ok()?;
            let group = list.groups().first().filter(|group| group.state() == "Stable")?;
            let owned = group.members().iter().map(|member| first_topic(member.assignment()?));
            owned.collect::<Option<Vec<_>>>().filter(|owned| owned.len() == members)
        })
    }
}

/// The partitions of the first topic in Kafka's `ConsumerProtocolAssignment`, if there are any.
fn first_topic(assignment: &[u8]) -> Option<Vec<i32>> {
    let (_version, rest) = assignment.split_first_chunk::<2>()?;
    let (topics, rest) = rest.split_first_chunk()?;
    let (name_length, rest) = rest.split_first_chunk()?;
    let (count, rest) = rest.get(u16::from_be_bytes(*name_length).into()..)?.split_first_chunk()?;
    let numbers = rest.as_chunks().0.iter().take(u32::from_be_bytes(*count) as usize);
    let partitions: Vec<_> = numbers.copied().map(i32::from_be_bytes).collect();
    (i32::from_be_bytes(*topics) > 0 && !partitions.is_empty()).then_some(partitions)
}
