//! Reads an event.

use super::ParseError;
use super::fields::{Shape, either};
use super::json::Node;
use super::values::{as_text, identifier, too_long};
use crate::base::{Event, EventKey, Text};
use crate::rules::Limits;

const EVENT: Shape<9> = Shape {
    what: "an event",
    names: [
        "event_class",
        "event_type",
        "match_key",
        "id",
        "raised_by",
        "data",
        "primary_event_data",
        "secondary_event_data",
        "specversion",
    ],
};

pub(super) enum Native {
    Event(Event),
    /// It has `specversion`, and no match key.
    CloudEvent,
}

/// The class and type in a record key.
pub(super) fn split_key(key: Option<&[u8]>) -> Option<(&str, &str)> {
    as_text(key?)?.split_once('/')
}

/// The class and type that a record names, however invalid the rest of it is.
pub(super) fn names(key: Option<&[u8]>, root: Node<'_>) -> (Option<Text>, Option<Text>) {
    let [class, kind, ..] = EVENT.peek(root);
    let (key_class, key_type) = split_key(key).unzip();
    let name = |given: Option<Node<'_>>, in_key: Option<&str>| {
        given.map_or(in_key.map(Text::from), Node::scalar_text)
    };
    (name(class, key_class), name(kind, key_type))
}

/// Whether it leaves its class or its type to the record key.
pub(super) fn needs_key(root: Node<'_>) -> bool {
    matches!(EVENT.peek(root), [None, ..] | [_, None, ..]) && !is_cloudevent(root)
}

pub(super) fn is_cloudevent(root: Node<'_>) -> bool {
    matches!(EVENT.peek(root), [_, _, None, _, _, _, None, _, Some(_)])
}

/// All of `data` is kept, whatever its size.
pub(super) fn read_native(
    key: Option<&[u8]>,
    root: Node<'_>,
    limits: &Limits,
) -> Result<Native, ParseError> {
    root.check_nesting(limits)?;
    let [class, kind, match_key, id, raised_by, data, primary, secondary, specversion] =
        EVENT.read_known(root)?;
    if specversion.is_some() && match_key.or(primary).is_none() {
        return Ok(Native::CloudEvent);
    }
    let match_key = either(("match_key", match_key), ("primaryEventData", primary))?;
    let data = either(("data", data), ("secondaryEventData", secondary))?;

    let (key_class, key_type) = split_key(key.filter(|_| class.and(kind).is_none())).unzip();
    let named = |field: &str, given: Option<Node<'_>>, in_key: Option<&str>| match (given, in_key) {
        (Some(node), _) => identifier(node, field, limits),
        (None, Some(part)) if part.len() > limits.id_size => {
            Err(too_long(root.at(), format_args!("the {field} in the record key"), limits))
        }
        (None, Some(part)) if !part.is_empty() => Ok(part.into()),
        _ => Err(EVENT.absent(root, field, "add it, or give the record the key \"Class/Type\"")),
    };
    let event_class = named("event_class", class, key_class)?;
    let event_type = named("event_type", kind, key_type)?;
    let match_key = match_key.ok_or_else(|| {
        EVENT.absent(root, "match_key", "add the string or integer that says what it is about")
    })?;
    let match_key = identifier(match_key, "match_key", limits)?;
    Ok(Native::Event(Event {
        key: EventKey { event_class, event_type, match_key },
        origin: None,
        id: label(id, "id", limits)?,
        raised_by: label(raised_by, "raised_by", limits)?,
        data: data.map(Node::minified),
        time: None,
        item: 0,
    }))
}

/// Producers write `""` for a field that is not set. As an `id`, that would make their events
/// repeats of each other, so it counts as absent.
fn label(node: Option<Node<'_>>, what: &str, limits: &Limits) -> Result<Option<Text>, ParseError> {
    node.filter(|node| node.text() != "\"\"").map(|node| identifier(node, what, limits)).transpose()
}

#[cfg(test)]
mod tests;
