//! What is sent about a record that was refused.

use schemars::JsonSchema;
use serde::Serialize;

use super::headers::Attributes;
use super::{Content, message_id};
use crate::base::{Refusal, Source, Timestamp};
use crate::rules::{Firings, RefusedCommand, Trace};

/// Begins the name of each header that the service adds to a refused record.
pub const OWN_HEADERS: &str = "eventwait-";
pub const SOURCE_HEADER: &str = "eventwait-source";
/// On a replayed record, and so on its next dead letter: the id of the last one.
pub const REPLAY_HEADER: &str = "eventwait-replay-of";
/// Has the [`Firings`], if only a trigger's commands were refused and not the record.
pub const TRIGGER_HEADER: &str = "eventwait-trigger";

/// The refused record with the reason added, in at most `limit` bytes.
pub fn dead_letter(
    mut record: Content,
    (refusal, firings): (&Refusal, Option<&Firings>),
    source: &Source,
    time: Option<Timestamp>,
    limit: usize,
) -> Content {
    let mut ours = Content::default();
    ours.add_header("eventwait-error", refusal.code.as_str());
    ours.add_header("eventwait-message", refusal.message.as_str());
    ours.add_header(SOURCE_HEADER, source.to_string());
    if let Some(firings) = firings {
        ours.add_header(TRIGGER_HEADER, firings.to_string());
    }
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
    /// The name of the trigger that gave the command. `source` is then the event's.
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<&'a str>,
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

/// No dead letter goes with this notice, so it has the headers that name the record.
pub fn later_refusal_notice(
    namespace: &str,
    commands_topic: &str,
    activity_id: &str,
    RefusedCommand { amendment_id, time, place, firing, refusal }: &RefusedCommand,
) -> Content {
    let (source, time) = (place.source(firing.as_ref(), commands_topic), Some(*time));
    let mut notice = CommandRefused::new(activity_id, refusal, &source, time);
    notice.amendment_id = amendment_id.as_deref();
    if let Some(firing) = firing {
        (notice.id, notice.trigger) = (message_id(&(firing, time)), Some(firing.trigger.as_str()));
    }
    let mut content = notice.content(namespace, time, None);
    content.add_header(SOURCE_HEADER, source.to_string());
    firing.iter().for_each(|firing| content.add_header(TRIGGER_HEADER, firing.to_string()));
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
            trigger: None,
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
