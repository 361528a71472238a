//! Answering people's questions, and passing on their writes.
//!
//! A desk has its own connections, and each answer does bounded work, so the workers never wait
//! for one. Writes go through Kafka like anyone's.

mod activities;
mod definitions;
mod explain;
mod listing;
mod topics;

use std::time::{Duration, Instant};

pub use activities::{Pending, Standing};

use super::{Fault, Service};
use crate::domain::{Code, Limits, Refusal, Span};
use crate::kafka::{self, Message, Sink, Topic};
use crate::store::{self, Store};
use crate::wire;
use crate::wire::outgoing::Content;

/// An older connection may lead to a primary that has been replaced.
const CONNECTION_LIFE: Duration = Duration::from_secs(5);

/// The JSON of an answer.
pub type Answer = Result<Vec<u8>, Denial>;

#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unavailable(String),
}

impl From<Fault> for Denial {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Kafka(kafka::Error::TooLarge) => Refusal::new(
                Code::LimitExceeded,
                "that is more than the topic's max.message.bytes; send less",
            )
            .into(),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

impl From<store::Error> for Denial {
    fn from(error: store::Error) -> Self {
        Fault::from(error).into()
    }
}

impl From<kafka::Error> for Denial {
    fn from(error: kafka::Error) -> Self {
        Fault::from(error).into()
    }
}

impl From<wire::Fault> for Denial {
    fn from(fault: wire::Fault) -> Self {
        fault.refusal.into()
    }
}

pub fn invalid(message: impl Into<String>) -> Denial {
    Refusal::new(Code::Invalid, message).into()
}

pub fn duration(name: &str, text: Option<&str>) -> Result<Option<Span>, Denial> {
    text.map(|text| text.parse().map_err(|cause| invalid(format!("{name}: {cause}")))).transpose()
}

/// A page's size, which may be no less than `least`.
fn page_size(limit: Option<usize>, least: usize) -> Result<usize, Denial> {
    Some(limit.unwrap_or(50))
        .filter(|limit| (least..=1000).contains(limit))
        .ok_or_else(|| invalid(format!("limit must be from {least} to 1000")))
}

pub struct Desk<'a> {
    service: &'a Service,
    store: Option<(Instant, Store)>,
    sink: Box<dyn Sink + Send + 'a>,
}

impl<'a> Desk<'a> {
    pub fn new(service: &'a Service) -> Self {
        Self { service, store: None, sink: service.kafka.sink() }
    }

    fn limits(&self) -> &'a Limits {
        &self.service.shared.config.rules.limits
    }

    fn started(&self) -> Result<(), Denial> {
        let starting = || Denial::Unavailable(self.service.shared.troubles().join("; "));
        self.service.epoch.get().map(drop).ok_or_else(starting)
    }

    async fn store(&mut self) -> Result<&mut Store, Denial> {
        self.started()?;
        let fresh = |(opened, _): &(Instant, Store)| {
            opened.elapsed() < CONNECTION_LIFE && !self.service.shared.needs_rebuild()
        };
        let connection = match self.store.take().filter(fresh) {
            Some(connection) => connection,
            None => (Instant::now(), self.service.connect().await?),
        };
        Ok(&mut self.store.insert(connection).1)
    }

    /// Stamps the records by the store's clock, so that this instance's own plays no part.
    fn send(&mut self, topic: &Topic, records: Vec<Content>) -> Result<(), Denial> {
        self.started()?;
        let time = Some(self.service.connector.now());
        let message = |Content { key, value, headers }| Message {
            topic: topic.clone(),
            key,
            value,
            headers,
            time,
        };
        Ok(self.sink.send(&records.into_iter().map(message).collect::<Vec<_>>())?)
    }
}
