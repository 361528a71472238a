//! Business events, and where in Kafka they came from.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::{percent_decode_str, percent_encode_byte};
use serde::{Deserialize, Serialize};

use super::wording::is_plain;
use super::{Json, Text, Timestamp};

/// A hash that stands for a registration, or for an event's data.
pub type Digest = [u8; 16];

/// For text that an outsider may choose, and that must not be able to stand for another.
pub fn secure_hash(bytes: &[u8]) -> Digest {
    *<sha2::Sha256 as sha2::Digest>::digest(bytes).first_chunk().expect("it has 32 bytes")
}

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

/// `Class/Type/key`, as one word that can be pasted into a shell. If that would be ambiguous or
/// hide something, a slash comes first and the parts are percent-encoded, as in the path of a URL.
impl fmt::Display for EventKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.event_class, &self.event_type, &self.match_key];
        let [class, kind, key] = parts;
        let has_slash = class.contains('/') || kind.contains('/');
        if !has_slash && !class.starts_with('-') && parts.iter().all(|p| p.chars().all(is_plain)) {
            return write!(f, "{class}/{kind}/{key}");
        }
        for part in parts {
            f.write_char('/')?;
            for character in part.chars() {
                if is_plain(character) && !matches!(character, '/' | '%') {
                    f.write_char(character)?;
                } else {
                    let bytes = character.encode_utf8(&mut [0; 4]).as_bytes().to_vec();
                    bytes
                        .into_iter()
                        .try_for_each(|byte| f.write_str(percent_encode_byte(byte)))?;
                }
            }
        }
        Ok(())
    }
}

/// Reads either form that is displayed. Only the match key may have slashes of its own.
impl FromStr for EventKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let encoded = text.strip_prefix('/');
        let parts = encoded.unwrap_or(text).splitn(3, '/').map(|part| match encoded {
            Some(_) => percent_decode_str(part).decode_utf8().ok(),
            None => Some(part.into()),
        });
        match &Vec::from_iter(parts)[..] {
            [Some(class), Some(kind), Some(key)] => Ok(Self::new(&**class, &**kind, &**key)),
            _ => Err("expected Class/Type/key, such as Task/Close/42"),
        }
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
    /// From the record's content, if its source says so. Otherwise the record's timestamp applies.
    pub time: Option<Timestamp>,
    /// See [`Occurrence::item`].
    pub item: u16,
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
        let digest = secure_hash(json.as_bytes());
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
    /// Its place among the events of a record that is read item by item, which follow each other as
    /// records do. The events of any other record happen together, and all have 0.
    pub item: u16,
    pub id: Option<Text>,
    /// A hash of the CloudEvents `source` within which `id` is unique, or 0.
    pub origin: u32,
    pub raised_by: Option<Text>,
    pub data: Data,
    /// Its key had one subscriber and nothing else when it was read. No outcome depends on this.
    pub is_sole: bool,
}

impl Occurrence {
    /// A total order, by time first, so that every instance breaks ties the same way.
    pub fn order(&self) -> (Timestamp, &Source, u16) {
        (self.time, &self.source, self.item)
    }
}

impl Event {
    /// Splits it into its key, the rest, and its origin.
    pub fn occurred(self, time: Timestamp, source: Source) -> (EventKey, Occurrence, Option<Text>) {
        let data = self.data.map_or(Data::Absent, Data::new);
        let hash = |origin: &Text| xxhash_rust::xxh3::xxh3_64(origin.as_bytes()) as u32;
        let origin = self.origin.as_ref().map_or(0, hash);
        let Self { key, id, raised_by, item, .. } = self;
        (
            key,
            Occurrence { time, source, item, id, origin, raised_by, data, is_sole: false },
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
        assert_eq!(EventKey::new("Order", "Paid", "7\n").to_string(), "/Order/Paid/7%0A");
    }

    #[test]
    fn a_key_reads_back_from_what_it_prints() {
        for (parts, printed) in [
            (["Task", "Close", "a/b%2F:Köln"], "Task/Close/a/b%2F:Köln"),
            (["Check", "ci/build", "s8"], "/Check/ci%2Fbuild/s8"),
            (["a/b", "c", "100%"], "/a%2Fb/c/100%25"),
            (["-x", "y", "z"], "/-x/y/z"),
            (["A", "B", "$HOME 'é\u{301}' "], "/A/B/%24HOME%20%27é%CC%81%27%20"),
        ] {
            let key = EventKey::new(parts[0], parts[1], parts[2]);
            assert_eq!((key.to_string(), printed.parse()), (printed.to_owned(), Ok(key)));
        }
        assert!(["A/B", "/A/B", "/A/B/%FF"].iter().all(|text| text.parse::<EventKey>().is_err()));
    }
}
