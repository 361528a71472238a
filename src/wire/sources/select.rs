//! Takes one value out of a record, for a field of an event.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::pointer::Members;
use super::{Parts, Pointer, binary};
use crate::domain::wording::quote;
use crate::domain::{Code, Text, compute, record_parts};
use crate::wire::ParseError;
use crate::wire::json::{self, Kind, Node};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// JSON text.
    Constant(String),
    Value(Pointer),
    Header(String),
    Key,
    InKey(Pointer),
    /// A CEL expression.
    Computed(String),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(_) => write!(f, "its constant"),
            Self::Value(pointer) => write!(f, "{pointer} in the value"),
            Self::Header(name) => write!(f, "the header {}", quote(name)),
            Self::Key => write!(f, "the record key"),
            Self::InKey(pointer) => write!(f, "{pointer} in the record key"),
            Self::Computed(source) => write!(f, "the expression {}", quote(source)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selector {
    pub place: Place,
    /// A string that holds JSON stands for that JSON.
    pub parse_json: bool,
    /// From the text of a value to the JSON text that replaces it.
    pub translate: Option<BTreeMap<Text, String>>,
}

impl Selector {
    pub(super) fn reads_key(&self) -> bool {
        match &self.place {
            Place::Computed(source) => record_parts(source).contains(&"key"),
            place => matches!(place, Place::Key | Place::InKey(_)),
        }
    }
}

pub enum Selected<'a> {
    /// JSON text, and where it came from.
    Found(Cow<'a, str>, &'a Place),
    Absent,
    /// A value that `translate` does not list.
    Unlisted,
}

impl Selected<'_> {
    pub fn text(&self) -> Option<Text> {
        match self {
            Self::Found(found, _) => json::parse(found.as_bytes()).ok()?.scalar_text(),
            Self::Absent | Self::Unlisted => None,
        }
    }
}

/// A record whose value is parsed at most once, and only if something points into it.
pub struct View<'a> {
    record: Parts<'a>,
    kafka_connect: bool,
    value: OnceCell<Result<Node<'a>, ParseError>>,
    /// What pointers see in place of the value.
    members: Option<Members<'a>>,
}

impl<'a> View<'a> {
    pub fn new(record: Parts<'a>, kafka_connect: bool) -> Self {
        Self { record, kafka_connect, value: OnceCell::new(), members: None }
    }

    pub fn with_members(record: Parts<'a>, members: Members<'a>) -> Self {
        Self { members: Some(members), ..Self::new(record, false) }
    }

    /// The first of the alternatives that the record has.
    pub fn select(&self, alternatives: &'a [Selector]) -> Result<Selected<'a>, ParseError> {
        for Selector { place, parse_json, translate } in alternatives {
            let Some(mut found) = self.find(place)? else { continue };
            if *parse_json && let Some(held) = held_json(&found) {
                if held == "null" {
                    continue;
                }
                found = held.into();
            }
            let found = Selected::Found(found, place);
            let Some(table) = translate else { return Ok(found) };
            let listed = found.text().and_then(|text| table.get(&text));
            return Ok(listed.map_or(Selected::Unlisted, |to| Selected::Found(to.into(), place)));
        }
        Ok(Selected::Absent)
    }

    fn find(&self, place: &'a Place) -> Result<Option<Cow<'a, str>>, ParseError> {
        let as_string = |bytes: Option<&[u8]>| match bytes.map(str::from_utf8) {
            None | Some(Ok("")) => Ok(None),
            Some(Ok(text)) => Ok(Some(serde_json::Value::from(text).to_string().into())),
            Some(Err(_)) => {
                let message = format!("{place} is not UTF-8; write it as text, or map another");
                Err(ParseError::new(Code::Invalid, 0, message))
            }
        };
        match place {
            Place::Constant(json) => Ok(Some(json.into())),
            Place::Value(pointer) => match self.members {
                Some(members) => Ok(pointer.find_among(members)?.map(Cow::Owned)),
                None => Ok(pointer.find(self.value()?)),
            },
            Place::Header(name) => as_string(self.record.header(name)),
            Place::InKey(pointer) => Ok(self.key().and_then(|key| pointer.find(self.payload(key)))),
            Place::Key => match self.key().filter(|_| self.kafka_connect) {
                // Connect's JSON converter puts a key in quotes, or in the envelope.
                Some(key) if key.kind() == Kind::String || payload(key).is_some() => {
                    let key = self.payload(key);
                    Ok((!key.is_null()).then(|| key.text().into()))
                }
                _ => as_string(self.record.key),
            },
            Place::Computed(source) => {
                let parts =
                    record_parts(source).into_iter().map(|name| Ok((name, self.part(name)?)));
                let computed = compute(source, &parts.collect::<Result<Vec<_>, ParseError>>()?);
                computed.map(|json| json.map(Cow::Owned)).map_err(|why| {
                    let message =
                        format!("{place} failed: {why}; correct the record or the mapping");
                    ParseError::new(Code::Invalid, 0, message)
                })
            }
        }
    }

    /// The JSON of a variable in an expression.
    fn part(&self, name: &str) -> Result<Cow<'a, str>, ParseError> {
        Ok(match name {
            "value" => self.value()?.text().into(),
            "key" => match self.key().map(|key| self.payload(key)) {
                Some(key) if key.kind() == Kind::Object => key.text().into(),
                _ => self.find(&Place::Key)?.unwrap_or("null".into()),
            },
            _ => {
                let texts = self.record.headers.iter().filter_map(|(name, value)| {
                    Some((name.as_str(), str::from_utf8(value.as_ref()?).ok()?))
                });
                serde_json::Value::from_iter(texts).to_string().into()
            }
        })
    }

    fn key(&self) -> Option<Node<'a>> {
        json::parse(self.record.key?).ok()
    }

    fn value(&self) -> Result<Node<'a>, ParseError> {
        let parse = || match json::parse(self.record.value.unwrap_or_default()) {
            Ok(root) => Ok(self.payload(root)),
            Err(error) => Err(binary::explain(self.record, error)),
        };
        self.value.get_or_init(parse).clone()
    }

    fn payload(&self, root: Node<'a>) -> Node<'a> {
        self.kafka_connect.then(|| payload(root)).flatten().unwrap_or(root)
    }
}

/// What Kafka Connect's envelope holds, if `root` is one: it has `schema`, `payload` and no more.
fn payload(root: Node<'_>) -> Option<Node<'_>> {
    let mut members = root.members().map(|(name, value)| (name.text(), value));
    match (root.kind(), members.next()?, members.next()?, members.next()) {
        (Kind::Object, (r#""schema""#, _), (r#""payload""#, payload), None)
        | (Kind::Object, (r#""payload""#, payload), (r#""schema""#, _), None) => Some(payload),
        _ => None,
    }
}

fn held_json(found: &str) -> Option<String> {
    let held = json::unescape(found)?;
    Some(json::parse(held.as_bytes()).ok()?.text().to_owned())
}
