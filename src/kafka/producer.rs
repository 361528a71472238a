//! Sending messages, and waiting until Kafka has them.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, Message as _, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::cluster::TIMEOUT;
use super::context::Context;
use super::{BrokerError, Cluster, Message, MessageSizes, Sink};
use crate::domain::{Partition, Source};

/// A crashed relay's open transaction holds up readers for this long.
const TRANSACTION_TIMEOUT: &str = "10000";

/// Each message has failed well before this, unless the client is stuck.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct DeliveryReports {
    first_failure: Option<KafkaError>,
    /// The partition and offset of each message of the last [`Producer::enqueue`].
    places: Vec<Option<(i32, i64)>>,
}

impl ProducerContext for Context<Mutex<DeliveryReports>> {
    /// The message's number.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let state = &mut *self.state.lock();
        match (result, state.places.get_mut(number)) {
            (Err((error, _)), _) => drop(state.first_failure.get_or_insert_with(|| error.clone())),
            // A broker may not give the offset of a message that was sent twice.
            (Ok(sent), Some(place)) if sent.offset() >= 0 => {
                *place = Some((sent.partition(), sent.offset()))
            }
            (Ok(_), _) => {}
        }
    }
}

pub(super) struct Producer<'a> {
    cluster: &'a Cluster,
    pub client: Arc<BaseProducer<Context<Mutex<DeliveryReports>>>>,
    pub sizes: MessageSizes,
}

impl<'a> Producer<'a> {
    pub fn new(cluster: &'a Cluster, transactional: bool) -> Result<Self, BrokerError> {
        let sizes = *cluster.sizes.lock();
        let mut config = cluster.config("producer");
        config
            .set("enable.idempotence", "true")
            // As the Java client does, so that one key goes to one partition whoever sends it.
            .set("partitioner", "murmur2_random")
            .set("linger.ms", "1")
            .set("retry.backoff.ms", "5")
            .set("message.timeout.ms", TRANSACTION_TIMEOUT)
            .set("message.max.bytes", "1000000000")
            // A topic's limit applies to a whole batch.
            .set("batch.size", sizes.least().clamp(1, 1_000_000).to_string());
        if transactional {
            // A new id each time. Some brokers can lose the marker that aborts a transaction, and
            // the next commit under the same id would then make its messages visible after all.
            let id = format!("{}.relay.{:016x}", cluster.options.namespace, fastrand::u64(..));
            config.set("transactional.id", id).set("transaction.timeout.ms", TRANSACTION_TIMEOUT);
        }
        Ok(Self { cluster, client: Arc::new(cluster.client(&config, Context::default())?), sizes })
    }

    pub fn enqueue(&self, messages: &[Message]) -> Result<(), KafkaError> {
        self.client.context().state.lock().places = vec![None; messages.len()];
        for (number, message) in messages.iter().enumerate() {
            let mut headers = OwnedHeaders::new_with_capacity(message.headers.len());
            for (key, value) in &message.headers {
                headers = headers.insert(Header { key, value: value.as_ref() });
            }
            let topic = self.cluster.options.topics.name(&message.topic);
            let mut record =
                BaseRecord::with_opaque_to(topic, number).payload(&message.value).headers(headers);
            record.key = message.key.as_ref();
            record.timestamp = message.time.or_else(|| self.cluster.now()).map(|time| time.0);
            while let Err((error, returned)) = self.client.send(record) {
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    return Err(error);
                }
                self.client.poll(Duration::from_millis(5));
                record = returned;
            }
        }
        Ok(())
    }

    /// Adds a group's offsets to the transaction. Absent if the call did not return.
    ///
    /// librdkafka ignores its own timeout here when the group's coordinator has left the cluster,
    /// and may then wait for ever. So the call gets a thread that can be left behind. That thread
    /// never commits, and the broker aborts the transaction when it times out.
    pub fn send_offsets(
        &self,
        offsets: TopicPartitionList,
        membership: ConsumerGroupMetadata,
    ) -> Option<Result<(), KafkaError>> {
        let (client, (done, result)) = (self.client.clone(), mpsc::channel());
        let send = move || {
            drop(done.send(client.send_offsets_to_transaction(&offsets, &membership, TIMEOUT)))
        };
        std::thread::Builder::new().spawn(send).ok()?;
        result.recv_timeout(TIMEOUT + Duration::from_secs(1)).ok()
    }

    /// Waits for every delivery. The library's own flush would do so in steps of 100 ms.
    pub fn drain(&self) -> Result<(), KafkaError> {
        let (started, [least, most]) = (Instant::now(), [200, 20_000].map(Duration::from_micros));
        while let before @ 1.. = self.client.in_flight_count() {
            if started.elapsed() > DRAIN_TIMEOUT {
                return Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut));
            }
            self.client.poll(Duration::ZERO);
            if self.client.in_flight_count() == before {
                std::thread::sleep((started.elapsed() / 16).clamp(least, most));
            }
        }
        self.client.context().state.lock().first_failure.take().map_or(Ok(()), Err)
    }

    /// Where `messages` are, which were the last to be enqueued and drained.
    pub fn sources(&self, messages: &[Message]) -> Vec<Option<Source>> {
        let source = |(message, place): (&Message, &Option<_>)| {
            let topic = self.cluster.options.topics.name(&message.topic).into();
            place.map(|(number, offset)| Source { partition: Partition { topic, number }, offset })
        };
        messages.iter().zip(&self.client.context().state.lock().places).map(source).collect()
    }

    pub fn explain(&self, error: &KafkaError) -> BrokerError {
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) {
            return BrokerError::TooLarge;
        }
        self.cluster.failure("publish", error, self.client.context().take_last_error())
    }
}

/// Connects when asked to, or at the first message. librdkafka takes half a second over that.
pub struct LazyProducer<'a> {
    cluster: &'a Cluster,
    producer: Option<Producer<'a>>,
}

impl<'a> LazyProducer<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, producer: None }
    }
}

impl Sink for LazyProducer<'_> {
    fn sizes(&self) -> MessageSizes {
        *self.cluster.sizes.lock()
    }

    fn connect(&mut self) {
        // If this fails, the first message fails in the same way and reports it.
        self.producer = Producer::new(self.cluster, false).ok();
    }

    fn send(&mut self, messages: &[Message]) -> Result<(), BrokerError> {
        if messages.is_empty() {
            return Ok(());
        }
        let producer =
            self.producer.take().map_or_else(|| Producer::new(self.cluster, false), Ok)?;
        producer
            .enqueue(messages)
            .and_then(|()| producer.drain())
            .map_err(|e| producer.explain(&e))?;
        self.producer = Some(producer);
        Ok(())
    }
}
