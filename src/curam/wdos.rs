//! Follows references into the `wdos` of a registration.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::fmt;
use std::rc::Rc;

use foldhash::HashMap;

use super::reference::{Reference, Select};
use crate::base::wording::{quote, suggestion};
use crate::base::{Code, Refusal, Text};
use crate::rules::Limits;
use crate::wire::json::{self, Kind, Node};
use crate::wire::{identifier, whole_number};

/// An object of up to this many bytes is searched; a larger one is indexed.
const SEARCHED: usize = 512;

/// Lists and large objects are walked once, however many references lead into them. Both maps
/// are keyed by the container's offset.
pub struct Wdos<'a> {
    root: Node<'a>,
    lists: HashMap<usize, Rc<[Node<'a>]>>,
    objects: HashMap<usize, HashMap<Cow<'a, str>, WdoMember<'a>>>,
}

#[derive(Clone, Copy)]
enum WdoMember<'a> {
    Once(Node<'a>),
    Repeated,
}

/// Where a value is, or should be.
#[derive(Clone, Copy)]
struct WdoPath<'p> {
    wdo: &'p str,
    item: Option<usize>,
    attribute: Option<&'p str>,
}

impl fmt::Display for WdoPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = self.item.map(|index| format!("[{index}]")).unwrap_or_default();
        let attribute = self.attribute.map(|name| format!(".{name}")).unwrap_or_default();
        write!(f, "{} in wdos", quote(&format!("{}{item}{attribute}", self.wdo)))
    }
}

/// What a reference leads to.
pub struct Value<'v> {
    path: WdoPath<'v>,
    content: ValueOrigin<'v>,
}

enum ValueOrigin<'v> {
    Given(Node<'v>),
    Constant(&'v Text),
}

impl Value<'_> {
    pub fn match_key(&self, limits: &Limits) -> Result<Text, Refusal> {
        match self.content {
            ValueOrigin::Given(node) => identifier(node, self.path, limits).map_err(|f| f.refusal),
            ValueOrigin::Constant(text) => Ok(text.clone()),
        }
    }

    pub fn whole_number(&self, role: &str) -> Result<u32, Refusal> {
        let number = match self.content {
            ValueOrigin::Given(node) => whole_number(node).ok_or_else(|| node.describe()),
            ValueOrigin::Constant(text) => text.parse().map_err(|_| quote(text)),
        };
        number.map_err(|found| {
            let path = self.path;
            let message = format!("{path} gives {role}, and must be a whole number, not {found}");
            Refusal::new(Code::Invalid, message)
        })
    }
}

impl<'a> Wdos<'a> {
    pub fn new(wdos: &'a str) -> Result<Self, Refusal> {
        let root = json::parse(wdos.as_bytes()).map_err(|error| error.refusal)?;
        if root.kind() != Kind::Object {
            return Err(wrong_kind("wdos", "an object with a member for each WDO", root));
        }
        Ok(Self { root, lists: HashMap::default(), objects: HashMap::default() })
    }

    /// Visits what the reference leads to: one value, or one for each item of a list.
    pub fn for_each(
        &mut self,
        reference: &Reference,
        mut visit: impl FnMut(Value<'_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let Reference { wdo, select, attribute, constant } = reference;
        let path = WdoPath { wdo, item: None, attribute: Some(attribute) };
        let (items, chosen) = match select {
            Select::Record => {
                return visit(match constant {
                    Some(text) => Value { path, content: ValueOrigin::Constant(text) },
                    None => self.of_record(wdo, attribute)?,
                });
            }
            Select::EachItem => (self.list(wdo)?, None),
            Select::Item(index) => (self.list(wdo)?, Some(i64::from(*index))),
            Select::ItemAt { wdo: other, attribute } => {
                (self.list(wdo)?, Some(self.index(other, attribute)?))
            }
        };
        let range = match chosen.map(|index| (index, usize::try_from(index))) {
            None => 0..items.len(),
            Some((_, Ok(index))) if index < items.len() => index..index + 1,
            Some((index, _)) => {
                let message = format!(
                    "{} has {} items, and the definition reads item {index}, counting from 0; \
                     supply that item, or correct the index",
                    WdoPath { attribute: None, ..path },
                    items.len()
                );
                return Err(Refusal::new(Code::MissingData, message));
            }
        };
        range.into_iter().try_for_each(|index| {
            let path = WdoPath { item: Some(index), ..path };
            visit(match constant {
                Some(text) => Value { path, content: ValueOrigin::Constant(text) },
                None => self.attribute(items[index], path, attribute)?,
            })
        })
    }

    /// Any integer is an index; one that no list could have is out of range like any other.
    fn index(&mut self, wdo: &str, attribute: &str) -> Result<i64, Refusal> {
        let value = self.of_record(wdo, attribute)?;
        let digits = value.match_key(&Limits::default()).ok();
        match digits.and_then(|digits| digits.parse().ok()) {
            Some(index) => Ok(index),
            None => value.whole_number("an index").map(i64::from),
        }
    }

    fn of_record<'v>(&mut self, wdo: &'v str, attribute: &'v str) -> Result<Value<'v>, Refusal>
    where
        'a: 'v,
    {
        let path = WdoPath { wdo, item: None, attribute: None };
        let record = self.member(self.root, wdo, path)?;
        self.attribute(record, path, attribute)
    }

    fn attribute<'v>(
        &mut self,
        record: Node<'a>,
        path: WdoPath<'v>,
        name: &'v str,
    ) -> Result<Value<'v>, Refusal>
    where
        'a: 'v,
    {
        let record_path = WdoPath { attribute: None, ..path };
        match record.kind() {
            Kind::Object => {}
            Kind::Null => return Err(missing(record_path, None)),
            _ => {
                let expected = format!("an object with the attribute {}", quote(name));
                return Err(wrong_kind(record_path, &expected, record));
            }
        }
        let path = WdoPath { attribute: Some(name), ..path };
        Ok(Value { path, content: ValueOrigin::Given(self.member(record, name, path)?) })
    }

    fn list(&mut self, wdo: &str) -> Result<Rc<[Node<'a>]>, Refusal> {
        let path = WdoPath { wdo, item: None, attribute: None };
        let list = self.member(self.root, wdo, path)?;
        if list.kind() != Kind::Array {
            return Err(wrong_kind(path, "an array, as the definition reads it as a list", list));
        }
        Ok(self.lists.entry(list.at()).or_insert_with(|| list.items().collect()).clone())
    }

    fn member(
        &mut self,
        object: Node<'a>,
        name: &str,
        path: WdoPath<'_>,
    ) -> Result<Node<'a>, Refusal> {
        let present = || {
            let members = object.members().filter(|(_, value)| !value.is_null());
            members.filter_map(|(name, value)| Some((name.string()?, value)))
        };
        let found = if object.text().len() <= SEARCHED {
            let named = present().filter(|(given, _)| given == name);
            named.map(|(_, value)| WdoMember::Once(value)).reduce(|_, _| WdoMember::Repeated)
        } else {
            self.objects.entry(object.at()).or_insert_with(|| by_name(present())).get(name).copied()
        };
        match found {
            Some(WdoMember::Once(value)) => Ok(value),
            Some(WdoMember::Repeated) => {
                let message = format!("{path} is given twice, which is ambiguous; keep one");
                Err(Refusal::new(Code::Invalid, message))
            }
            None => {
                let near =
                    present().take(1000).find(|(given, _)| suggestion(given, [name]).is_some());
                Err(missing(path, near.map(|(given, _)| given).as_deref()))
            }
        }
    }
}

fn by_name<'a>(
    members: impl Iterator<Item = (Cow<'a, str>, Node<'a>)>,
) -> HashMap<Cow<'a, str>, WdoMember<'a>> {
    let mut index = HashMap::default();
    for (name, value) in members {
        match index.entry(name) {
            Entry::Vacant(entry) => _ = entry.insert(WdoMember::Once(value)),
            Entry::Occupied(mut entry) => _ = entry.insert(WdoMember::Repeated),
        }
    }
    index
}

fn missing(path: WdoPath<'_>, near: Option<&str>) -> Refusal {
    let remedy = match near {
        Some(near) => format!("is {} a misspelling of it?", quote(near)),
        None if path.attribute.is_some() || path.item.is_some() => "supply it".to_owned(),
        None => "supply it, as [] if it is an empty list".to_owned(),
    };
    let message = format!("the definition reads {path}, which is absent or null; {remedy}");
    Refusal::new(Code::MissingData, message)
}

fn wrong_kind(what: impl fmt::Display, expected: &str, found: Node<'_>) -> Refusal {
    Refusal::new(Code::Invalid, format!("{what} must be {expected}, not {}", found.describe()))
}
