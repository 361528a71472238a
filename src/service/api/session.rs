//! The connections that one HTTP request uses, and the errors that it can get.

use std::time::{Duration, Instant};

use crate::base::{Code, Millis, Refusal, Timestamp};
use crate::kafka::{BrokerError, Kafka, Message, Sink, Topic};
use crate::rules::Limits;
use crate::service::ServiceError;
use crate::service::runtime::Service;
use crate::store::{Store, StoreError};
use crate::wire;
use crate::wire::outgoing::Content;

/// An older connection may lead to a primary that has been replaced.
const CONNECTION_LIFE: Duration = Duration::from_secs(5);

/// The JSON of an answer.
pub type ApiResult = Result<Vec<u8>, ApiError>;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unavailable(String),
}

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::Kafka(BrokerError::TooLarge) => Refusal::new(
                Code::LimitExceeded,
                "that is more than the topic's max.message.bytes; send less",
            )
            .into(),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        ServiceError::from(error).into()
    }
}

impl From<BrokerError> for ApiError {
    fn from(error: BrokerError) -> Self {
        ServiceError::from(error).into()
    }
}

impl From<wire::ParseError> for ApiError {
    fn from(error: wire::ParseError) -> Self {
        error.refusal.into()
    }
}

pub fn invalid(message: impl Into<String>) -> ApiError {
    Refusal::new(Code::Invalid, message).into()
}

pub fn duration(name: &str, text: Option<&str>) -> Result<Option<Millis>, ApiError> {
    text.map(|text| text.parse().map_err(|cause| invalid(format!("{name}: {cause}")))).transpose()
}

/// A page's size, which may be no less than `least`.
pub(super) fn page_size(limit: Option<usize>, least: usize) -> Result<usize, ApiError> {
    Some(limit.unwrap_or(50))
        .filter(|limit| (least..=1000).contains(limit))
        .ok_or_else(|| invalid(format!("limit must be from {least} to 1000")))
}

pub struct ApiSession<'a> {
    pub(super) service: &'a Service,
    store: Option<(Instant, Store)>,
    pub(super) sink: Box<dyn Sink + Send + 'a>,
}

impl<'a> ApiSession<'a> {
    pub fn new(service: &'a Service) -> Self {
        Self { service, store: None, sink: service.kafka.sink() }
    }

    pub(super) fn limits(&self) -> &'a Limits {
        &self.service.state.config.rules.limits
    }

    fn started(&self) -> Result<(), ApiError> {
        let starting = || ApiError::Unavailable(self.service.state.health.problems().join("; "));
        self.service.epoch.get().map(drop).ok_or_else(starting)
    }

    pub(super) async fn store(&mut self) -> Result<&mut Store, ApiError> {
        self.started()?;
        let fresh = |(opened, _): &(Instant, Store)| {
            opened.elapsed() < CONNECTION_LIFE && !self.service.state.health.has_seen_loss()
        };
        let connection = match self.store.take().filter(fresh) {
            Some(connection) => connection,
            None => (Instant::now(), self.service.connect().await?),
        };
        Ok(&mut self.store.insert(connection).1)
    }

    /// The store, for a request that can do without it and is not to wait for a Redis that is away.
    pub(super) async fn healthy_store(&mut self) -> Result<&mut Store, ApiError> {
        match self.service.state.health.problems() {
            problems if problems.is_empty() => self.store().await,
            problems => Err(ApiError::Unavailable(problems.join("; "))),
        }
    }

    /// By the store's clock, so that this instance's own plays no part.
    pub fn now(&self) -> Result<Timestamp, ApiError> {
        self.started()?;
        Ok(self.service.connector.now())
    }

    /// Gives the records the time of [`Self::now`].
    pub(super) fn send(&mut self, topic: &Topic, records: Vec<Content>) -> Result<(), ApiError> {
        let time = Some(self.now()?);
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
