//! Reads the wait records of `events` and `cancel_on`.

use std::sync::Arc;

use super::ParseError;
use super::fields::{Shape, either};
use super::json::Node;
use super::values::{array, expected, identifier};
use crate::domain::wording::sentence;
use crate::domain::{Code, EventKey, Limits, MAX_FILTER_SIZE, Refusal, WaitRecord, check_filter};

const ENTRY: Shape<5> = Shape {
    what: "an entry of events or cancel_on",
    names: ["event_class", "event_type", "match_key", "match_keys", "where"],
};

/// Equal records count as one against `max_wait_records`, so a list may be longer than that
/// limit. This many times longer, it is refused unread.
const LISTED_PER_ALLOWED: usize = 4;

/// Bounds the work of listing wait records, before the distinct ones are counted.
pub fn check_listed(listed: usize, limits: &Limits) -> Result<(), Refusal> {
    let most = limits.wait_records.saturating_mul(LISTED_PER_ALLOWED);
    if listed <= most {
        return Ok(());
    }
    let message = format!(
        "the activity lists more than {most} wait records, and max_wait_records is {}; split it, \
         or raise the setting",
        limits.wait_records
    );
    Err(Refusal::new(Code::LimitExceeded, message))
}

pub fn read(list: Node<'_>, what: &str, limits: &Limits) -> Result<Vec<WaitRecord>, ParseError> {
    let mut records = Vec::new();
    for entry in array(list, what)? {
        let [class, kind, key, keys, filter] = ENTRY.read(entry)?;
        let filter = filter.map(read_filter).transpose()?;
        let named = |field, node: Option<Node<'_>>| {
            identifier(node.ok_or_else(|| ENTRY.absent(entry, field, "add it"))?, field, limits)
        };
        let (class, kind) = (named("event_class", class)?, named("event_type", kind)?);
        let mut add = |key: Node<'_>, what| {
            check_listed(records.len() + 1, limits)
                .map_err(|refusal| ParseError::past_limit(list, refusal.message))?;
            let key = identifier(key, what, limits)?;
            let key = EventKey::new(class.clone(), kind.clone(), key);
            records.push(WaitRecord { key, filter: filter.clone() });
            Ok::<_, ParseError>(())
        };
        match either(("match_key", key), ("match_keys", keys))? {
            Some(keys) if key.is_none() => {
                array(keys, "match_keys")?.try_for_each(|key| add(key, "an item of match_keys"))?;
            }
            Some(key) => add(key, "match_key")?,
            None => {
                return Err(ENTRY.absent(entry, "match_key", "add it, or a list as match_keys"));
            }
        }
    }
    Ok(records)
}

fn read_filter(node: Node<'_>) -> Result<Arc<str>, ParseError> {
    let source = node.string().ok_or_else(|| expected(node, "where", "a string of CEL"))?;
    let source = source.trim();
    if source.len() > MAX_FILTER_SIZE {
        let message = format!(
            "where is longer than {MAX_FILTER_SIZE} bytes; move long lists into the context"
        );
        return Err(ParseError::past_limit(node, message));
    }
    check_filter(source).map_err(|cause| {
        ParseError::invalid(node, format!("where is not usable CEL: {}", sentence(&cause)))
    })?;
    Ok(source.into())
}
