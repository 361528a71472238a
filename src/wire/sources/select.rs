//! Takes one value out of a record, for a field of an event.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::pointer::Members;
use super::record::{OpenKey, RecordKey};
use super::{Parts, Pointer, binary};
use crate::base::wording::quote;
use crate::base::{Code, Text};
use crate::expr::{compute, headers_read, names_value_member, record_parts};
use crate::wire::ParseError;
use crate::wire::json::{self, Kind, Node};
use crate::wire::values::as_text;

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
    /// The full name of the value's type.
    Schema,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(_) => write!(f, "its constant"),
            Self::Value(pointer) => write!(f, "{pointer} in the value"),
            Self::Header(name) => write!(f, "the header {}", quote(name)),
            Self::Key => write!(f, "the record key"),
            Self::InKey(pointer) => write!(f, "{pointer} in the record key"),
            Self::Schema => write!(f, "the name of the value's schema"),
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

    pub(super) fn reads_header(&self, name: &str) -> bool {
        match &self.place {
            Place::Header(own) => own.eq_ignore_ascii_case(name),
            Place::Computed(source) => {
                headers_read(source).iter().any(|own| own.eq_ignore_ascii_case(name))
            }
            _ => false,
        }
    }

    fn needs_object(&self) -> bool {
        match &self.place {
            Place::Value(pointer) => pointer.needs_object(),
            Place::Computed(source) => names_value_member(source),
            _ => false,
        }
    }

    /// Whether it may read this member of the value.
    pub(super) fn reads_member(&self, name: &str) -> bool {
        match &self.place {
            Place::Value(pointer) => pointer.may_reach(name),
            Place::Computed(source) => record_parts(source).contains(&"value"),
            _ => false,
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
    /// As in a native event, `""` is no identifier.
    pub fn is_unset(&self) -> bool {
        matches!(self, Self::Absent) || matches!(self, Self::Found(found, _) if found == EMPTY)
    }

    pub fn text(&self) -> Option<Text> {
        match self {
            Self::Found(found, _) => json::parse(found.as_bytes()).ok()?.scalar_text(),
            Self::Absent | Self::Unlisted => None,
        }
    }
}

/// What a selector may read besides the value and the headers.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub key: &'a dyn RecordKey,
    /// The full name of the value's type.
    pub schema: Option<&'a str>,
}

/// A record whose value is parsed at most once, and only if something points into it.
pub struct View<'a> {
    record: Parts<'a>,
    around: Surroundings<'a>,
    value: OnceCell<Result<Node<'a>, ParseError>>,
    /// What pointers see in place of the value.
    members: Option<Members<'a>>,
}

const EMPTY: &str = r#""""#;
const USE_EACH: &str =
    r#"the value is an array; to read each of its items, give the source each = """#;

fn invalid(message: String) -> ParseError {
    ParseError::new(Code::Invalid, 0, message)
}

fn json_string(text: &str) -> Cow<'static, str> {
    serde_json::Value::from(text).to_string().into()
}

impl<'a> View<'a> {
    pub fn new(record: Parts<'a>, around: Surroundings<'a>) -> Self {
        Self { record, around, value: OnceCell::new(), members: None }
    }

    pub fn with_members(self, members: Members<'a>) -> Self {
        Self { members: Some(members), ..self }
    }

    /// With something else as its value.
    pub fn with_value(self, value: Result<Node<'a>, ParseError>) -> Self {
        Self { value: value.into(), ..self }
    }

    /// The first of the alternatives that the record has. Protobuf has no other way to leave a
    /// string unset, so an empty one is taken only if no later alternative gives anything.
    pub fn select(&self, alternatives: &'a [Selector]) -> Result<Selected<'a>, ParseError> {
        let mut empty = None;
        for Selector { place, parse_json, translate } in alternatives {
            let Some(mut found) = self.find(place)? else { continue };
            if *parse_json && let Some(held) = held_json(&found) {
                if held == "null" {
                    continue;
                }
                found = held.into();
            }
            let (is_empty, found) = (found == EMPTY, Selected::Found(found, place));
            let listed = translate.as_ref().map(|table| table.get(&found.text()?));
            let selected = match listed {
                Some(Some(to)) => return Ok(Selected::Found(to.into(), place)),
                Some(None) => Selected::Unlisted,
                None => found,
            };
            if !is_empty {
                return Ok(selected);
            }
            empty = empty.or(Some(selected));
        }
        match empty {
            None if self.is_array() && alternatives.iter().any(Selector::needs_object) => {
                Err(invalid(USE_EACH.to_owned()))
            }
            _ => Ok(empty.unwrap_or(Selected::Absent)),
        }
    }

    /// Whether the value has been looked at, and is one.
    fn is_array(&self) -> bool {
        matches!(self.value.get(), Some(Ok(value)) if value.kind() == Kind::Array)
    }

    fn find(&self, place: &'a Place) -> Result<Option<Cow<'a, str>>, ParseError> {
        Ok(match place {
            Place::Constant(json) => Some(json.into()),
            Place::Value(pointer) => match self.members {
                Some(members) => pointer.find_among(members)?.map(Cow::Owned),
                None => pointer.find(self.value()?),
            },
            Place::Header(name) => self.header(name)?.map(json_string),
            Place::InKey(pointer) => self.key_as_json()?.and_then(|key| pointer.find(key)),
            Place::Key => self.around.key.open()?.map(|key| match key {
                OpenKey::Text(text) => json_string(text),
                OpenKey::Json(json) => json.into(),
            }),
            Place::Schema => match self.around.schema {
                Some(name) => Some(json_string(name)),
                // A value that cannot be read may well have one.
                None => self.value().map(|_| None)?,
            },
            Place::Computed(source) => self.compute(place, source)?.map(Cow::Owned),
        })
    }

    fn compute(&self, place: &Place, source: &str) -> Result<Option<String>, ParseError> {
        let parts =
            record_parts(source).into_iter().map(|name| Ok((name, self.part(name, source)?)));
        compute(source, &parts.collect::<Result<Vec<_>, ParseError>>()?).map_err(|why| {
            let remedy =
                if self.is_array() { USE_EACH } else { "correct the record or the mapping" };
            invalid(format!("{place} failed: {why}; {remedy}"))
        })
    }

    /// The JSON of a variable in the expression `source`.
    fn part(&self, name: &str, source: &str) -> Result<Cow<'a, str>, ParseError> {
        Ok(match name {
            "value" => self.value()?.text().into(),
            "key" => match self.key_as_json()? {
                Some(key) if key.kind() == Kind::Object => key.text().into(),
                _ => self.find(&Place::Key)?.unwrap_or("null".into()),
            },
            "schema" => self.find(&Place::Schema)?.unwrap_or("null".into()),
            _ => {
                headers_read(source).iter().try_for_each(|name| self.header(name).map(drop))?;
                let texts =
                    self.record.headers.iter().filter_map(|(name, value)| {
                        Some((name.as_str(), as_text(value.as_ref()?)?))
                    });
                serde_json::Value::from_iter(texts).to_string().into()
            }
        })
    }

    fn header(&self, name: &str) -> Result<Option<&'a str>, ParseError> {
        let text = |bytes| {
            let remedy = "write it as text in UTF-8, or map another";
            let binary = || invalid(format!("the header {} is binary data; {remedy}", quote(name)));
            as_text(bytes).ok_or_else(binary)
        };
        self.record.header(name).filter(|bytes| !bytes.is_empty()).map(text).transpose()
    }

    fn key_as_json(&self) -> Result<Option<Node<'a>>, ParseError> {
        Ok(self.around.key.open()?.and_then(|key| json::parse(key.text().as_bytes()).ok()))
    }

    pub fn value(&self) -> Result<Node<'a>, ParseError> {
        let parsed = || json::parse(self.record.value.unwrap_or_default());
        self.value.get_or_init(|| parsed().map_err(|why| binary::explain(self.record, why))).clone()
    }
}

fn held_json(found: &str) -> Option<String> {
    let held = json::unescape(found)?;
    Some(json::parse(held.as_bytes()).ok()?.text().to_owned())
}
