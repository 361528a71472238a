//! Finds the events in a record, in the format that the settings give its topic.

mod auto;
mod binary;
mod cloudevents;
mod mapping;
mod only;
mod pointer;
mod select;

use regex::Regex;

pub use mapping::{Condition, Mapping, Rule, Test};
pub use only::Only;
pub use pointer::Pointer;
pub use select::{Place, Selector};

use super::ParseError;
use crate::domain::{Event, Limits};

/// The parts of a record that may hold an event.
#[derive(Clone, Copy, Debug)]
pub struct Parts<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(String, Option<Vec<u8>>)],
}

impl<'a> Parts<'a> {
    /// The last header of that name. Bridges from HTTP change the case of names, so it is ignored.
    fn header(self, name: &str) -> Option<&'a [u8]> {
        self.headers.iter().rfind(|(given, _)| given.eq_ignore_ascii_case(name))?.1.as_deref()
    }

    /// The `content-type` header, without its parameters.
    fn media_type(self) -> Option<String> {
        self.header("content-type").map(|value| media_type(&String::from_utf8_lossy(value)))
    }
}

fn media_type(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

#[derive(Clone, Debug)]
pub enum Format {
    /// A native event or a CloudEvent, whichever the record is.
    Auto,
    CloudEvents,
    Mapping(Mapping),
}

/// How to read the records of a topic.
#[derive(Clone, Debug)]
pub struct Decoder {
    pub format: Format,
    pub only: Option<Only>,
}

impl Decoder {
    pub const AUTO: Self = Self { format: Format::Auto, only: None };

    /// Adds the record's events to `events`; none if it is to be skipped. A fault is that of the
    /// first faulty event, and the others are added all the same.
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
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub named: Vec<(String, Decoder)>,
    /// For topics that are not named. The first that matches applies.
    pub patterns: Vec<(Regex, Decoder)>,
}

impl Sources {
    pub fn decoder(&self, topic: &str) -> &Decoder {
        let named = self.named.iter().find(|(name, _)| name == topic).map(|(_, found)| found);
        let matched = || self.patterns.iter().find(|(pattern, _)| pattern.is_match(topic));
        named.or_else(|| Some(&matched()?.1)).unwrap_or(&Decoder::AUTO)
    }
}

#[cfg(test)]
mod tests;
