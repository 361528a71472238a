//! Says what a value that is not JSON looks like.

use super::Parts;
use crate::domain::Code;
use crate::domain::wording::quote;
use crate::wire::ParseError;

const REMEDY: &str = "set schema_registry if it has a registry's framing, or else give its source \
                      a schema, if each value is one bare Avro or Protobuf message";

/// A clearer error than `error`, which came from parsing the value, if its format is recognised.
pub fn explain(record: Parts<'_>, error: ParseError) -> ParseError {
    let value = record.value.unwrap_or_default();
    let declared = record.media_type().and_then(|media_type| {
        let formats = [("avro", "Avro"), ("proto", "Protobuf")];
        let (_, format) = formats.into_iter().find(|(word, _)| media_type.contains(word))?;
        Some(format!("{format}, by its content-type {}", quote(&media_type)))
    });
    match declared.or_else(|| recognise(value)) {
        Some(what) => {
            ParseError::new(Code::Malformed, 0, format!("not JSON: it looks like {what}; {REMEDY}"))
        }
        None => error,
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
        [b'O', b'b', b'j', 1, ..] => "an Avro container file".to_owned(),
        [0xc3, 1, ..] => "Avro in its single-object encoding".to_owned(),
        // Broken JSON, or text in UTF-16: the parser's own account is of more use.
        [b'{' | b'[', ..] | [0, b'{', ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return None,
        _ if as_text(value).is_none() && is_protobuf(value) => "Protobuf".to_owned(),
        _ if value.iter().any(is_control) => "binary data, such as Avro without framing".to_owned(),
        _ => return None,
    })
}

fn is_control(byte: &u8) -> bool {
    byte.is_ascii_control() && !byte.is_ascii_whitespace()
}

/// The bytes as text, unless they are binary data that merely happens to be UTF-8.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|_| !bytes.iter().any(is_control))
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
