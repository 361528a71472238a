//! Records that were read, and messages to send.

use super::Topic;
use crate::base::{Source, Text, Timestamp};
use crate::wire::sources::Parts;

pub type Header = (Text, Option<Vec<u8>>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub source: Source,
    pub time: Option<Timestamp>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

impl Record {
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| size_of::<Header>() + name.len() + length(value));
        length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }

    pub fn parts(&self) -> Parts<'_> {
        Parts { key: self.key.as_deref(), value: self.value.as_deref(), headers: &self.headers }
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(key, _)| key == name)?.1.as_deref()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub topic: Topic,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Vec<Header>,
    /// Absent for the time of sending, by the store's clock.
    pub time: Option<Timestamp>,
}
