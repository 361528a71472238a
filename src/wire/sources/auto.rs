//! Tells native events from the modes of CloudEvents, and both from records that are not wanted.

use super::attributes::{self, AttributeHeaders};
use super::options::ReadOptions;
use super::select::View;
use super::{Only, Parts, binary, cloudevents, fields};
use crate::base::Event;
use crate::wire::ParseError;
use crate::wire::event::{self, Native};
use crate::wire::json::{self, Kind, Node};
use crate::wire::values::as_text;

/// Whether the headers make the value the data of a CloudEvent.
pub fn is_binary_mode(record: Parts<'_>) -> bool {
    let is_structured = |name: String| name.starts_with(cloudevents::MEDIA_TYPE);
    AttributeHeaders::of(record).is_some_and(|all| !all.media_type().is_some_and(is_structured))
}

/// Without `native`, a record has to be a CloudEvent.
pub fn read(
    record: Parts<'_>,
    native: bool,
    options: ReadOptions<'_>,
) -> Result<Option<Event>, ParseError> {
    let attributes = AttributeHeaders::of(record);
    let media_type = attributes.map_or_else(|| record.media_type(), AttributeHeaders::media_type);
    let structured = media_type.as_deref().filter(|t| t.starts_with(cloudevents::MEDIA_TYPE));
    let Some(attributes) = attributes.filter(|_| structured.is_none()) else {
        return read_value(record, native, structured, options);
    };
    // A bridge may copy the headers of an HTTP request onto a record that is an event by itself.
    if record.header("ce_specversion").is_none()
        && let Ok(Some(event)) = read_value(record, native, None, options)
    {
        return Ok(Some(event));
    }
    cloudevents::read_binary(attributes, options)
}

/// `structured` is the media type, if that declares a CloudEvent in structured mode.
fn read_value(
    record: Parts<'_>,
    native: bool,
    structured: Option<&str>,
    options: ReadOptions<'_>,
) -> Result<Option<Event>, ParseError> {
    let ReadOptions { only, limits, .. } = options;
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
        let key = naming_key(record, root, options);
        if only.is_some_and(|only| !event::is_cloudevent(root) && !is_wanted(key, root, only)) {
            return Ok(None);
        }
        if let Native::Event(event) = event::read_native(key, root, limits)? {
            if options.time.is_empty() {
                return Ok(Some(event));
            }
            let remedy = "correct the record or the source";
            let time = fields::time(&View::new(record, options.around), options.time, remedy)?;
            return Ok(Some(Event { time, ..event }));
        }
    }
    if only.is_some_and(|only| !cloudevents::is_structured_wanted(root, only)) {
        return Ok(None);
    }
    cloudevents::read_structured(record, root, options).map(Some)
}

/// The key from which a native event may take its class and type. Only beside a value that had a
/// schema is it worth asking a registry for the key's.
fn naming_key<'a>(record: Parts<'a>, root: Node<'_>, options: ReadOptions<'a>) -> Option<&'a [u8]> {
    let may_be_encoded = options.is_decoded && record.key.is_some_and(|key| as_text(key).is_none());
    if may_be_encoded && event::needs_key(root) {
        return options.around.key.open().ok()?.map(|key| key.text().as_bytes());
    }
    record.key
}

/// Whether the key or the headers of a record that is not JSON name something that is not wanted.
fn is_labelled_otherwise(record: Parts<'_>, native: bool, only: &Only) -> bool {
    match (attributes::header(record, "type"), event::split_key(record.key)) {
        (Some(kind), _) => {
            let unquoted = attributes::unquoted(kind);
            !cloudevents::is_wanted(unquoted.as_deref().or(str::from_utf8(kind).ok()), only)
        }
        (None, Some((class, kind))) => native && !only.admits(Some(class), Some(kind)),
        (None, None) => false,
    }
}

/// An event of a wanted class that lacks its type is more likely invalid than foreign.
fn is_wanted(key: Option<&[u8]>, root: Node<'_>, only: &Only) -> bool {
    let (class, kind) = event::names(key, root);
    class.is_some() && only.admits(class.as_deref(), kind.as_deref())
}
