//! CloudEvents 1.0, in the binary and structured modes of its Kafka binding.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::attributes::{AttributeHeaders, PREFIXES, unquoted};
use super::options::ReadOptions;
use super::pointer::Members;
use super::record::media_type;
use super::select::View;
use super::{Only, Parts, binary, fields};
use crate::base::wording::quote;
use crate::base::{Code, Event, EventKey, Json, Text};
use crate::rules::Limits;
use crate::wire::ParseError;
use crate::wire::fields::{Shape, either};
use crate::wire::json::{self, Node};
use crate::wire::schemas::SchemaLabel;
use crate::wire::values::{as_text, expected, identifier, too_long};

/// How the `content-type` of structured mode begins.
pub const MEDIA_TYPE: &str = "application/cloudevents";
pub const BATCH_MEDIA_TYPE: &str = "application/cloudevents-batch";

/// The attributes that an event needs, each with the remedy for its absence.
const NEEDED: [(&str, &str); 5] = [
    ("specversion", r#"set it to "1.0", or give the topic's source another format"#),
    ("type", r#"set it to "Class.Type""#),
    (
        "subject",
        "set it to the match key, or say where that is in the topic's source, as with \
         match_key = { pointer = \"/partitionkey\" } or match_key = { key = true }",
    ),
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

/// The attribute that a header with this name has in binary mode.
pub fn attribute_in(header: &str) -> Option<&str> {
    PREFIXES.into_iter().find_map(|prefix| header.strip_prefix(prefix))
}

pub fn is_needed(attribute: &str) -> bool {
    NEEDED.iter().any(|(name, _)| *name == attribute)
}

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
    attributes: AttributeHeaders<'_>,
    options: ReadOptions<'_>,
) -> Result<Option<Event>, ParseError> {
    let (record, ReadOptions { only, limits, .. }) = (attributes.record, options);
    let invalid = |message| ParseError::new(Code::Invalid, 0, message);
    let text = |name: &str| match attributes.get(name).as_deref().map(str::from_utf8) {
        None | Some(Ok("")) => Ok(None),
        Some(Ok(text)) => Ok(Some(Text::new(text))),
        Some(Err(_)) => {
            Err(invalid(format!("the header ce_{name} is not UTF-8; write it as text")))
        }
    };
    if only.is_some_and(|only| !is_wanted(text("type").ok().flatten().as_deref(), only)) {
        return Ok(None);
    }
    let mut event = from_attributes(0, options, |place| {
        let (name, remedy) = NEEDED[place];
        match text(name)? {
            None => Err(invalid(format!("a CloudEvent needs the header ce_{name}; {remedy}"))),
            Some(text) if text.len() > limits.id_size => {
                Err(too_long(0, format_args!("the header ce_{name}"), limits))
            }
            Some(text) => Ok(text),
        }
    })?;
    let media_type = attributes.media_type().filter(|_| !options.is_decoded);
    event.data = data(record.value.unwrap_or_default(), media_type, limits)?;
    options.warn(|| {
        let is_quoted = |text: Text| unquoted(text.as_bytes()).is_some();
        let mut names = ["type", "subject"].into_iter();
        let name = names.find(|name| text(name).ok().flatten().is_some_and(is_quoted))?;
        Some(format!(
            "the header ce_{name} is in quotes and ce_specversion is not, so the quotes are part \
             of the {name}; write the headers alike"
        ))
    });
    let attribute =
        |name: &str| Ok(text(name)?.map(|text| serde_json::Value::from(text.as_str()).to_string()));
    select(event, record, &attribute, options).map(Some)
}

pub fn is_structured_wanted(root: Node<'_>, only: &Only) -> bool {
    let [_, kind, ..] = ENVELOPE.peek(root);
    is_wanted(kind.and_then(Node::string).as_deref(), only)
}

pub fn read_structured(
    record: Parts<'_>,
    root: Node<'_>,
    options: ReadOptions<'_>,
) -> Result<Event, ParseError> {
    let limits = options.limits;
    root.check_nesting(limits)?;
    let [attributes @ .., content_type, plain, encoded] = ENVELOPE.read_known(root)?;
    let mut event = from_attributes(root.at(), options, |place| {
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
    // As for headers, case does not count, and an empty attribute is absent.
    let attribute = |name: &str| {
        let is_it = |given: Node<'_>| given.string().is_some_and(|n| n.eq_ignore_ascii_case(name));
        let found = root.members().find(|&(given, _)| is_it(given)).map(|(_, value)| value.text());
        Ok(found.filter(|&text| text != r#""""#).map(str::to_owned))
    };
    select(event, record, &attribute, options)
}

/// An event without what [`data`] and [`select`] give. `attribute` is given a place in [`NEEDED`].
fn from_attributes(
    at: usize,
    options: ReadOptions<'_>,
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
    let subject = options.match_key.is_empty().then(|| attribute(2)).transpose()?;
    Ok(Event {
        key: EventKey::new(class, kind, subject.unwrap_or_default()),
        origin: Some(attribute(3)?),
        id: Some(attribute(4)?),
        raised_by: None,
        data: None,
        time: None,
        item: 0,
    })
}

/// Adds the match key and the time, if the source says where they are. In either mode, pointers
/// see the event as structured JSON with its data under `data`.
fn select(
    mut event: Event,
    record: Parts<'_>,
    attribute: Members<'_>,
    options: ReadOptions<'_>,
) -> Result<Event, ParseError> {
    const REMEDY: &str =
        r#"correct the record or the source, where a pointer into the data begins with "/data""#;
    let data = &event.data;
    let members = |name: &str| match name {
        "data" => Ok(data.as_ref().map(Json::to_string)),
        name => attribute(name),
    };
    let (view, places) =
        (View::new(record, options.around).with_members(&members), options.match_key);
    if !places.is_empty() {
        let found = fields::label("match_key", view.select(places)?, options.limits)?;
        event.key.match_key = found.ok_or_else(|| fields::absent("match_key", places, REMEDY))?;
        options.warn(|| fields::unused("match_key", &view, places));
    }
    event.time = fields::time(&view, options.time, REMEDY)?;
    Ok(event)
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
    let has_schema = |name: &String| name.contains("avro") || name.contains("proto");
    let is_framed = SchemaLabel::begins(bytes);
    if is_framed && media_type.as_ref().is_some_and(has_schema) {
        return Err(binary::framed_data_without_registry());
    }
    if media_type.is_none_or(|name| name.ends_with("/json") || name.ends_with("+json"))
        && let Ok(root) = json::parse(bytes)
    {
        root.check_nesting(limits)?;
        return Ok((!root.is_null()).then(|| root.minified()));
    }
    let text = as_text(bytes).map_or_else(|| STANDARD.encode(bytes), str::to_owned);
    Ok(Some(serde_json::Value::from(text).to_string().into()))
}
