//! Undoing what serializers and converters did to a record's value and key.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use super::binary::{self, malformed};
use super::framed_data::FramedData;
use super::record::{OpenKey, RecordKey};
use super::{Decoder, Parts};
use crate::base::Code;
use crate::wire::schemas::{ConnectEnvelope, DecodedValue, SchemaAddress, SchemaLabel, SchemaSet};
use crate::wire::values::as_text;
use crate::wire::{ParseError, json};

/// A registry, as one topic uses it.
#[derive(Clone, Copy)]
pub struct TopicRegistry<'a> {
    pub url: &'a str,
    /// Absent if schemas are asked for by their id alone.
    pub topic: Option<&'a str>,
}

/// A part of a record that a serializer may have framed.
#[derive(Clone, Copy)]
struct FramedPart {
    name: &'static str,
    /// What follows the topic's name in its subject.
    subject: &'static str,
    /// Where its label is, if not before its bytes.
    header: Option<&'static str>,
}

const VALUE: FramedPart =
    FramedPart { name: "value", subject: "-value", header: Some("__value_schema_id") };
const KEY: FramedPart =
    FramedPart { name: "key", subject: "-key", header: Some("__key_schema_id") };
const DATA_IN_JSON: FramedPart = FramedPart { name: "data", subject: "-value", header: None };
/// The event around it has the topic's usual subject.
const DATA_IN_AVRO: FramedPart = FramedPart { subject: "-data-value", ..DATA_IN_JSON };

#[derive(Default)]
pub struct OpenValue<'a> {
    /// Absent for a tombstone.
    pub bytes: Option<Cow<'a, [u8]>>,
    /// A schema has made JSON of it.
    pub is_decoded: bool,
    pub schema: Option<Cow<'a, str>>,
}

pub struct RecordOpener<'s, 'a> {
    decoder: &'a Decoder,
    registry: Option<TopicRegistry<'s>>,
    record: Parts<'a>,
    schemas: &'a SchemaSet,
    key: OnceCell<Result<Option<OpenKey<'a>>, ParseError>>,
    /// The first schema that was needed, and is not among `schemas`.
    pub missing: Cell<Option<SchemaAddress<'s>>>,
}

impl<'s, 'a> RecordOpener<'s, 'a> {
    pub fn new(
        decoder: &'a Decoder,
        registry: Option<TopicRegistry<'s>>,
        record: Parts<'a>,
        schemas: &'a SchemaSet,
    ) -> Self {
        Self { decoder, registry, record, schemas, key: OnceCell::new(), missing: Cell::new(None) }
    }

    /// Whether the value or the key names a schema that is not at hand. It may still not be needed.
    pub fn names_unknown_schema(&self) -> bool {
        let key = self.record.key.filter(|_| self.decoder.may_read_framed_key());
        [(VALUE, self.record.value), (KEY, key)].into_iter().any(|(part, bytes)| {
            let framed = bytes.and_then(|bytes| self.framed(part, bytes));
            framed.is_some_and(|(address, _)| {
                address.label.can_exist() && !self.schemas.contains_key(&address.id())
            })
        })
    }

    /// `is_decoded` says that the value needs no schema, although its source has one.
    pub fn value(&self, is_decoded: bool) -> Result<OpenValue<'a>, ParseError> {
        let Some(bytes) = self.record.value else { return Ok(OpenValue::default()) };
        let decoded = match (&self.decoder.schema, self.framed(VALUE, bytes)) {
            _ if is_decoded => None,
            (Some(file), _) => {
                Some(file.decode(bytes).map_err(|why| binary::explain_misfit(bytes, &why))?)
            }
            (None, Some((address, body))) => Some(self.decode(VALUE, address, &body)?),
            (None, None) => None,
        };
        let is_decoded = decoded.is_some();
        let (mut bytes, mut schema) = match decoded {
            Some(DecodedValue { json, name }) => (Cow::Owned(json), name.map(Cow::Borrowed)),
            None => (Cow::Borrowed(bytes), None),
        };
        if let Some(envelope) = self.envelope(&bytes) {
            if envelope.payload.is_null() {
                return Ok(OpenValue::default());
            }
            let (payload, name) = open_envelope(VALUE, envelope)?;
            (bytes, schema) = (payload.into(), name.map(Cow::Owned));
        }
        if let Some(data) = FramedData::in_event(&bytes).filter(|_| self.decoder.reads_data()) {
            let part = if is_decoded { DATA_IN_AVRO } else { DATA_IN_JSON };
            let framed = self.framed(part, &data.bytes);
            let (address, body) = framed.ok_or_else(binary::framed_data_without_registry)?;
            bytes = data.replace(&self.decode(part, address, &body)?.json).into();
        }
        Ok(OpenValue { bytes: Some(bytes), is_decoded, schema })
    }

    fn envelope<'b>(&self, bytes: &'b [u8]) -> Option<ConnectEnvelope<'b>> {
        ConnectEnvelope::of(self.decoder.is_from_connect().then(|| json::parse(bytes).ok())??)
    }

    /// The schema that `bytes` name, and what it is to decode.
    fn framed<'b>(
        &self,
        part: FramedPart,
        bytes: &'b [u8],
    ) -> Option<(SchemaAddress<'s>, Cow<'b, [u8]>)> {
        let TopicRegistry { url, topic } = self.registry?;
        let header = part.header.and_then(|name| self.record.header(name));
        let (label, body) = match header.and_then(SchemaLabel::in_header) {
            // Protobuf's message indexes stay with the label.
            Some((label, indexes)) => (label, [indexes, bytes].concat().into()),
            None => SchemaLabel::in_prefix(bytes).map(|(label, body)| (label, body.into()))?,
        };
        let subject = topic.map(|topic| [topic, part.subject]);
        Some((SchemaAddress { registry: url, subject, label }, body))
    }

    fn decode(
        &self,
        FramedPart { name, .. }: FramedPart,
        address: SchemaAddress<'s>,
        body: &[u8],
    ) -> Result<DecodedValue<'a>, ParseError> {
        let label = address.label;
        let unusable = |why: &str| format!("the {name} names the schema id {label}, {why}");
        let misfit = |why| {
            format!(
                "the {name} does not fit the schema with the id {label}: {why}; correct the producer"
            )
        };
        let decoded = match self.schemas.get(&address.id()) {
            _ if !label.can_exist() => Err(unusable("which cannot exist; correct the producer")),
            Some(Ok(schema)) => schema.decode_framed(body).map_err(misfit),
            Some(Err(why)) => Err(unusable(why)),
            None => {
                self.missing.set(self.missing.get().or(Some(address)));
                Err(unusable("and the registry is not asked here; write it as JSON"))
            }
        };
        decoded.map_err(malformed)
    }

    fn open_key(&self, key: &'a [u8]) -> Result<Option<OpenKey<'a>>, ParseError> {
        let invalid = |why: String| ParseError::new(Code::Invalid, 0, why);
        if let Some(format) = self.decoder.key_format {
            return Ok(Some(OpenKey::Text(format.read(key).map_err(invalid)?.into())));
        }
        // A number or a UUID in binary may begin with a zero too.
        if let Some((address, body)) = self.framed(KEY, key).filter(|(a, _)| a.label.can_exist()) {
            let decoded = self.decode(KEY, address, &body).map_err(binary::or_binary_key)?;
            return json_key(&decoded.json, |json| OpenKey::Text(json.into()));
        }
        if let Some(envelope) = self.envelope(key) {
            return json_key(&open_envelope(KEY, envelope)?.0, OpenKey::Json);
        }
        let text = as_text(key).ok_or_else(|| invalid(binary::explain_key(key)))?;
        // Without the envelope, Connect's JSON converter still puts a string in quotes.
        let unquoted = self.decoder.is_from_connect().then(|| json::parse(key).ok()?.string());
        Ok(Some(OpenKey::Text(unquoted.flatten().unwrap_or(text.into()))))
    }
}

impl RecordKey for RecordOpener<'_, '_> {
    fn open(&self) -> Result<Option<&OpenKey<'_>>, ParseError> {
        let Some(key) = self.record.key.filter(|key| !key.is_empty()) else { return Ok(None) };
        let opened = self.key.get_or_init(|| self.open_key(key)).as_ref().map_err(Clone::clone)?;
        Ok(opened.as_ref().filter(|key| !key.text().is_empty()))
    }
}

/// A key that is a string reads as if it had been sent as text.
fn json_key<'a>(
    json: &[u8],
    otherwise: impl Fn(String) -> OpenKey<'a>,
) -> Result<Option<OpenKey<'a>>, ParseError> {
    let root = json::parse(json)?;
    let text = root.string().map(|text| OpenKey::Text(text.into_owned().into()));
    Ok(text.or_else(|| (!root.is_null()).then(|| otherwise(root.text().to_owned()))))
}

fn open_envelope(
    FramedPart { name, .. }: FramedPart,
    envelope: ConnectEnvelope<'_>,
) -> Result<(Vec<u8>, Option<String>), ParseError> {
    envelope.open().map_err(|why| {
        malformed(format!(
            "the {name} does not fit the schema in its envelope: {why}; correct the producer"
        ))
    })
}
