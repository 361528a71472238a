//! Whether a message has the fields that a scenario expects.

use serde_json::Value;

use crate::base::{Millis, Timestamp};

/// Adds a line for each field of `expected` in which `found` differs. `null` stands for an absent
/// field, a number for its text too, and a duration for the instant that long after `start`.
pub fn differences(
    path: &str,
    expected: &Value,
    found: &Value,
    start: Timestamp,
    all: &mut Vec<String>,
) {
    let instant = found.as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let is_same = match (expected, found) {
        (Value::Object(fields), Value::Object(_)) => {
            let dot = if path.is_empty() { "" } else { "." };
            return fields.iter().for_each(|(name, value)| {
                differences(&format!("{path}{dot}{name}"), value, &found[name], start, all);
            });
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            return items.iter().zip(others).enumerate().for_each(|(place, (item, other))| {
                differences(&format!("{path}[{place}]"), item, other, start, all);
            });
        }
        (Value::Number(number), Value::String(text)) => number.to_string() == *text,
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::String(text), _) if instant.is_some() => {
            instant == text.parse().ok().or(text.parse::<Millis>().ok().map(|span| start + span))
        }
        _ => expected == found,
    };
    if !is_same {
        let found = match (found, instant) {
            (Value::Null, _) => "absent".to_owned(),
            (_, Some(instant)) => format!("{found} ({} from the start)", instant.since(start)),
            _ => found.to_string(),
        };
        all.push(format!("{path} is {found}, not {expected}"));
    }
}
