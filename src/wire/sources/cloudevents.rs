//! CloudEvents 1.0, in the binary and structured modes of its Kafka binding.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::record::media_type;
use super::{Only, Parts, binary};
use crate::domain::{Code, Event, EventKey, Json, Limits, Text};
use crate::wire::ParseError;
use crate::wire::fields::{Shape, either};
use crate::wire::json::{self, Node};
use crate::wire::values::{expected, identifier, too_long};
use crate::wire::wording::quote;

/// How the `content-type` of structured mode begins.
pub const MEDIA_TYPE: &str = "application/cloudevents";
pub const BATCH_MEDIA_TYPE: &str = "application/cloudevents-batch";

/// The attributes that an event needs, each with the remedy for its absence.
const NEEDED: [(&str, &str); 5] = [
    ("specversion", r#"set it to "1.0", or give the topic's source another format"#),
    ("type", r#"set it to "Class.Type""#),
    ("subject", "set it to the match key, or read the topic with a mapping"),
    ("source", "set it to a URI that names the producer"),
    ("id", "set it to text that is unique within the source"),
];

const ENVELOPE: Shape<8> = Shape {
    what: "a CloudEvent",
    names: [
        "specversion",
        "type",
        "subject",
        "source",
        "id",
        "datacontenttype",
        "data",
        "data_base64",
    ],
};

fn split(kind: &str) -> Option<(&str, &str)> {
    kind.rsplit_once('.').filter(|(class, kind)| !class.is_empty() && !kind.is_empty())
}

pub fn is_wanted(kind: Option<&str>, only: &Only) -> bool {
    kind.and_then(split).is_some_and(|(class, kind)| only.admits(Some(class), Some(kind)))
}

pub fn batch(root: Node<'_>) -> ParseError {
    let message = "this is a batch of CloudEvents, which the Kafka binding does not allow; send \
                   each event as a record of its own";
    ParseError::invalid(root, message)
}

pub fn read_binary(
    record: Parts<'_>,
    only: Option<&Only>,
    limits: &Limits,
) -> Result<Option<Event>, ParseError> {
    let headers = ["ce_specversion", "ce_type", "ce_subject", "ce_source", "ce_id"];
    let kind = record.header("ce_type").and_then(|kind| str::from_utf8(kind).ok());
    if only.is_some_and(|only| !is_wanted(kind, only)) {
        return Ok(None);
    }
    let mut event = from_attributes(0, |place| {
        let (name, (_, remedy)) = (headers[place], NEEDED[place]);
        let invalid = |message| Err(ParseError::new(Code::Invalid, 0, message));
        match record.header(name).map(str::from_utf8) {
            None | Some(Ok("")) => {
                invalid(format!("a CloudEvent needs the header {name}; {remedy}"))
            }
            Some(Err(_)) => invalid(format!("the header {name} is not UTF-8; write it as text")),
            Some(Ok(text)) if text.len() > limits.id_size => {
                Err(too_long(0, format_args!("the header {name}"), limits))
            }
            Some(Ok(text)) => Ok(text.into()),
        }
    })?;
    event.data = data(record.value.unwrap_or_default(), record.media_type(), limits)?;
    Ok(Some(event))
}

pub fn is_structured_wanted(root: Node<'_>, only: &Only) -> bool {
    let [_, kind, ..] = ENVELOPE.peek(root);
    is_wanted(kind.and_then(Node::string).as_deref(), only)
}

pub fn read_structured(root: Node<'_>, limits: &Limits) -> Result<Event, ParseError> {
    root.check_nesting(limits)?;
    let [attributes @ .., content_type, plain, encoded] = ENVELOPE.read_known(root)?;
    let mut event = from_attributes(root.at(), |place| {
        let (name, remedy) = NEEDED[place];
        let node = attributes[place].ok_or_else(|| ENVELOPE.absent(root, name, remedy))?;
        identifier(node, name, limits)
    })?;
    either(("data", plain), ("data_base64", encoded))?;
    event.data = match encoded {
        None => plain.map(Node::minified),
        Some(node) => {
            let bytes = node.string().and_then(|text| STANDARD.decode(&*text).ok());
            let bytes = bytes.ok_or_else(|| expected(node, "data_base64", "a string in base64"))?;
            let declared = content_type.and_then(Node::string).map(|text| media_type(&text));
            data(&bytes, declared, limits).map_err(|error| ParseError { at: node.at(), ..error })?
        }
    };
    Ok(event)
}

/// An event without data. `attribute` is given a place in [`NEEDED`].
fn from_attributes(
    at: usize,
    attribute: impl Fn(usize) -> Result<Text, ParseError>,
) -> Result<Event, ParseError> {
    let version = attribute(0)?;
    if version != "1.0" {
        let message = format!(r#"specversion is {}; send CloudEvents "1.0""#, quote(&version));
        return Err(ParseError::new(Code::Invalid, at, message));
    }
    let kind = attribute(1)?;
    let (class, kind) = split(&kind).ok_or_else(|| {
        let message = format!(
            "the type {} has no dot between a class and a type; write it as \"Class.Type\", or \
             read the topic with a mapping",
            quote(&kind)
        );
        ParseError::new(Code::Invalid, at, message)
    })?;
    Ok(Event {
        key: EventKey::new(class, kind, attribute(2)?),
        origin: Some(attribute(3)?),
        id: Some(attribute(4)?),
        raised_by: None,
        data: None,
    })
}

/// JSON stays as it is. Anything else becomes a string, in base64 unless it is text.
fn data(
    bytes: &[u8],
    media_type: Option<String>,
    limits: &Limits,
) -> Result<Option<Json>, ParseError> {
    if bytes.is_empty() {
        return Ok(None);
    }
    if media_type.is_none_or(|name| name.ends_with("/json") || name.ends_with("+json"))
        && let Ok(root) = json::parse(bytes)
    {
        root.check_nesting(limits)?;
        return Ok((!root.is_null()).then(|| root.minified()));
    }
    let text = binary::as_text(bytes).map_or_else(|| STANDARD.encode(bytes), str::to_owned);
    Ok(Some(serde_json::Value::from(text).to_string().into()))
}
