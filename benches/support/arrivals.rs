//! A `read_committed` reader of completions, which records the moment at which it gets each.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Namespace, Value, exact_now, servers, wait};

pub struct Arrival {
    pub read_at: f64,
    pub json: Value,
}

pub struct Arrivals {
    count: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    /// Parsing is left for later, so that it delays no reading.
    reader: JoinHandle<Vec<(f64, Vec<u8>)>>,
}

impl Arrivals {
    pub fn watch(ns: &Namespace) -> Self {
        let consumer = consumer(ns, &[]);
        let (count, stop) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let (counted, stopped) = (count.clone(), stop.clone());
        let reader = thread::spawn(move || {
            let mut read = Vec::new();
            while !stopped.load(Relaxed) {
                match consumer.poll(Duration::from_millis(100)) {
                    Some(Ok(message)) => {
                        read.push((exact_now(), message.payload().unwrap_or_default().to_vec()));
                        counted.store(read.len(), Relaxed);
                    }
                    Some(Err(error)) => eprintln!("reading completions: {error}"),
                    None => {}
                }
            }
            read
        });
        Self { count, stop, reader }
    }

    /// Like [`Self::first`], and requires that the service will publish no more.
    pub fn finish(self, ns: &Namespace, expected: usize) -> HashMap<String, Arrival> {
        let arrivals = self.first(expected);
        assert_eq!(ns.all_completions().len(), expected, "completions, with any that came later");
        arrivals
    }

    /// Waits for this many completions, each of another activity. Gives them by activity.
    pub fn first(self, expected: usize) -> HashMap<String, Arrival> {
        wait::until(&format!("{expected} completions"), || self.count.load(Relaxed) >= expected);
        self.stop.store(true, Relaxed);
        let parse = |(read_at, value): (f64, Vec<u8>)| {
            let json: Value = serde_json::from_slice(&value).unwrap();
            (json["activity_id"].as_str().unwrap().to_owned(), Arrival { read_at, json })
        };
        let arrivals: HashMap<_, _> = self.reader.join().unwrap().into_iter().map(parse).collect();
        assert_eq!(arrivals.len(), expected, "activities that completed");
        arrivals
    }
}

/// Reads completions from these offsets, and other partitions from their beginning.
pub fn consumer(ns: &Namespace, from: &[(i32, i64)]) -> BaseConsumer {
    let consumer: BaseConsumer = servers::client_config(&servers::kafka())
        // librdkafka wants a group even to assign by hand; it is never joined.
        .set("group.id", "eventwait-benchmarks")
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_committed")
        // By default a full queue stops fetching for a second, which would count as latency.
        .set("fetch.queue.backoff.ms", "1")
        .create()
        .unwrap();
    let topic = ns.topic("completions");
    let mut assignment = TopicPartitionList::new();
    for partition in ns.topics.partitions(&topic) {
        let offset = from.iter().find(|(p, _)| *p == partition).map_or(0, |&(_, offset)| offset);
        assignment.add_partition_offset(&topic, partition, Offset::Offset(offset)).unwrap();
    }
    consumer.assign(&assignment).unwrap();
    consumer
}
