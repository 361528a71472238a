//! The least that a service on Kafka and Redis can do for this job.
//!
//! For each batch it parses the JSON, does one bulk read and write by key and one by activity, and
//! publishes the completions in a transaction with its offsets. It has no deadlines, ordering by
//! time, event ids or history, and it is right only as a single instance that never crashes.

use std::time::Duration;

use compact_str::{CompactString as Text, format_compact};
use foldhash::HashMap;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::completion;
use crate::stage::PARTITIONS;
use crate::support::servers::client_config;
use crate::support::wait::TIMEOUT;

const BATCH: usize = 16384;

#[derive(Deserialize)]
struct Registration<'a> {
    activity_id: &'a str,
    need: &'a str,
    events: Vec<Entry<'a>>,
}

/// An event, or an entry of a registration.
#[derive(Deserialize)]
struct Entry<'a> {
    event_class: &'a str,
    event_type: &'a str,
    match_key: Option<&'a str>,
    #[serde(default)]
    match_keys: Vec<&'a str>,
    data: Option<&'a RawValue>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub time: i64,
    pub partition: i32,
    pub offset: i64,
    pub data: Text,
}

#[derive(Default, Serialize, Deserialize)]
struct Key {
    /// Each with the number of its wait record.
    subscribers: Vec<(Text, u32)>,
    event: Option<Event>,
}

/// It has no records once it has completed.
#[derive(Default, Serialize, Deserialize)]
pub struct Activity {
    pub registered_at: i64,
    lacking: u32,
    /// Each with its key, as `Class/Type/key`.
    pub records: Vec<(Text, Option<Event>)>,
}

#[derive(Default)]
struct Batch {
    keys: HashMap<Text, Key>,
    activities: HashMap<Text, Activity>,
}

pub fn run(brokers: &str, redis: &str, namespace: &str) -> ! {
    let mut redis = redis::Client::open(redis).unwrap().get_connection().unwrap();
    let (consumer, producer) = connect(brokers, namespace);
    println!("ready");
    loop {
        let (mut batch, mut wait) = (Batch::default(), Duration::from_millis(100));
        for message in std::iter::from_fn(|| consumer.poll(std::mem::take(&mut wait))).take(BATCH) {
            batch.add(&message.unwrap());
        }
        if batch.keys.is_empty() {
            continue;
        }
        producer.begin_transaction().unwrap();
        batch.apply(&mut redis, |id, done| completion::send(&producer, namespace, id, done));
        let (offsets, group) = (consumer.position().unwrap(), consumer.group_metadata().unwrap());
        producer.send_offsets_to_transaction(&offsets, &group, TIMEOUT).unwrap();
        // The library's own flush waits in steps of 100 ms.
        while let before @ 1.. = producer.in_flight_count() {
            producer.poll(Duration::ZERO);
            if producer.in_flight_count() == before {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        producer.commit_transaction(TIMEOUT).unwrap();
    }
}

fn connect(brokers: &str, namespace: &str) -> (BaseConsumer, BaseProducer) {
    let consumer: BaseConsumer = client_config(brokers)
        .set("group.id", format!("{namespace}.floor"))
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_committed")
        .set("fetch.wait.max.ms", "100")
        .set("fetch.queue.backoff.ms", "10")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    for topic in ["commands", "events"] {
        partitions.add_partition_range(&format!("{namespace}.{topic}"), 0, PARTITIONS - 1);
    }
    partitions.set_all_offsets(Offset::Offset(0)).unwrap();
    consumer.assign(&partitions).unwrap();
    let producer: BaseProducer = client_config(brokers)
        .set("transactional.id", format!("{namespace}.floor"))
        .set("partitioner", "murmur2_random")
        .set("linger.ms", "1")
        .set("retry.backoff.ms", "5")
        .set("delivery.report.only.error", "true")
        .create()
        .unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    producer.client().fetch_metadata(Some(&format!("{namespace}.completions")), TIMEOUT).unwrap();
    (consumer, producer)
}

impl Batch {
    fn add(&mut self, message: &BorrowedMessage) {
        let (value, time) = (message.payload().unwrap(), message.timestamp().to_millis().unwrap());
        let field = |entry: &Entry, key| {
            format_compact!("{}/{}/{key}", entry.event_class, entry.event_type)
        };
        if message.topic().ends_with("events") {
            let entry: Entry = serde_json::from_slice(value).unwrap();
            let (partition, offset) = (message.partition(), message.offset());
            let event = Event { time, partition, offset, data: entry.data.unwrap().get().into() };
            self.keys.entry(field(&entry, entry.match_key.unwrap())).or_default().event =
                Some(event);
            return;
        }
        let Registration { activity_id, need, events } = serde_json::from_slice(value).unwrap();
        let mut records = Vec::new();
        for entry in &events {
            for &key in entry.match_key.iter().chain(&entry.match_keys) {
                let (key, subscriber) =
                    (field(entry, key), (activity_id.into(), records.len() as u32));
                self.keys.entry(key.clone()).or_default().subscribers.push(subscriber);
                records.push((key, None));
            }
        }
        let lacking = if need == "any" { 1 } else { records.len() as u32 };
        self.activities
            .insert(activity_id.into(), Activity { registered_at: time, lacking, records });
    }

    fn apply(mut self, redis: &mut redis::Connection, complete: impl Fn(&str, &Activity)) {
        let stored: Vec<Key> = read(redis, "keys", self.keys.keys());
        let mut marks = Vec::new();
        for (key, mut stored) in self.keys.values_mut().zip(stored) {
            let marked = if stored.event.is_some() { stored.subscribers.len() } else { 0 };
            stored.subscribers.append(&mut key.subscribers);
            *key =
                Key { subscribers: stored.subscribers, event: stored.event.or(key.event.take()) };
            if let Some(event) = &key.event {
                marks
                    .extend(key.subscribers[marked..].iter().map(|subscriber| (subscriber, event)));
            }
        }

        let known = |id: &&Text| self.activities.contains_key(*id);
        let mut ids = Vec::from_iter(marks.iter().map(|((id, _), _)| id).filter(|id| !known(id)));
        ids.sort_unstable();
        ids.dedup();
        let stored = read(redis, "activities", ids.iter().copied());
        self.activities.extend(ids.into_iter().cloned().zip(stored));
        for ((id, number), event) in marks {
            let activity = self.activities.get_mut(id).unwrap();
            if let Some((_, mark)) = activity.records.get_mut(*number as usize) {
                (*mark, activity.lacking) = (Some(event.clone()), activity.lacking - 1);
                if activity.lacking == 0 {
                    complete(id, &std::mem::take(activity));
                }
            }
        }
        write(redis, "keys", &self.keys);
        write(redis, "activities", &self.activities);
    }
}

fn read<'a, T: Default + DeserializeOwned>(
    redis: &mut redis::Connection,
    hash: &str,
    fields: impl ExactSizeIterator<Item = &'a Text>,
) -> Vec<T> {
    if fields.len() == 0 {
        return Vec::new();
    }
    let mut command = redis::cmd("HMGET");
    fields.fold(command.arg(hash), |command, field| command.arg(field.as_bytes()));
    let values: Vec<Option<Vec<u8>>> = command.query(redis).unwrap();
    let decode = |value: Vec<u8>| postcard::from_bytes(&value).unwrap();
    values.into_iter().map(|value| value.map(decode).unwrap_or_default()).collect()
}

fn write<T: Serialize>(redis: &mut redis::Connection, hash: &str, values: &HashMap<Text, T>) {
    if !values.is_empty() {
        let (mut command, mut bytes) = (redis::cmd("HSET"), Vec::new());
        command.arg(hash);
        for (field, value) in values {
            bytes.clear();
            bytes = postcard::to_extend(value, bytes).unwrap();
            command.arg(field.as_bytes()).arg(&bytes);
        }
        command.exec(redis).unwrap();
    }
}
