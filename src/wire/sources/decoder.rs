//! Chooses the format for a topic, and reads a record in it.

use serde::{Deserialize, Serialize};

use super::{Mapping, Only, Parts, TopicPattern, auto};
use crate::domain::{Event, Limits};
use crate::wire::ParseError;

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
}

impl Decoder {
    pub const AUTO: Self = Self { format: Format::Auto, only: None };

    /// Adds the record's events to `events`; none if it is to be skipped. The error is that of the
    /// first invalid event, and the others are added all the same.
    pub fn read(
        &self,
        record: Parts<'_>,
        limits: &Limits,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        let only = self.only.as_ref();
        let event = match &self.format {
            Format::Auto => auto::read(record, true, only, limits)?,
            Format::CloudEvents => auto::read(record, false, only, limits)?,
            Format::Mapping(mapping) => return mapping.read(record, only, limits, events),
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
}

impl Sources {
    pub fn decoder(&self, topic: &str) -> &Decoder {
        let named = self.named.iter().find(|(name, _)| name == topic).map(|(_, found)| found);
        let matched = || self.patterns.iter().find(|(pattern, _)| pattern.regex().is_match(topic));
        named.or_else(|| Some(&matched()?.1)).unwrap_or(&Decoder::AUTO)
    }
}
