//! Reading completions and notices, and posting to a source's topic.

use serde_json::value::RawValue;

use super::pages::Selection;
use super::session::{ApiError, ApiResult, ApiSession, page_size};
use crate::base::Source;
use crate::base::wording::quote;
use crate::kafka::{Kafka, Record, Topic};
use crate::wire::api::{Accepted, TailQuery};
use crate::wire::outgoing::{Content, to_json};

/// Messages of an output topic, oldest first, and the cursor after them.
pub struct OutputPage {
    pub messages: Vec<Box<RawValue>>,
    pub next: String,
}

impl ApiSession<'_> {
    pub(super) fn fetch(&self, source: &Source) -> Result<Record, ApiError> {
        let gone = || ApiError::NotFound(format!("Kafka has no record at {source}"));
        self.service.kafka.fetch(&[source.clone()].into())?.pop().ok_or_else(gone)
    }

    /// The messages after a cursor, or else the latest.
    pub fn tail(&self, topic: &Topic, query: &TailQuery) -> Result<OutputPage, ApiError> {
        let (topic, limit) = (self.service.kafka.topics().name(topic), page_size(query.limit, 0)?);
        let selection = Selection { topic, limit, partition_key: None, filter: None };
        let page = self.page(&selection, query.after.as_deref(), None)?;
        let json =
            |record: Record| RawValue::from_string(String::from_utf8(record.value?).ok()?).ok();
        Ok(OutputPage {
            messages: page.records.into_iter().filter_map(json).collect(),
            next: page.next,
        })
    }

    /// Looks in one page for the last completion of an id that the store has forgotten. Without
    /// one, gives the cursor of any page before.
    pub(super) fn find_completion(
        &self,
        activity_id: &str,
        before: Option<&str>,
    ) -> Result<Result<Record, Option<String>>, ApiError> {
        let selection = Selection {
            topic: &self.service.kafka.topics().completions,
            limit: 1,
            partition_key: Some(activity_id),
            filter: Some(&|record| record.key.as_deref() == Some(activity_id.as_bytes())),
        };
        let mut page = self.page_before(&selection, before)?;
        Ok(page.records.pop().ok_or(page.previous))
    }

    /// Whether the service reads commands or events from `topic`.
    pub(super) fn is_input(&self, topic: &str) -> bool {
        let (topics, sample) = (self.service.kafka.topics(), self.service.state.sample());
        topics.events.iter().chain([&topics.commands]).any(|named| named == topic)
            || sample.is_some_and(|sample| sample.ranges.keys().any(|p| p.topic == topic))
    }

    /// Sends a record unread, so that one which its source refuses is kept as a dead letter.
    pub fn post(&mut self, topic: &str, record: Content) -> ApiResult {
        if topic == self.service.kafka.topics().commands || !self.is_input(topic) {
            return Err(ApiError::NotFound(format!(
                "{} is not an event topic; /v1/status lists the topics that are read",
                quote(topic)
            )));
        }
        self.send(&Topic::Named(topic.into()), vec![record])?;
        Ok(to_json(&Accepted { accepted: 1 }))
    }
}
