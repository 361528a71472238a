//! Chooses the format for a topic, and reads a record in it.

use serde::{Deserialize, Serialize};

use super::options::ReadOptions;
use super::signature::SignatureSetting;
use super::{KeyFormat, Mapping, Only, Parts, Selector, TopicPattern, auto, cloudevents};
use crate::base::Event;
use crate::wire::ParseError;
use crate::wire::schemas::SchemaFile;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// A native event or a CloudEvent, whichever the record is.
    Auto,
    CloudEvents,
    Mapping(Mapping),
}

/// How to read the records of a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decoder {
    pub format: Format,
    pub only: Option<Only>,
    /// Of a CloudEvent. If empty, that is its `subject`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_key: Vec<Selector>,
    /// If empty, the record's timestamp applies. A mapping has this in each rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub time: Vec<Selector>,
    /// That of every value, which then has no framing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<SchemaFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_format: Option<KeyFormat>,
    /// It decides only what may be posted to the topic, so the journal has no use for it.
    #[serde(skip)]
    pub signature: Option<SignatureSetting>,
}

impl Decoder {
    pub const AUTO: Self = Self {
        format: Format::Auto,
        only: None,
        match_key: Vec::new(),
        time: Vec::new(),
        schema: None,
        key_format: None,
        signature: None,
    };

    /// Whether any event takes its time from the record's content. Kafka's timestamps, by which
    /// it finds and deletes records, then say nothing sure about the events.
    pub fn reads_time(&self) -> bool {
        match &self.format {
            Format::Mapping(mapping) => mapping.rules.iter().any(|rule| !rule.time.is_empty()),
            Format::Auto | Format::CloudEvents => !self.time.is_empty(),
        }
    }

    fn mapping(&self) -> Option<&Mapping> {
        if let Format::Mapping(mapping) = &self.format { Some(mapping) } else { None }
    }

    pub fn reads_items(&self) -> bool {
        self.mapping().is_some_and(|mapping| mapping.each.is_some())
    }

    pub(super) fn is_from_connect(&self) -> bool {
        self.mapping().is_some_and(|mapping| mapping.kafka_connect)
    }

    /// Under `auto`, a native event may leave its class and type to the key.
    pub(super) fn may_read_framed_key(&self) -> bool {
        let is_read = || match &self.format {
            Format::Auto => true,
            Format::CloudEvents => self.match_key.iter().chain(&self.time).any(Selector::reads_key),
            Format::Mapping(mapping) => mapping.selectors().any(Selector::reads_key),
        };
        self.key_format.is_none() && is_read()
    }

    /// Whether the `data` of a structured CloudEvent may end up in an event.
    pub(super) fn reads_data(&self) -> bool {
        self.mapping().is_none_or(|mapping| mapping.reads_member("data"))
    }

    /// Whether the header with this name may decide what becomes of a record.
    pub fn reads_header(&self, name: &str) -> bool {
        let mut own = self.match_key.iter().chain(&self.time);
        match (self.mapping(), cloudevents::attribute_in(name)) {
            (Some(mapping), _) => mapping.selectors().any(|one| one.reads_header(name)),
            (None, Some(attribute)) if cloudevents::is_needed(attribute) => true,
            (None, attribute) => own.any(|one| {
                one.reads_header(name) || attribute.is_some_and(|name| one.reads_member(name))
            }),
        }
    }

    /// The bytes of a record key that a person gives as text.
    pub fn key_from_text(&self, text: &str) -> Result<Vec<u8>, String> {
        self.key_format.map_or_else(|| Ok(text.into()), |format| format.write(text))
    }

    /// Whether `only` skips a record whose value could not be opened.
    pub(super) fn skips_unread(&self, record: Parts<'_>, options: ReadOptions<'_>) -> bool {
        // No format can read this, so none can take it to show anything.
        let (unread, mut found) = (Parts { value: Some(&[0xff]), ..record }, Vec::new());
        self.only.is_some()
            && self.find_events(unread, options, &mut found).is_ok()
            && found.is_empty()
    }

    /// `record` has its value opened.
    pub(super) fn find_events(
        &self,
        record: Parts<'_>,
        options: ReadOptions<'_>,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        let event = match &self.format {
            Format::Auto => auto::read(record, true, options)?,
            Format::CloudEvents => auto::read(record, false, options)?,
            Format::Mapping(mapping) => return mapping.read(record, options, events),
        };
        events.extend(event);
        Ok(())
    }
}

/// The decoder of each event topic.
///
/// Its JSON is part of the stored format, and so are the names of the fields and variants of every
/// type inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    pub named: Vec<(String, Decoder)>,
    /// For topics that are not named. The first that matches applies.
    pub patterns: Vec<(TopicPattern, Decoder)>,
    /// The URL of the schema registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry: Option<String>,
    /// Schemas are asked for, and journaled, by their subject too. Records that were read without
    /// this have their schemas in the journal under the id alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_subject: bool,
}

impl Sources {
    pub fn decoders(&self) -> impl Iterator<Item = &Decoder> {
        let matched = self.patterns.iter().map(|(_, decoder)| decoder);
        self.named.iter().map(|(_, decoder)| decoder).chain(matched)
    }

    pub fn decoder(&self, topic: &str) -> &Decoder {
        let named = self.named.iter().find(|(name, _)| name == topic).map(|(_, found)| found);
        let matched = || self.patterns.iter().find(|(pattern, _)| pattern.regex().is_match(topic));
        named.or_else(|| Some(&matched()?.1)).unwrap_or(const { &Decoder::AUTO })
    }
}
