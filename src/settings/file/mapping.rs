//! The `[[sources.events]]` tables of a mapping.

use std::collections::BTreeMap;

use toml::Value;

use super::table::{Fields, expected, filled, text};
use crate::domain::Text;
use crate::wire::sources::{Condition, Place, Pointer, Rule, Selector, Test};
use crate::wire::wording::quote;

const RULE: [&str; 8] =
    ["event_class", "event_type", "match_key", "id", "raised_by", "data", "when", "optional"];
const PLACES: [&str; 4] = ["pointer", "header", "key", "constant"];
const TESTS: [&str; 3] = ["equals", "not_equals", "exists"];

pub fn rules(tables: &[Value]) -> Result<Vec<Rule>, String> {
    if tables.is_empty() {
        return Err("a mapping needs at least one [[sources.events]]; add one".to_owned());
    }
    let read = |(number, table)| rule(table).map_err(|why| format!("event {number}: {why}"));
    (1..).zip(tables).map(read).collect()
}

fn rule(table: &Value) -> Result<Rule, String> {
    let fields = Fields::new(table, &RULE)?;
    let field = |key| each(&fields, key, |value| selector(value, key == "data"));
    let needed = |key| match field(key)? {
        none if none.is_empty() => {
            Err(format!(r#"it needs {key}; add a constant, or {key} = {{ pointer = "/…" }}"#))
        }
        alternatives => Ok(alternatives),
    };
    Ok(Rule {
        event_class: needed("event_class")?,
        event_type: needed("event_type")?,
        match_key: needed("match_key")?,
        id: field("id")?,
        raised_by: field("raised_by")?,
        data: field("data")?,
        when: each(&fields, "when", condition)?,
        optional: fields.flag("optional")?.unwrap_or(false),
    })
}

/// Reads a key that takes one value or a list of them.
fn each<T>(
    fields: &Fields<'_>,
    key: &str,
    read: impl Fn(&Value) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let values = fields.get(key).map_or(Ok(&[][..]), |value| filled(key, value))?;
    values.iter().map(|value| read(value).map_err(|why| format!("{key}: {why}"))).collect()
}

/// Only `data` may be any JSON; the other fields are identifiers.
fn selector(value: &Value, is_data: bool) -> Result<Selector, String> {
    if let Some(text) = value.as_str().filter(|text| text.starts_with(['/', '$'])) {
        let text = quote(text);
        return Err(format!(
            r#"{text} would be a constant; write {{ pointer = "/…" }}, or {{ constant = {text} }}"#
        ));
    }
    if !value.is_table() {
        let place = Place::Constant(constant(value, is_data)?);
        return Ok(Selector { place, parse_json: false, translate: None });
    }
    let fields = Fields::new(value, &[&PLACES[..], &["parse_json", "translate"]].concat())?;
    Ok(Selector {
        place: place(&fields, is_data)?,
        parse_json: fields.flag("parse_json")?.unwrap_or(false),
        translate: fields.get("translate").map(|table| translation(table, is_data)).transpose()?,
    })
}

fn place(fields: &Fields<'_>, is_data: bool) -> Result<Place, String> {
    let pointer = |given: &str| Pointer::try_from(given.to_owned());
    Ok(match fields.one_of(&PLACES)? {
        None => return Err(format!("say where it comes from, with one of {}", PLACES.join(", "))),
        Some(("pointer", value)) => Place::Value(pointer(text("pointer", value)?)?),
        Some(("header", value)) => Place::Header(text("header", value)?.trim().to_owned()),
        Some(("key", Value::Boolean(true))) => Place::Key,
        Some(("key", Value::String(given))) => Place::InKey(pointer(given)?),
        Some(("key", _)) => return Err("key must be true, or a JSON pointer".to_owned()),
        Some((_, value)) => Place::Constant(constant(value, is_data)?),
    })
}

/// The value as JSON text.
fn constant(value: &Value, is_data: bool) -> Result<String, String> {
    match value {
        Value::String(text) if text.is_empty() && !is_data => {
            Err("a constant is empty; fill it in".to_owned())
        }
        _ if is_data || value.is_str() || value.is_integer() => Ok(json(value).to_string()),
        _ => Err(expected("a constant", "a string or an integer", value)),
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

fn condition(value: &Value) -> Result<Condition, String> {
    let fields = Fields::new(value, &[&PLACES[..], &TESTS].concat())?;
    let texts = |key, values| -> Result<Vec<Text>, String> {
        let scalar = |value: &Value| match value {
            Value::String(text) => Ok(text.into()),
            Value::Integer(_) | Value::Boolean(_) => Ok(json(value).to_string().into()),
            _ => Err(expected(key, "a string, an integer, true or false", value)),
        };
        filled(key, values)?.iter().map(scalar).collect()
    };
    let test = match fields.one_of(&TESTS)? {
        None => return Err(format!("say what must hold, with one of {}", TESTS.join(", "))),
        Some((key @ "equals", values)) => Test::Equals(texts(key, values)?),
        Some((key @ "not_equals", values)) => Test::NotEquals(texts(key, values)?),
        Some((key, _)) => Test::Exists(fields.flag(key)? == Some(true)),
    };
    let selector = Selector { place: place(&fields, false)?, parse_json: false, translate: None };
    Ok(Condition { selector, test })
}
