//! Reading a record whose key or value may first have to be decoded with a schema.

use std::cell::RefCell;

use super::options::ReadOptions;
use super::{Decoder, Format, Parts, Sources};
use crate::domain::{Code, Event, Limits};
use crate::wire::schemas::{SchemaId, SchemaSet};
use crate::wire::{ParseError, json};

/// The reader of one topic.
#[derive(Clone, Copy)]
pub struct SourceReader<'a> {
    decoder: &'a Decoder,
    registry: Option<&'a str>,
}

/// A schema's id, and the bytes after it.
type Framed<'r> = (SchemaId, &'r [u8]);

impl Sources {
    pub fn reader(&self, topic: &str) -> SourceReader<'_> {
        SourceReader { decoder: self.decoder(topic), registry: self.registry.as_deref() }
    }
}

impl SourceReader<'_> {
    /// Those that [`Self::read`] needs for this record.
    pub fn schema_ids(self, record: Parts<'_>) -> impl Iterator<Item = SchemaId> {
        self.framed(record).into_iter().flatten().map(|(id, _)| id)
    }

    /// The value and the key, where they are in Confluent's framing: a zero, and an id of four bytes.
    fn framed<'r>(self, record: Parts<'r>) -> [Option<Framed<'r>>; 2] {
        let Some(registry) = self.registry else { return [None; 2] };
        let split = |bytes: Option<&'r [u8]>| {
            let (id, body) = bytes?.strip_prefix(&[0])?.split_first_chunk()?;
            Some((SchemaId::new(registry, u32::from_be_bytes(*id)), body))
        };
        let value = split(record.value).filter(|_| self.decoder.schema.is_none());
        // A key that is a number in binary looks framed too, so one that is of no use is left alone.
        let may_name_event = value.is_some() && self.decoder.format == Format::Auto;
        let is_used = record.value.is_some() && (may_name_event || self.decoder.reads_key());
        [value, split(record.key).filter(|(id, _)| is_used && id.number > 0)]
    }

    /// As [`Decoder::read`]. It adds to `warnings` what is valid, but perhaps not what was meant.
    pub fn read(
        self,
        record: Parts<'_>,
        schemas: &SchemaSet,
        limits: &Limits,
        events: &mut Vec<Event>,
        warnings: Option<&RefCell<Vec<String>>>,
    ) -> Result<(), ParseError> {
        let options = ReadOptions { warnings, ..self.decoder.options(limits) };
        let [value, key] = self.framed(record);
        let value = match self.decoder.schema.as_ref().zip(record.value) {
            Some((file, body)) => Some(file.schema().to_json(body).map_err(|why| {
                format!("the value does not fit its source's schema: {why}; correct the producer or the schema")
            })),
            None => value.map(|framed| to_json("value", framed, schemas)),
        };
        let key = key.map(|framed| to_json("key", framed, schemas).map(unquoted));
        let key = key.filter(|key| key.is_ok() || self.decoder.reads_key());
        match (value.transpose(), key.transpose()) {
            (Ok(value), Ok(key)) => {
                let options = ReadOptions { is_decoded: value.is_some(), ..options };
                let (key, value) =
                    (key.as_deref().or(record.key), value.as_deref().or(record.value));
                self.decoder.read_with(Parts { key, value, ..record }, options, events)
            }
            (Err(why), _) | (_, Err(why)) => {
                // Its headers or its key may show that it is not wanted.
                let mut found = Vec::new();
                match self.decoder.read_with(record, options, &mut found) {
                    Ok(()) if found.is_empty() && self.decoder.only.is_some() => Ok(()),
                    _ => Err(ParseError::new(Code::Malformed, 0, why)),
                }
            }
        }
    }
}

fn to_json(part: &str, (id, body): Framed<'_>, schemas: &SchemaSet) -> Result<Vec<u8>, String> {
    let number = id.number;
    match schemas.get(&id).expect("each of the record's schemas was looked up") {
        Ok(schema) => schema.to_json(body).map_err(|why| {
            format!("the {part} does not fit the schema with the id {number}: {why}; correct the producer")
        }),
        Err(why) => Err(format!("the {part} names the schema id {number}, {why}")),
    }
}

/// A key that is a string reads as if it had been sent as text.
fn unquoted(key: Vec<u8>) -> Vec<u8> {
    let text = json::parse(&key).ok().and_then(json::Node::string);
    text.map(|text| text.as_bytes().to_vec()).unwrap_or(key)
}
