//! Tells native events from the modes of CloudEvents, and both from records that are not wanted.

use super::{Only, Parts, binary, cloudevents};
use crate::domain::{Event, Limits};
use crate::wire::ParseError;
use crate::wire::event::{self, Native};
use crate::wire::json::{self, Kind, Node};

/// Without `native`, a record has to be a CloudEvent.
pub fn read(
    record: Parts<'_>,
    native: bool,
    only: Option<&Only>,
    limits: &Limits,
) -> Result<Option<Event>, ParseError> {
    let media_type = record.media_type();
    let structured = media_type.as_deref().filter(|t| t.starts_with(cloudevents::MEDIA_TYPE));
    if structured.is_none() && record.header("ce_specversion").is_some() {
        return cloudevents::read_binary(record, only, limits);
    }
    let Some(value) = record.value else { return Ok(None) };
    let native = native && structured.is_none();
    let root = match json::parse(value) {
        Ok(root) => root,
        Err(_) if only.is_some_and(|only| is_labelled_otherwise(record, native, only)) => {
            return Ok(None);
        }
        Err(error) => return Err(binary::explain(record, error)),
    };
    if structured.is_some_and(|t| t.starts_with(cloudevents::BATCH_MEDIA_TYPE))
        || (root.kind() == Kind::Array && root.items().next().is_some_and(event::is_cloudevent))
    {
        return Err(cloudevents::batch(root));
    }
    if native {
        if only.is_some_and(|only| !event::is_cloudevent(root) && !is_wanted(record, root, only)) {
            return Ok(None);
        }
        if let Native::Event(event) = event::read_native(record.key, root, limits)? {
            return Ok(Some(event));
        }
    }
    if only.is_some_and(|only| !cloudevents::is_structured_wanted(root, only)) {
        return Ok(None);
    }
    cloudevents::read_structured(root, limits).map(Some)
}

/// Whether the key or the headers of a record that is not JSON name something that is not wanted.
fn is_labelled_otherwise(record: Parts<'_>, native: bool, only: &Only) -> bool {
    match (record.header("ce_type"), event::split_key(record.key)) {
        (Some(kind), _) => !cloudevents::is_wanted(str::from_utf8(kind).ok(), only),
        (None, Some((class, kind))) => native && !only.admits(Some(class), Some(kind)),
        (None, None) => false,
    }
}

/// An event of a wanted class that lacks its type is more likely invalid than foreign.
fn is_wanted(record: Parts<'_>, root: Node<'_>, only: &Only) -> bool {
    let (class, kind) = event::names(record.key, root);
    class.is_some() && only.admits(class.as_deref(), kind.as_deref())
}
