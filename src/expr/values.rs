//! The values of a filter's two variables, `event` and `context`.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use cel::Value;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;
use serde_json::value::RawValue;

use super::fraction::{DOUBLE_DIGITS, Fraction};
use crate::base::{EventKey, Occurrence};

/// Of JSON, since reading it recurses.
const NESTING: usize = 128;

/// A variable's value, or why its JSON has none.
pub type Parsed = Result<Box<dyn Val>, String>;

thread_local! {
    /// The slots of an activity are marked one after another, so one entry serves them all.
    static LAST_CONTEXT: RefCell<Option<(String, Rc<Parsed>)>> = RefCell::default();
}

pub fn context_value(json: &str) -> Rc<Parsed> {
    LAST_CONTEXT.with_borrow_mut(|last| match last {
        Some((text, value)) if text == json => value.clone(),
        _ => last.insert((json.to_owned(), Rc::new(json_value(json)))).1.clone(),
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
    let mut fields: HashMap<CelMapKey, Box<dyn Val>> = HashMap::with_capacity(7);
    for (name, text) in texts.into_iter().filter_map(|(name, text)| Some((name, text?))) {
        fields.insert(name.into(), Box::new(CelString::from(text.to_string())));
    }
    fields.extend(timestamp(event.time).map(|time| ("time".into(), time)));
    if let Some(json) = event.data.json() {
        fields.insert("data".into(), json_value(json)?);
    }
    Ok(Box::new(CelMap::from(fields)))
}

/// The value for an instant that displays as RFC 3339.
pub fn timestamp(instant: impl ToString) -> Option<Box<dyn Val>> {
    Value::Timestamp(instant.to_string().parse().ok()?).try_into().ok()
}

pub fn json_value(json: &str) -> Parsed {
    convert(json.trim(), NESTING).map_err(|error| format!("the JSON is beyond CEL: {error}"))
}

/// Reads one level at a time, so that each number is seen as it was written.
fn convert(json: &str, levels: usize) -> serde_json::Result<Box<dyn Val>> {
    let part = |part: &RawValue| match levels {
        0 => Err(serde::de::Error::custom("it is nested too deeply")),
        _ => convert(part.get(), levels - 1),
    };
    Ok(match json.as_bytes().first() {
        Some(b'{') => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
            let members = members.into_iter().map(|(name, value)| Ok((name.into(), part(value)?)));
            Box::new(CelMap::from(members.collect::<serde_json::Result<HashMap<_, _>>>()?))
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json)?;
            Box::new(CelList::from(items.into_iter().map(part).collect::<Result<Vec<_>, _>>()?))
        }
        Some(b'"') => Box::new(CelString::from(serde_json::from_str::<String>(json)?)),
        Some(b't' | b'f') => Box::new(CelBool::from(json == "true")),
        Some(b'n') => Box::new(CelNull),
        _ => number(json)?,
    })
}

/// The library's own conversion would make positive integers `uint`, and round long numbers. This
/// rounds only one that is too long for a fraction, so that it fails no filter on another field.
fn number(json: &str) -> serde_json::Result<Box<dyn Val>> {
    let number: serde_json::Number = serde_json::from_str(json)?;
    let nearest = CelDouble::from(number.as_f64().unwrap_or(f64::NAN));
    Ok(match (number.as_i64(), number.as_u64()) {
        (Some(int), _) => Box::new(CelInt::from(int)),
        (_, Some(uint)) => Box::new(CelUInt::from(uint)),
        _ if json.len() <= DOUBLE_DIGITS && !json.contains(['e', 'E']) => Box::new(nearest),
        _ if let Some(exact) = Fraction::parse(json) => Box::new(exact),
        _ => Box::new(nearest),
    })
}
