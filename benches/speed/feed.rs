//! Producing a workload, and keeping it from readers until the clock starts.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaErrorCode::QueueFull;

use crate::support::wait::TIMEOUT;
use crate::support::{Namespace, avro, servers};
use crate::workload::{Activity, Key, Need, TYPES, Workload};

pub const TRIGGER: &str =
    "[[triggers]]\nname = 'open'\non = 'Case/Opened'\nregister = 'event.data'";

pub struct Feed {
    producer: BaseProducer,
    commands: String,
    events: String,
}

impl Feed {
    pub fn new(ns: &Namespace, linger_ms: u32) -> Self {
        let mut config = servers::client_config(ns.brokers());
        config
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("linger.ms", linger_ms.to_string())
            .set("batch.size", "65536")
            .set("socket.nagle.disable", "true")
            // The end offsets show whether everything arrived, at no cost for each record.
            .set("delivery.report.only.error", "true");
        let feed = Self {
            producer: config.create().unwrap(),
            commands: ns.topic("commands"),
            events: ns.topic("events"),
        };
        // Otherwise the first records would wait for this.
        feed.producer.client().fetch_metadata(Some(&feed.events), TIMEOUT).unwrap();
        feed
    }

    pub fn register(&self, activity: &Activity) {
        self.send(&self.commands, &activity.id(), Self::registration(activity).as_bytes());
    }

    /// Sends an event of which [`TRIGGER`] makes the registration.
    pub fn trigger(&self, activity: &Activity) {
        let (id, data) = (activity.id(), Self::registration(activity));
        let value = format!(
            r#"{{"event_class":"Case","event_type":"Opened","match_key":"{id}","data":{data}}}"#
        );
        self.send(&self.events, &id, value.as_bytes());
    }

    fn registration(activity: &Activity) -> String {
        let mut entries =
            Vec::from_iter(activity.keys.chunk_by(|a, b| a.kind == b.kind).map(entry));
        let need = match activity.need {
            Need::All => "all",
            Need::Any => "any",
            Need::Sequence => "sequence",
            Need::OrQuiet(heartbeat) => {
                entries.push(format!(r#"{{"quiet":"1h","events":[{}]}}"#, entry(&[heartbeat])));
                "any"
            }
        };
        let id = activity.id();
        format!(
            r#"{{"command":"register","activity_id":"{id}","need":"{need}","events":[{}]}}"#,
            entries.join(",")
        )
    }

    /// Sends the workload's event of that number.
    pub fn raise(&self, workload: &Workload, number: usize) {
        let Key { kind, match_key } = workload.events[number];
        let (class, name) = TYPES[kind];
        let id = match workload.events_have_ids {
            // As long as a UUID.
            true => format!(r#""id":"{:036x}","#, fastrand::u128(..)),
            false => String::new(),
        };
        let value = match workload.is_avro {
            true => avro::framed(1, &avro::strings(&[class, name, &match_key.to_string(), "ok"])),
            false => Vec::from(format!(
                r#"{{"event_class":"{class}","event_type":"{name}","match_key":"{match_key}",{id}"data":{}}}"#,
                workload.data()
            )),
        };
        let key = match workload.keyed_by_match_key {
            true => match_key.to_string(),
            false => format!("{class}/{name}"),
        };
        self.send(&self.events, &key, &value);
    }

    /// Returns when Kafka has everything, and the next record will be dated later.
    pub fn flush(&self) {
        self.producer.flush(TIMEOUT).unwrap();
        std::thread::sleep(Duration::from_millis(2));
    }

    fn send(&self, topic: &str, key: &str, value: &[u8]) {
        while let Err((error, _)) =
            self.producer.send(BaseRecord::to(topic).key(key).payload(value))
        {
            assert_eq!(error.rdkafka_error_code(), Some(QueueFull), "{error}");
            self.producer.poll(Duration::from_millis(5));
        }
    }
}

/// The wait records of one type.
fn entry(keys: &[Key]) -> String {
    let (class, name) = TYPES[keys[0].kind];
    let quoted = Vec::from_iter(keys.iter().map(|key| format!(r#""{}""#, key.match_key)));
    let keys = match &quoted[..] {
        [one] => format!(r#""match_key":{one}"#),
        many => format!(r#""match_keys":[{}]"#, many.join(",")),
    };
    format!(r#"{{"event_class":"{class}","event_type":"{name}",{keys}}}"#)
}

/// An open transaction on every partition of some topics. No `read_committed` consumer gets past
/// it, so a side can start up with its backlog already in Kafka.
pub struct Gate(BaseProducer);

impl Gate {
    pub fn shut(ns: &Namespace, topics: &[String]) -> Self {
        let producer: BaseProducer = servers::client_config(ns.brokers())
            .set("transactional.id", ns.topic("gate"))
            .set("transaction.timeout.ms", "900000")
            .create()
            .unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        for topic in topics {
            for partition in ns.topics.partitions(topic) {
                producer.send(BaseRecord::<(), ()>::to(topic).partition(partition)).unwrap();
            }
        }
        producer.flush(TIMEOUT).unwrap();
        Self(producer)
    }

    pub fn open(&self) {
        self.0.abort_transaction(TIMEOUT).unwrap();
    }
}
