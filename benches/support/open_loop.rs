//! Sending on a schedule, without waiting for Kafka or the service.

use std::time::Duration;

use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};

use super::time::Ms;
use super::wait::TIMEOUT;
use super::{Namespace, Record, exact_now, servers};

pub struct Schedule {
    pub start: Ms,
    pub per_second: i64,
    pub count: i64,
}

impl Schedule {
    /// When a record is to be sent. Latency counts from here, so a late sender hides no delay.
    pub fn time_of(&self, number: i64) -> f64 {
        self.start as f64 + (number * 1000) as f64 / self.per_second as f64
    }

    /// Sends the key and value of each record at its time.
    pub fn play(&self, ns: &Namespace, record: impl Fn(i64) -> Record) {
        let producer: ThreadedProducer<DefaultProducerContext> =
            servers::client_config(&servers::kafka())
                .set("enable.idempotence", "true")
                .set("linger.ms", "0")
                .create()
                .unwrap();
        for number in 0..self.count {
            let record = record(number);
            let ahead = (self.time_of(number) - exact_now()).max(0.0);
            std::thread::sleep(Duration::from_secs_f64(ahead / 1000.0));
            let topic = ns.topic(&record.topic);
            let mut outgoing = BaseRecord::to(&topic);
            (outgoing.key, outgoing.payload) = (record.key.as_deref(), record.value.as_deref());
            producer.send(outgoing).map_err(|(error, _)| error).expect("room in the queue");
        }
        producer.flush(TIMEOUT).unwrap();
    }
}
