//! Sending messages, and waiting until Kafka has them.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::rd_kafka_msg_partitioner_murmur2;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, Message as _, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use crate::base::{Partition, Source};
use crate::kafka::connect::cluster::TIMEOUT;
use crate::kafka::connect::context::Context;
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::{BrokerError, Cluster, Message, MessageSizes, Sink, Topic, ends};

/// A crashed relay's open transaction holds up readers for this long. Each message has as long.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a message with `key` goes, in a topic with this many partitions.
#[expect(unsafe_code)]
pub fn partition_of(key: &[u8], partitions: usize) -> i32 {
    let (partitions, none) = (partitions.max(1) as i32, std::ptr::null_mut());
    // SAFETY: this partitioner reads the key's bytes, and none of the other pointers.
    unsafe {
        let bytes = key.as_ptr().cast();
        rd_kafka_msg_partitioner_murmur2(std::ptr::null(), bytes, key.len(), partitions, none, none)
    }
}
/// Outside a transaction, this many bytes are sent together, and have a timeout to themselves.
const SEND_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(in crate::kafka) struct DeliveryReports {
    first_failure: Option<KafkaError>,
    /// Kafka has taken some message of the send in progress.
    delivered: bool,
    /// The partition and offset of each message of the last [`Producer::enqueue`].
    places: Vec<Option<(i32, i64)>>,
}

impl ProducerContext for Context<Mutex<DeliveryReports>> {
    /// The message's number.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let state = &mut *self.state.lock();
        state.delivered |= result.is_ok();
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

pub(in crate::kafka) struct Producer<'a> {
    cluster: &'a Cluster,
    pub client: Arc<Signed<BaseProducer<Context<Mutex<DeliveryReports>>>>>,
    pub sizes: MessageSizes,
    /// The factor in its timeouts, which a client cannot change.
    slowdown: u32,
}

impl<'a> Producer<'a> {
    pub fn new(cluster: &'a Cluster, transactional_id: Option<&str>) -> Result<Self, BrokerError> {
        let (sizes, slowdown) = (*cluster.sizes.lock(), cluster.slowdown.factor(Instant::now()));
        let timeout = (TRANSACTION_TIMEOUT * slowdown).as_millis().to_string();
        let mut config = cluster.config("producer");
        config
            .set("enable.idempotence", "true")
            // As the Java client does, so that one key goes to one partition whoever sends it.
            .set("partitioner", "murmur2_random")
            .set("linger.ms", "1")
            .set("retry.backoff.ms", "5")
            .set("message.timeout.ms", &timeout)
            .set("message.max.bytes", "1000000000")
            // A topic's limit applies to a whole batch.
            .set("batch.size", sizes.least().clamp(1, 1_000_000).to_string());
        if let Some(id) = transactional_id {
            config.set("transactional.id", id).set("transaction.timeout.ms", timeout);
        }
        let client = Arc::new(cluster.client(&config, Context::default())?);
        Ok(Self { cluster, client, sizes, slowdown })
    }

    /// False once its timeouts are not those that a new producer would get, or it has lost a broker.
    /// It would then hang in [`Self::send_offsets`], with a transaction open.
    pub fn is_current(&self) -> bool {
        self.slowdown == self.cluster.slowdown.factor(Instant::now())
            && !self.updated_context().was_disconnected()
    }

    /// How long a call may take. It may have to wait behind the messages.
    pub fn timeout(&self) -> Duration {
        TIMEOUT * self.slowdown
    }

    /// Runs `send`, which sends `messages`, and records it if Kafka took them slowly.
    pub fn timed(
        &self,
        messages: &[Message],
        send: impl FnOnce() -> Result<(), BrokerError>,
    ) -> Result<(), BrokerError> {
        let context = self.updated_context();
        context.state.lock().delivered = false;
        context.take_failed_to_connect();
        let (started, result) = (Instant::now(), send());
        let is_slow = match result {
            Ok(()) => started.elapsed() >= TIMEOUT,
            Err(BrokerError::Unavailable(_)) => started.elapsed() >= self.timeout(),
            Err(_) => false,
        };
        if is_slow && !self.met_outage(messages) {
            self.cluster.slowdown.record(self.slowdown, result.is_ok(), Instant::now());
        }
        result
    }

    /// Whether a broker was away, and not slow. Longer timeouts would then only delay the recovery.
    ///
    /// One that throttles takes some messages, keeps the connection, and answers other clients.
    fn met_outage(&self, messages: &[Message]) -> bool {
        let context = self.updated_context();
        let lost_broker = context.was_disconnected() || context.take_failed_to_connect();
        if lost_broker || !context.state.lock().delivered {
            return true;
        }
        let name = |message: &Message| self.cluster.options.topics.name(&message.topic).to_owned();
        let topics = BTreeSet::from_iter(messages.iter().map(name));
        self.cluster.read_ranges(&Vec::from_iter(&topics)).and_then(|ranges| ends(&ranges)).is_err()
    }

    /// Returns once Kafka has them all. Not for a transaction.
    pub fn send(&self, messages: &[Message]) -> Result<(), BrokerError> {
        self.timed(messages, || {
            self.enqueue(messages).and_then(|()| self.drain()).map_err(|e| self.explain(&e))
        })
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
            if let Topic::State(partition) = message.topic {
                record.partition = Some(partition);
            }
            if let Topic::State(_) | Topic::Journal = message.topic {
                record.payload = record.payload.filter(|value| !value.is_empty());
            }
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
    /// and may then wait for ever. It can overrun under a quota too, so this is no sign of an outage.
    /// The call gets a thread that can be left behind. That thread never commits, and the broker
    /// aborts the transaction when it times out.
    pub fn send_offsets(
        &self,
        offsets: TopicPartitionList,
        membership: ConsumerGroupMetadata,
    ) -> Option<Result<(), KafkaError>> {
        let (client, (done, result)) = (self.client.clone(), mpsc::channel());
        let timeout = self.timeout();
        let send = move || {
            drop(done.send(client.send_offsets_to_transaction(&offsets, &membership, timeout)))
        };
        std::thread::Builder::new().spawn(send).ok()?;
        result.recv_timeout(timeout + Duration::from_secs(1)).ok()
    }

    /// Its context, with what happened while it was idle, or after a send gave up.
    fn updated_context(&self) -> &Context<Mutex<DeliveryReports>> {
        while self.read_event() {}
        self.client.context()
    }

    /// Reads one report, error or log line, if any is ready.
    fn read_event(&self) -> bool {
        let before = self.client.in_flight_count();
        self.client.poll(Duration::ZERO);
        self.client.in_flight_count() != before
    }

    /// Waits for every delivery. The library's own flush would do so in steps of 100 ms.
    pub fn drain(&self) -> Result<(), KafkaError> {
        let (started, [least, most]) = (Instant::now(), [200, 20_000].map(Duration::from_micros));
        while self.client.in_flight_count() > 0 {
            // Each message has failed well before this, unless the client is stuck.
            if started.elapsed() > 2 * TRANSACTION_TIMEOUT * self.slowdown {
                return Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut));
            }
            if !self.read_event() {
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
        self.producer = Producer::new(self.cluster, None).ok();
    }

    fn send(&mut self, mut messages: &[Message]) -> Result<(), BrokerError> {
        while !messages.is_empty() {
            let producer = self.producer.take().filter(Producer::is_current);
            let producer = producer.map_or_else(|| Producer::new(self.cluster, None), Ok)?;
            let mut room = SEND_BYTES / producer.slowdown as usize;
            let fills = |message| {
                room = room.saturating_sub(size(message));
                room == 0
            };
            let count = messages.iter().position(fills).map_or(messages.len(), |last| last + 1);
            producer.send(&messages[..count])?;
            (self.producer, messages) = (Some(producer), &messages[count..]);
        }
        Ok(())
    }
}

fn size(message: &Message) -> usize {
    let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
    let headers = message.headers.iter().map(|(name, value)| name.len() + length(value));
    length(&message.key) + message.value.len() + headers.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;
    use crate::base::Timestamp;
    use crate::kafka::connect::embedded::Broker;
    use crate::kafka::{Topic, Topics};

    #[test]
    fn a_producer_is_kept_after_a_refused_connection_and_replaced_after_a_broken_one() {
        let broker = Broker::start("test", Topics::of("test"), 1).unwrap();
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut options = broker.options.clone();
        options.brokers += &format!(",{closed}");
        let (cluster, topic) = (Cluster::new(options, || Timestamp::MIN), Topic::Completions);
        let messages = [Message { topic, key: None, value: vec![0], headers: vec![], time: None }];
        // Each producer tries the two addresses in a random order.
        let mut producers = (0..40).map(|_| Producer::new(&cluster, None).unwrap());
        let refused = producers.find(|producer| {
            producer.enqueue(&messages).and_then(|()| producer.drain()).unwrap();
            producer.updated_context().take_failed_to_connect()
        });
        let producer = refused.expect("none tried the closed port first");
        assert!(producer.is_current());

        let hang_up = RDKafkaRespErr::RD_KAFKA_RESP_ERR__TRANSPORT;
        broker.mock().request_errors(RDKafkaApiKey::Produce, &[hang_up]);
        producer.send(&messages).unwrap();
        assert!(!producer.is_current());
    }
}
