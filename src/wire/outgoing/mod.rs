//! Completions, notices and dead letters.

mod amendments;
mod headers;
mod refused;
mod report;
mod shown;

pub use amendments::{LabelsView, labels_view};
pub use refused::{
    CommandRefused, OWN_HEADERS, REPLAY_HEADER, SOURCE_HEADER, TRIGGER_HEADER, dead_letter,
    later_refusal_notice, refusal_notice,
};
pub use report::{
    MESSAGE_TYPES, Missing, RecordPosition, ReportBody, ReportedEvent, body, event, message_type,
    render, to_json,
};
pub use shown::Shown;

use crate::base::Text;

/// A record's key, value and headers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Vec<(Text, Option<Vec<u8>>)>,
}

impl Content {
    /// The bytes that it takes in a record, with the lengths that come before each header.
    pub fn size(&self) -> usize {
        let header = |(name, value): &(Text, Option<Vec<u8>>)| {
            6 + name.len() + value.as_ref().map_or(0, Vec::len)
        };
        self.key.as_ref().map_or(0, Vec::len)
            + self.value.len()
            + self.headers.iter().map(header).sum::<usize>()
    }

    pub fn add_header(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.headers.push((name.into(), Some(value.into())));
    }
}

/// An id that depends on `parts` alone.
fn message_id(parts: &impl serde::Serialize) -> String {
    let bytes =
        postcard::to_extend(parts, Vec::with_capacity(128)).expect("plain values can be encoded");
    let hash = xxhash_rust::xxh3::xxh3_128(&bytes).to_be_bytes();
    uuid::Builder::from_custom_bytes(hash)
        .into_uuid()
        .hyphenated()
        .encode_lower(&mut [0; 36])
        .to_owned()
}
