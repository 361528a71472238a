//! Says what a value or a key that cannot be read looks like.

use super::Parts;
use crate::base::Code;
use crate::base::wording::quote;
use crate::wire::ParseError;
use crate::wire::schemas::SchemaLabel;
use crate::wire::values::{as_text, is_control};

const REMEDY: &str = "set schema_registry if it has a registry's framing, or else give its source \
                      a schema, if each value is one bare Avro or Protobuf message";

const KEY_REMEDY: &str = r#"give the source key_format = "long", "int", "uuid" or "text""#;

pub fn malformed(message: String) -> ParseError {
    ParseError::new(Code::Malformed, 0, message)
}

/// A clearer error than `error`, which came from parsing the value, if its format is recognised.
pub fn explain(record: Parts<'_>, error: ParseError) -> ParseError {
    let value = record.value.unwrap_or_default();
    // What GitHub sends, unless its webhook is set to JSON.
    if value.starts_with(b"payload=") {
        let remedy = "set the sender's content type to application/json";
        return malformed(format!("not JSON: it looks like a web form; {remedy}"));
    } else if let Some(wrapping) = unread_wrapping(value) {
        return malformed(format!("not JSON: it looks like {wrapping}; {UNWRAP}"));
    }
    let declared = record.media_type().and_then(|media_type| {
        let formats = [("avro", "Avro"), ("proto", "Protobuf")];
        let (_, format) = formats.into_iter().find(|(word, _)| media_type.contains(word))?;
        Some(format!("{format}, by its content-type {}", quote(&media_type)))
    });
    match declared.or_else(|| recognise(value)) {
        Some(what) => malformed(format!("not JSON: it looks like {what}; {REMEDY}")),
        None => error,
    }
}

/// For a value that does not fit the schema in its source's file, for the reason `why`.
pub fn explain_misfit(value: &[u8], why: &str) -> ParseError {
    let is_framed = SchemaLabel::begins(value);
    let remedy = match unread_wrapping(value) {
        Some(wrapping) => format!("it looks like {wrapping}; {UNWRAP}"),
        None if is_framed => "it looks like a schema registry's framing; if it is, take schema \
                              out of the source, and set schema_registry"
            .to_owned(),
        None => "correct the producer or the schema".to_owned(),
    };
    malformed(format!("the value does not fit its source's schema: {why}; {remedy}"))
}

pub fn framed_data_without_registry() -> ParseError {
    malformed("the data is in a schema registry's framing; set schema_registry".to_owned())
}

/// Why a key that is not text cannot be used.
pub fn explain_key(key: &[u8]) -> String {
    let remedy = "or set schema_registry if it has a registry's framing";
    format!("the record key is {} bytes of binary data; {KEY_REMEDY}, {remedy}", key.len())
}

/// Adds the other likely cause to the error for a key that seemed to be framed.
pub fn or_binary_key(mut error: ParseError) -> ParseError {
    error.refusal.message += &format!(". If the key is not framed, {KEY_REMEDY}");
    error
}

const UNWRAP: &str = "that is not read, so send each value bare, or in Confluent's framing";

fn unread_wrapping(value: &[u8]) -> Option<&'static str> {
    match value {
        [b'O', b'b', b'j', 1, ..] => Some("an Avro container file"),
        [0xc3, 1, ..] => Some("Avro in its single-object encoding"),
        // A version, whether it is compressed, and a UUID.
        [3, 0 | 5, rest @ ..] if rest.len() >= 16 => Some("AWS Glue's framing"),
        _ => None,
    }
}

fn recognise(value: &[u8]) -> Option<String> {
    Some(match value {
        // Schema ids are small, which tells this framing from text in UTF-16.
        [0, 0, a, b, c, body @ ..] => {
            let format = match body {
                [b'{', .., b'}'] => "JSON Schema",
                [0, message @ ..] if is_protobuf(message) => "Protobuf",
                _ => "Avro or Protobuf",
            };
            let id = u32::from_be_bytes([0, *a, *b, *c]);
            format!("{format} in a schema registry's framing, with the schema id {id}")
        }
        // Broken JSON, or text in UTF-16: the parser's own account is of more use.
        [b'{' | b'[', ..] | [0, b'{', ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return None,
        _ if as_text(value).is_none() && is_protobuf(value) => "Protobuf".to_owned(),
        _ if value.iter().any(is_control) => "binary data, such as Avro without framing".to_owned(),
        _ => return None,
    })
}

/// Whether the bytes are exactly one or more fields in Protobuf's wire format.
fn is_protobuf(mut bytes: &[u8]) -> bool {
    while let Some(rest) = after_field(bytes) {
        if rest.is_empty() {
            return true;
        }
        bytes = rest;
    }
    false
}

fn after_field(bytes: &[u8]) -> Option<&[u8]> {
    let (tag, rest) = varint(bytes).filter(|(tag, _)| tag >> 3 > 0)?;
    match tag & 7 {
        0 => Some(varint(rest)?.1),
        1 => rest.get(8..),
        2 => varint(rest).and_then(|(size, rest)| rest.get(usize::try_from(size).ok()?..)),
        5 => rest.get(4..),
        _ => None,
    }
}

fn varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    let (digits, rest) = bytes.split_at(last + 1);
    Some((digits.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)), rest))
}
