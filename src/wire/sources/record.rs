//! A Kafka record, as the formats see it.

use std::borrow::Cow;

use crate::base::Text;
use crate::wire::ParseError;

/// The parts of a record that may hold an event.
#[derive(Clone, Copy, Debug)]
pub struct Parts<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(Text, Option<Vec<u8>>)],
}

impl<'a> Parts<'a> {
    /// The last header of that name. Bridges from HTTP change the case of names, so it is ignored.
    pub(super) fn header(self, name: &str) -> Option<&'a [u8]> {
        self.headers.iter().rfind(|(given, _)| given.eq_ignore_ascii_case(name))?.1.as_deref()
    }

    /// The `content-type` header, without its parameters.
    pub(super) fn media_type(self) -> Option<String> {
        self.header("content-type").map(|value| media_type(&String::from_utf8_lossy(value)))
    }
}

/// A record's key, which is decoded only if something asks for it. Any bytes may be a key, so one
/// that is of no use must neither refuse its record nor make it wait for a registry.
pub trait RecordKey {
    /// Absent if the key is null or empty.
    fn open(&self) -> Result<Option<&OpenKey<'_>>, ParseError>;
}

#[derive(Debug)]
pub enum OpenKey<'a> {
    /// It may hold JSON.
    Text(Cow<'a, str>),
    /// What was in an envelope of Kafka Connect, unless that was a string.
    Json(String),
}

impl OpenKey<'_> {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Json(json) => json,
        }
    }
}

pub(super) fn media_type(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
