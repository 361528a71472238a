//! Chooses the format for a topic, and reads a record in it.

use serde::{Deserialize, Serialize};

use super::options::ReadOptions;
use super::{Mapping, Only, Parts, Selector, TopicPattern, auto};
use crate::domain::{Event, Limits};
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
}

impl Decoder {
    pub const AUTO: Self = Self {
        format: Format::Auto,
        only: None,
        match_key: Vec::new(),
        time: Vec::new(),
        schema: None,
    };

    /// Whether any event takes its time from the record's content. Kafka's timestamps, by which
    /// it finds and deletes records, then say nothing sure about the events.
    pub fn reads_time(&self) -> bool {
        match &self.format {
            Format::Mapping(mapping) => mapping.rules.iter().any(|rule| !rule.time.is_empty()),
            Format::Auto | Format::CloudEvents => !self.time.is_empty(),
        }
    }

    /// Whether the settings take anything from the record's key.
    pub(super) fn reads_key(&self) -> bool {
        match &self.format {
            Format::Mapping(mapping) => mapping.selectors().any(Selector::reads_key),
            _ => self.match_key.iter().chain(&self.time).any(Selector::reads_key),
        }
    }

    /// Adds the events of a record that needs no schema to `events`; none if it is to be skipped.
    /// The error is that of the first invalid event, and the others are added all the same.
    pub fn read(
        &self,
        record: Parts<'_>,
        limits: &Limits,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        self.read_with(record, self.options(limits), events)
    }

    pub(super) fn options<'a>(&'a self, limits: &'a Limits) -> ReadOptions<'a> {
        let Self { only, match_key, time, .. } = self;
        ReadOptions {
            only: only.as_ref(),
            match_key,
            time,
            limits,
            is_decoded: false,
            warnings: None,
        }
    }

    pub(super) fn read_with(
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
}

impl Sources {
    /// For samples that are written as the JSON that their schemas would give.
    pub fn without_schemas(mut self) -> Self {
        let named = self.named.iter_mut().map(|(_, decoder)| decoder);
        named.chain(self.patterns.iter_mut().map(|(_, one)| one)).for_each(|one| one.schema = None);
        Self { registry: None, ..self }
    }

    pub fn decoder(&self, topic: &str) -> &Decoder {
        let named = self.named.iter().find(|(name, _)| name == topic).map(|(_, found)| found);
        let matched = || self.patterns.iter().find(|(pattern, _)| pattern.regex().is_match(topic));
        named.or_else(|| Some(&matched()?.1)).unwrap_or(const { &Decoder::AUTO })
    }
}
