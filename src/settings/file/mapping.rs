//! The `[[sources.events]]` tables of a mapping.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use toml::Value;

use super::table::{self, expected, one_or_many};
use crate::base::Text;
use crate::base::wording::quote;
use crate::expr::{MAX_FILTER_SIZE, vet_computed};
use crate::wire::sources::{Place, Pointer, Rule, RuleCondition, Selector, Test};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EventTable {
    #[serde(deserialize_with = "identifier")]
    event_class: Vec<Selector>,
    #[serde(deserialize_with = "identifier")]
    event_type: Vec<Selector>,
    #[serde(deserialize_with = "identifier")]
    match_key: Vec<Selector>,
    #[serde(deserialize_with = "identifier")]
    id: Vec<Selector>,
    #[serde(deserialize_with = "identifier")]
    raised_by: Vec<Selector>,
    #[serde(deserialize_with = "data")]
    data: Vec<Selector>,
    #[serde(deserialize_with = "in_record")]
    time: Vec<Selector>,
    #[serde(deserialize_with = "conditions")]
    when: Vec<RuleCondition>,
    optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SelectorTable {
    pointer: Option<Pointer>,
    header: Option<String>,
    key: Option<Value>,
    constant: Option<Value>,
    cel: Option<String>,
    schema: Option<bool>,
    parse_json: bool,
    translate: Option<Value>,
}

/// It repeats the first six keys, as serde cannot refuse unknown keys beside a flattened struct.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConditionTable {
    pointer: Option<Pointer>,
    header: Option<String>,
    key: Option<Value>,
    constant: Option<Value>,
    cel: Option<String>,
    schema: Option<bool>,
    #[serde(deserialize_with = "scalars")]
    equals: Option<Vec<Text>>,
    #[serde(deserialize_with = "scalars")]
    not_equals: Option<Vec<Text>>,
    exists: Option<bool>,
}

fn identifier<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Selector>, D::Error> {
    one_or_many(input, |value| selector(value, false))
}

fn data<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Selector>, D::Error> {
    one_or_many(input, |value| selector(value, true))
}

/// For a value that differs from record to record, so that a constant can only be a mistake.
pub fn in_record<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Selector>, D::Error> {
    one_or_many(input, |value| {
        if value.is_table() && ["constant", "translate"].iter().all(|key| value.get(key).is_none())
        {
            return selector(value, false);
        }
        Err(r#"it must say where in the record it is, with no constant or translate; write { pointer = "/…" }, { header = "…" } or { key = true }"#.to_owned())
    })
}

fn conditions<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<RuleCondition>, D::Error> {
    one_or_many(input, condition)
}

fn scalars<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<Text>>, D::Error> {
    let scalar = |value: &Value| match value {
        Value::String(text) => Ok(text.into()),
        Value::Integer(_) | Value::Boolean(_) => Ok(value.to_string().into()),
        _ => Err(expected("it", "a string, an integer, true or false", value.type_str())),
    };
    one_or_many(input, scalar).map(Some)
}

pub fn rules(tables: &[Value]) -> Result<Vec<Rule>, String> {
    if tables.is_empty() {
        return Err("a mapping needs at least one [[sources.events]]; add one".to_owned());
    }
    let read = |(number, table)| rule(table).map_err(|why| format!("event {number}: {why}"));
    (1..).zip(tables).map(read).collect()
}

fn rule(value: &Value) -> Result<Rule, String> {
    let of_source = ["each", "key_format", "signature", "kafka_connect"];
    if let Some(key) = of_source.into_iter().find(|key| value.get(key).is_some()) {
        return Err(format!("{key} belongs to the source; move it above [[sources.events]]"));
    }
    let EventTable {
        event_class,
        event_type,
        match_key,
        id,
        raised_by,
        data,
        time,
        when,
        optional,
    } = table::read(value)?;
    match ["event_class", "event_type", "match_key"].iter().find(|key| value.get(key).is_none()) {
        Some(key) => {
            Err(format!(r#"it needs {key}; add a constant, or {key} = {{ pointer = "/…" }}"#))
        }
        None => Ok(Rule {
            event_class,
            event_type,
            match_key,
            id,
            raised_by,
            data,
            time,
            when,
            optional,
        }),
    }
}

/// Only `data` may be any JSON; the other fields are identifiers.
fn selector(value: &Value, is_data: bool) -> Result<Selector, String> {
    let given = match value {
        Value::Table(_) => table::read(value)?,
        Value::String(text) if text.starts_with(['/', '$']) => {
            let text = quote(text);
            return Err(format!(
                r#"{text} would be a constant; write {{ pointer = "/…" }}, or {{ constant = {text} }}"#
            ));
        }
        _ => SelectorTable { constant: Some(value.clone()), ..Default::default() },
    };
    given.into_selector(is_data)
}

impl SelectorTable {
    fn into_selector(self, is_data: bool) -> Result<Selector, String> {
        let in_key = |key| match key {
            Value::Boolean(true) => Ok(Place::Key),
            Value::String(pointer) => pointer.try_into().map(Place::InKey),
            _ => Err("key must be true, or a JSON pointer".to_owned()),
        };
        let places = [
            ("pointer", self.pointer.map(|pointer| Ok(Place::Value(pointer)))),
            ("header", self.header.map(|name| Ok(Place::Header(name.trim().to_owned())))),
            ("key", self.key.map(in_key)),
            ("constant", self.constant.map(|value| constant(&value, is_data).map(Place::Constant))),
            ("cel", self.cel.map(computed)),
            ("schema", self.schema.filter(|&is_set| is_set).map(|_| Ok(Place::Schema))),
        ];
        Ok(Selector {
            place: one_of("where it comes from", places)??,
            parse_json: self.parse_json,
            translate: self.translate.map(|table| translation(&table, is_data)).transpose()?,
        })
    }
}

fn computed(source: String) -> Result<Place, String> {
    let vetted = match source.len() {
        ..=MAX_FILTER_SIZE => vet_computed(&source),
        _ => Err(format!("it is longer than {MAX_FILTER_SIZE} bytes")),
    };
    vetted.map_err(|why| format!("cel {} cannot work: {why}", quote(&source)))?;
    Ok(Place::Computed(source))
}

fn condition(value: &Value) -> Result<RuleCondition, String> {
    let ConditionTable { pointer, header, key, constant, cel, schema, equals, not_equals, exists } =
        table::read(value)?;
    let tests = [
        ("equals", equals.map(Test::Equals)),
        ("not_equals", not_equals.map(Test::NotEquals)),
        ("exists", exists.map(Test::Exists)),
    ];
    let test = one_of("what must hold", tests)?;
    let place = SelectorTable { pointer, header, key, constant, cel, schema, ..Default::default() };
    Ok(RuleCondition { selector: place.into_selector(false)?, test })
}

/// The value of the one key that is given, among keys that exclude each other.
fn one_of<T, const N: usize>(what: &str, keys: [(&str, Option<T>); N]) -> Result<T, String> {
    let names = keys.each_ref().map(|(name, _)| *name).join(", ");
    let mut given = keys.into_iter().filter_map(|(name, value)| Some((name, value?)));
    match (given.next(), given.next()) {
        (None, _) => Err(format!("say {what}, with one of {names}")),
        (Some((a, _)), Some((b, _))) => Err(format!("it has both {a} and {b}; keep one")),
        (Some((_, value)), None) => Ok(value),
    }
}

/// The value as JSON text.
fn constant(value: &Value, is_data: bool) -> Result<String, String> {
    match value {
        Value::String(text) if text.is_empty() && !is_data => {
            Err("a constant is empty; fill it in".to_owned())
        }
        _ if is_data || value.is_str() || value.is_integer() => Ok(json(value).to_string()),
        _ => Err(expected("a constant", "a string or an integer", value.type_str())),
    }
}

fn json(value: &Value) -> serde_json::Value {
    match value {
        Value::String(text) => text.as_str().into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Boolean(truth) => (*truth).into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(items) => items.iter().map(json).collect(),
        Value::Table(table) => table.iter().map(|(key, value)| (key, json(value))).collect(),
    }
}

fn translation(value: &Value, is_data: bool) -> Result<BTreeMap<Text, String>, String> {
    let table = value.as_table().filter(|table| !table.is_empty());
    let table = table.ok_or(r#"translate must be a table, such as { c = "Created" }"#)?;
    table.iter().map(|(from, to)| Ok((from.into(), constant(to, is_data)?))).collect()
}
