//! Business events, and where in Kafka they came from.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Json, Text, Timestamp};

/// A hash that stands for a registration, or for an event's data.
pub type Digest = [u8; 16];

/// What an event is about. The three parts compare as exact text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EventKey {
    pub event_class: Text,
    pub event_type: Text,
    pub match_key: Text,
}

impl EventKey {
    pub fn new(class: impl Into<Text>, kind: impl Into<Text>, key: impl Into<Text>) -> Self {
        Self { event_class: class.into(), event_type: kind.into(), match_key: key.into() }
    }
}

/// `Class/Type/key`, with control characters escaped.
impl fmt::Display for EventKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/{}/{}",
            self.event_class.escape_debug(),
            self.event_type.escape_debug(),
            self.match_key.escape_debug()
        )
    }
}

/// An event as its producer wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub key: EventKey,
    /// The `source` of a CloudEvent, within which its `id` is unique.
    pub origin: Option<Text>,
    pub id: Option<Text>,
    pub raised_by: Option<Text>,
    pub data: Option<Json>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Partition {
    pub topic: Text,
    pub number: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

/// For each partition, the offset after some last record.
pub type Offsets = BTreeMap<Partition, i64>;

/// The place of one record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Source {
    pub partition: Partition,
    pub offset: i64,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.partition, self.offset)
    }
}

/// An event's data of more bytes than this is shared, and not copied.
pub const LARGE_DATA: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    Absent,
    Kept(Json),
    Large(Arc<LargeData>),
    /// The event had data, but more than may be kept.
    Omitted,
}

#[derive(Debug, PartialEq, Eq)]
pub struct LargeData {
    pub digest: Digest,
    pub size: usize,
    /// Absent until it is loaded from where it is kept.
    pub json: Option<Json>,
}

impl Data {
    pub fn new(json: Json) -> Self {
        if json.len() <= LARGE_DATA {
            return Self::Kept(json);
        }
        let digest = xxhash_rust::xxh3::xxh3_128(json.as_bytes()).to_le_bytes();
        Self::Large(Arc::new(LargeData { digest, size: json.len(), json: Some(json) }))
    }

    pub fn json(&self) -> Option<&str> {
        match self {
            Self::Kept(json) => Some(json),
            Self::Large(large) => large.json.as_deref(),
            Self::Absent | Self::Omitted => None,
        }
    }

    pub fn large(&self) -> Option<&Arc<LargeData>> {
        if let Self::Large(large) = self { Some(large) } else { None }
    }

    /// The data that must be loaded before a filter or a message can use this.
    pub fn unloaded(&self) -> Option<&LargeData> {
        self.large().map(Arc::as_ref).filter(|large| large.json.is_none())
    }

    pub fn size(&self) -> usize {
        self.large().map_or_else(|| self.json().map_or(0, str::len), |large| large.size)
    }
}

/// One occurrence of an event: all of it but the key, which is known wherever this is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub time: Timestamp,
    pub source: Source,
    pub id: Option<Text>,
    pub raised_by: Option<Text>,
    pub data: Data,
}

impl Occurrence {
    /// A total order, by time first, so that every instance breaks ties the same way.
    pub fn order(&self) -> (Timestamp, &Source) {
        (self.time, &self.source)
    }
}

impl Event {
    /// Splits it into its key, the rest, and its origin.
    pub fn occurred(self, time: Timestamp, source: Source) -> (EventKey, Occurrence, Option<Text>) {
        let data = self.data.map_or(Data::Absent, Data::new);
        (
            self.key,
            Occurrence { time, source, id: self.id, raised_by: self.raised_by, data },
            self.origin,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_sources_print_on_one_line_with_slashes() {
        let partition = Partition { topic: "events".into(), number: 2 };
        assert_eq!(Source { partition, offset: 415 }.to_string(), "events/2/415");
        assert_eq!(EventKey::new("Order", "Paid", "7\n").to_string(), r"Order/Paid/7\n");
    }
}
