//! The values of a filter's two variables, `event` and `context`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use cel::Value;
use cel::common::value::Val;

use crate::domain::{EventKey, Occurrence};

/// A variable's value, or why its JSON has none.
pub type Parsed = Result<Box<dyn Val>, String>;

thread_local! {
    /// The slots of an activity are marked one after another, so one entry serves them all.
    static LAST_CONTEXT: RefCell<Option<(String, Rc<Parsed>)>> = RefCell::default();
}

pub fn context_value(json: &str) -> Rc<Parsed> {
    LAST_CONTEXT.with_borrow_mut(|last| match last {
        Some((text, value)) if text == json => value.clone(),
        _ => last.insert((json.to_owned(), Rc::new(json_value(json).and_then(boxed)))).1.clone(),
    })
}

pub fn event_value(key: &EventKey, event: &Occurrence) -> Parsed {
    let texts = [
        ("event_class", Some(&key.event_class)),
        ("event_type", Some(&key.event_type)),
        ("match_key", Some(&key.match_key)),
        ("id", event.id.as_ref()),
        ("raised_by", event.raised_by.as_ref()),
    ];
    let mut fields: HashMap<_, _> = texts
        .into_iter()
        .filter_map(|(name, text)| Some((name, Value::from(text?.as_str()))))
        .collect();
    fields.extend(event.time.to_string().parse().ok().map(|time| ("time", Value::Timestamp(time))));
    if let Some(json) = event.data.json() {
        fields.insert("data", json_value(json)?);
    }
    boxed(fields.into())
}

fn boxed(value: Value) -> Parsed {
    Box::<dyn Val>::try_from(value).map_err(|error| error.to_string())
}

fn json_value(json: &str) -> Result<Value, String> {
    serde_json::from_str(json)
        .map(convert)
        .map_err(|error| format!("the JSON is beyond CEL: {error}"))
}

/// The library's own conversion would make positive integers `uint`, which do not add to `1`.
fn convert(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => truth.into(),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or(number.as_u64().map(Value::UInt))
            .or(number.as_f64().map(Value::Float))
            .unwrap_or(Value::Null),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(convert).collect::<Vec<_>>().into(),
        Json::Object(members) => members
            .into_iter()
            .map(|(name, value)| (name, convert(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
