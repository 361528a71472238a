//! Makes the fields of an event out of the values that selectors find.

use super::select::{Place, Selected, Selector, View};
use crate::base::wording::quote;
use crate::base::{Code, Text, Timestamp};
use crate::rules::Limits;
use crate::wire::values::identifier;
use crate::wire::{ParseError, json};

/// From 1974 to the year 5138. Today's date in seconds is before that, as is the zero of most
/// languages, and in microseconds it is after. An event with such a time would never match.
const PLAUSIBLE_MILLIS: std::ops::Range<i64> = 126_230_400_000..100_000_000_000_000;

/// An identifier, unless it is unset.
pub fn label(
    name: &str,
    selected: Selected<'_>,
    limits: &Limits,
) -> Result<Option<Text>, ParseError> {
    match &selected {
        Selected::Found(found, place) if !selected.is_unset() => {
            let node = json::parse(found.as_bytes())?;
            identifier(node, format_args!("{name}, from {place},"), limits).map(Some)
        }
        _ => Ok(None),
    }
}

pub fn absent(name: &str, alternatives: &[Selector], remedy: &str) -> ParseError {
    let places: Vec<_> = alternatives.iter().map(|selector| selector.place.to_string()).collect();
    let message = format!(
        "{name} is to come from {}, which is absent, null or empty; {remedy}",
        places.join(" or ")
    );
    ParseError::new(Code::Invalid, 0, message)
}

/// The time in the record's content. None only if there are no `alternatives`: falling back to
/// the record's timestamp would hide a wrong pointer.
pub fn time<'a>(
    record: &View<'a>,
    alternatives: &'a [Selector],
    remedy: &str,
) -> Result<Option<Timestamp>, ParseError> {
    let selected = record.select(alternatives)?;
    match &selected {
        Selected::Found(found, place) if !selected.is_unset() => {
            let node = json::parse(found.as_bytes())?;
            instant(&node.scalar_text().unwrap_or_default()).map(Some).map_err(|cause| {
                let message = format!("time, from {place}, is {}; {cause}", node.describe());
                ParseError::new(Code::Invalid, 0, message)
            })
        }
        _ if alternatives.is_empty() => Ok(None),
        _ => Err(absent("time", alternatives, remedy)),
    }
}

fn instant(text: &str) -> Result<Timestamp, &'static str> {
    // A header may have either form as JSON.
    let held = json::parse(text.as_bytes()).ok().and_then(json::Node::scalar_text);
    let text = held.as_deref().unwrap_or(text);
    match (text.parse(), text.parse::<Timestamp>()) {
        (Ok(millis), _) if PLAUSIBLE_MILLIS.contains(&millis) => Ok(Timestamp(millis)),
        (Ok(_), _) => Err("give milliseconds since 1970, not seconds or microseconds"),
        (_, Ok(time)) if time.0 >= PLAUSIBLE_MILLIS.start => Ok(time),
        (_, Ok(_)) => Err("a time before 1974 is taken for one that was never set, so set it"),
        _ => Err("give an RFC 3339 instant with an offset, such as \"2026-03-01T10:00:00Z\", or \
                  whole milliseconds since 1970"),
    }
}

/// A warning if the record has different values for two of the alternatives, since whoever wrote
/// the list may have meant both. A constant after a place in the record is plainly a default.
pub fn unused<'a>(name: &str, record: &View<'a>, alternatives: &'a [Selector]) -> Option<String> {
    let mut found = alternatives.iter().filter_map(|selector| {
        let selected = record.select(std::slice::from_ref(selector)).ok()?;
        Some((selected.text().filter(|text| !text.is_empty())?, &selector.place))
    });
    let is_constant = |place: &Place| matches!(place, Place::Constant(_));
    let (used, first) = found.next()?;
    let (other, place) =
        found.find(|(text, place)| *text != used && (is_constant(first) || !is_constant(place)))?;
    Some(format!(
        "{name} is {}, from {first}, and {place} has {}, which is not used; a list gives its \
         first value that the record has, and does not join them",
        quote(&used),
        quote(&other)
    ))
}
