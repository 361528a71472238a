//! A `read_committed` reader of one output topic, which remembers all that it has read.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::output::Output;
use super::{servers, wait};

pub struct Reader {
    consumer: BaseConsumer,
    topic: String,
    seen: Vec<Output>,
}

impl Reader {
    pub fn new(brokers: &str, topic: String, partitions: &[i32]) -> Self {
        let consumer: BaseConsumer = servers::client_config(brokers)
            // librdkafka wants a group even to assign by hand; it is never joined.
            .set("group.id", "eventwait-tests")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            // By default it would skip to the end, and what it skipped would look lost.
            .set("auto.offset.reset", "error")
            .set("reconnect.backoff.max.ms", "500")
            .set("fetch.wait.max.ms", "100")
            .set("fetch.error.backoff.ms", "50")
            .set("fetch.queue.backoff.ms", "10")
            .create()
            .unwrap();
        let mut assignment = TopicPartitionList::new();
        for &partition in partitions {
            assignment.add_partition_offset(&topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        Self { consumer, topic, seen: Vec::new() }
    }

    /// Reads until `probe` finds what it wants in all that has been read.
    #[track_caller]
    pub fn until_some<T>(&mut self, what: &str, probe: impl Fn(&[Output]) -> Option<T>) -> T {
        wait::until_some(what, || {
            self.drain();
            probe(&self.seen)
        })
    }

    /// Reads up to the given end offset of each partition, and gives all that has been read.
    #[track_caller]
    pub fn read_to(&mut self, ends: &[(i32, i64)]) -> &[Output] {
        wait::until(&format!("the end of {}", self.topic), || {
            self.drain();
            // The position passes transaction markers, which the last record's offset does not.
            let positions = self.consumer.position().unwrap();
            ends.iter().all(|&(partition, end)| {
                let position = positions.find_partition(&self.topic, partition).unwrap().offset();
                end == 0 || matches!(position, Offset::Offset(next) if next >= end)
            })
        });
        &self.seen
    }

    fn drain(&mut self) {
        // librdkafka recovers from errors itself; if it cannot, the caller's wait fails.
        while let Some(polled) = self.consumer.poll(Duration::from_millis(1)) {
            match polled {
                Ok(message) => self.seen.push(Output::new(&message)),
                Err(error) => eprintln!("reading {}: {error}", self.topic),
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the last of {} records read from {}", self.seen.len(), self.topic);
            for output in &self.seen[self.seen.len().saturating_sub(5)..] {
                eprintln!("{output:?}");
            }
        }
    }
}
