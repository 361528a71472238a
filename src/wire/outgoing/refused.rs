//! What is sent about a record that was refused.

use schemars::JsonSchema;
use serde::Serialize;

use super::headers::Attributes;
use super::{Content, message_id};
use crate::domain::{Refusal, RefusedAmendment, Source, Timestamp, Trace};

pub const SOURCE_HEADER: &str = "eventwait-source";

/// The refused record with the reason added, in at most `limit` bytes.
pub fn dead_letter(
    mut record: Content,
    refusal: &Refusal,
    source: &Source,
    time: Option<Timestamp>,
    limit: usize,
) -> Content {
    let mut ours = Content::default();
    ours.add_header("eventwait-error", refusal.code.as_str());
    ours.add_header("eventwait-message", refusal.message.as_str());
    ours.add_header(SOURCE_HEADER, source.to_string());
    if let Some(time) = time {
        ours.add_header("eventwait-time", time.to_string());
    }
    if record.size() + ours.size() > limit {
        ours.add_header("eventwait-truncated", "true");
        let room = limit.saturating_sub(ours.size());
        let mut value = std::mem::take(&mut record.value);
        if record.size() > room {
            record.headers.clear();
        }
        if let Some(key) = &mut record.key {
            key.truncate(room);
        }
        value.truncate(room - record.size());
        record.value = value;
    }
    record.headers.append(&mut ours.headers);
    record
}

/// A `command-refused` notice.
#[derive(Serialize, JsonSchema)]
pub struct CommandRefused<'a> {
    id: String,
    #[serde(rename = "type")]
    kind: &'static str,
    activity_id: &'a str,
    /// The `id` of an amendment that could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    amendment_id: Option<&'a str>,
    error: &'static str,
    message: &'a str,
    source: super::report::RecordPosition<'a>,
}

pub fn refusal_notice(
    namespace: &str,
    trace: Option<&Trace>,
    activity_id: &str,
    refusal: &Refusal,
    source: &Source,
    time: Option<Timestamp>,
) -> Content {
    CommandRefused::new(activity_id, refusal, source, time).content(namespace, time, trace)
}

/// No dead letter goes with this notice, so it has the header by which a rebuild knows the record.
pub fn amendment_notice(
    namespace: &str,
    commands_topic: &str,
    activity_id: &str,
    RefusedAmendment { id, time, place, refusal }: &RefusedAmendment,
) -> Content {
    let (source, time) = (place.in_topic(commands_topic), Some(*time));
    let notice = CommandRefused::new(activity_id, refusal, &source, time);
    let mut content =
        CommandRefused { amendment_id: Some(id), ..notice }.content(namespace, time, None);
    content.add_header(SOURCE_HEADER, source.to_string());
    content
}

impl<'a> CommandRefused<'a> {
    fn new(
        activity_id: &'a str,
        refusal: &'a Refusal,
        source: &'a Source,
        time: Option<Timestamp>,
    ) -> Self {
        Self {
            id: message_id(&(source, time)),
            kind: "command-refused",
            activity_id,
            amendment_id: None,
            error: refusal.code.as_str(),
            message: &refusal.message,
            source: source.into(),
        }
    }

    fn content(&self, namespace: &str, time: Option<Timestamp>, trace: Option<&Trace>) -> Content {
        let &Self { ref id, kind, activity_id, .. } = self;
        let attributes = Attributes { namespace, id, kind, activity_id, time, trace };
        Content { value: super::report::to_json(self), ..attributes.content() }
    }
}
