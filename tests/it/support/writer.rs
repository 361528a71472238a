//! A Kafka producer that returns when its records are stored, and says where.

use std::sync::mpsc;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, Message, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use serde_json::{Value, json};

use super::record::Record;
use super::servers;
use super::time::{self, Ms};
use super::wait::{self, TIMEOUT};

/// Where a record was stored, and with what timestamp.
#[derive(Clone, Debug)]
pub struct Sent {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub time: Ms,
}

impl Sent {
    /// As a completion gives it for an event.
    pub fn source(&self) -> Value {
        json!({"topic": self.topic, "partition": self.partition, "offset": self.offset})
    }
}

pub struct Writer {
    producer: ThreadedProducer<Receipts>,
    namespace: String,
}

impl Writer {
    pub fn new(brokers: &str, namespace: &str) -> Self {
        Self::from_config(&mut servers::client_config(brokers), namespace)
    }

    /// A writer that is inside a transaction until `commit` or `abort`.
    pub fn in_transaction(brokers: &str, namespace: &str) -> Self {
        let id = format!("{namespace}.test-{}", fastrand::u64(..));
        let writer = Self::from_config(
            servers::client_config(brokers).set("transactional.id", id),
            namespace,
        );
        writer.producer.init_transactions(TIMEOUT).unwrap();
        writer.producer.begin_transaction().unwrap();
        writer
    }

    fn from_config(config: &mut ClientConfig, namespace: &str) -> Self {
        let producer = config
            .set("enable.idempotence", "true")
            .set("linger.ms", "1")
            .set("sticky.partitioning.linger.ms", "0")
            .set("message.max.bytes", "1040000")
            .create_with_context(Receipts)
            .unwrap();
        Self { producer, namespace: namespace.to_owned() }
    }

    pub fn commit(self) {
        self.producer.commit_transaction(TIMEOUT).unwrap();
    }

    pub fn abort(self) {
        self.producer.abort_transaction(TIMEOUT).unwrap();
    }

    /// Sends the records together. Whatever a later call dates by the clock is strictly later.
    pub fn send_all(&self, records: impl IntoIterator<Item = Record>) -> Vec<Sent> {
        let pending: Vec<_> = records.into_iter().map(|record| self.enqueue(&record)).collect();
        let last_stamp = time::now();
        let sent = pending.into_iter().map(|(time, receipt)| {
            let (topic, partition, offset) = receipt
                .recv_timeout(wait::BROKER_TIMEOUT)
                .expect("Kafka to answer")
                .expect("Kafka to accept");
            Sent { topic, partition, offset, time }
        });
        let sent = sent.collect();
        time::await_clock(last_stamp + 1);
        sent
    }

    fn enqueue(&self, record: &Record) -> (Ms, mpsc::Receiver<Receipt>) {
        let topic = format!("{}.{}", self.namespace, record.topic);
        let time = record.time.unwrap_or_else(time::now);
        let (sender, receipt) = mpsc::channel();
        wait::until("room in the producer's queue", || {
            let headers = record.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value: Some(value) })
            });
            let mut outgoing = BaseRecord::with_opaque_to(&topic, Box::new(sender.clone()))
                .timestamp(time)
                .headers(headers);
            outgoing.key = record.key.as_deref();
            outgoing.payload = record.value.as_deref();
            outgoing.partition = record.partition;
            match self.producer.send(outgoing) {
                Ok(()) => true,
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => false,
                Err((error, _)) => panic!("cannot send to {topic}: {error}"),
            }
        });
        (time, receipt)
    }
}

type Receipt = Result<(String, i32, i64), KafkaError>;

struct Receipts;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<mpsc::Sender<Receipt>>;

    fn delivery(&self, result: &DeliveryResult<'_>, sender: Self::DeliveryOpaque) {
        // The receiver is gone only if the test has already failed.
        let _ = sender.send(match result {
            Ok(stored) => Ok((stored.topic().to_owned(), stored.partition(), stored.offset())),
            Err((error, _)) => Err(error.clone()),
        });
    }
}
