//! What every client reports.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use tracing::debug;

use super::handshake::diagnose;

/// Keeps librdkafka's latest error text, which says more than the error code of a call that timed
/// out. Logging each one would repeat it for every client and every retry.
#[derive(Default)]
pub struct Context<T = ()> {
    last_error: Mutex<Option<String>>,
    logged: AtomicBool,
    failed_to_connect: AtomicBool,
    disconnected: AtomicBool,
    pub state: T,
}

impl<T> Context<T> {
    pub fn take_last_error(&self) -> Option<String> {
        self.last_error.lock().take()
    }

    /// Whether a connection has failed since the last call. A healthy cluster may give this too,
    /// as when a name has an address on which no broker listens.
    pub fn take_failed_to_connect(&self) -> bool {
        self.failed_to_connect.swap(false, Ordering::Relaxed)
    }

    /// Whether a broker has ever closed a connection that was in use.
    pub fn was_disconnected(&self) -> bool {
        self.disconnected.load(Ordering::Relaxed)
    }

    /// One that names a lasting cause is kept over the disconnections that follow from it.
    fn keep_error(&self, last_error: &str) {
        let kept = &mut *self.last_error.lock();
        let lasts = |text: &str| diagnose(text).is_some_and(|known| known.lasting);
        if lasts(last_error) || !kept.as_deref().is_some_and(lasts) {
            *kept = Some(last_error.to_owned());
        }
    }
}

impl<T: Send + Sync> ClientContext for Context<T> {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        debug!(target: "librdkafka", "{facility}: {message}");
        self.logged.store(true, Ordering::Relaxed);
        if facility == "FAIL" && message.contains("Disconnected") && message.contains("state UP") {
            self.disconnected.store(true, Ordering::Relaxed);
        }
        if facility == "FAIL" && diagnose(message).is_some() {
            self.keep_error(message);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        debug!(target: "librdkafka", "{error}: {reason}");
        let code = error.rdkafka_error_code();
        if code == Some(RDKafkaErrorCode::BrokerTransportFailure) {
            self.failed_to_connect.store(true, Ordering::Relaxed);
        }
        if code != Some(RDKafkaErrorCode::AllBrokersDown) {
            self.keep_error(reason);
        }
    }
}

impl ConsumerContext for Context {}

/// The next event that is ready. A plain poll without a wait gives up at a log line, and an outage
/// queues hundreds of those ahead of the rebalance that matters.
pub fn poll_now<T>(consumer: &BaseConsumer<Context<T>>) -> Option<KafkaResult<BorrowedMessage<'_>>>
where
    Context<T>: ConsumerContext,
{
    loop {
        let event = consumer.poll(Duration::ZERO);
        if event.is_some() || !consumer.context().logged.swap(false, Ordering::Relaxed) {
            return event;
        }
    }
}
