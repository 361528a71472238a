//! The JSON of a completion, a reminder or a `deadline-passed` notice.

use std::ops::Not;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::amendments::{LabelsView, ReportedAmendment, Waiver, labels_view};
use super::headers::Attributes;
use super::{Content, Shown, message_id};
use crate::base::{Data, EventKey, Millis, Occurrence, Source, Timestamp};
use crate::rules::{MessageKind, Report, Unsatisfied};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Place")]
pub struct RecordPosition<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
}

impl<'a> From<&'a Source> for RecordPosition<'a> {
    fn from(source: &'a Source) -> Self {
        Self {
            topic: &source.partition.topic,
            partition: source.partition.number,
            offset: source.offset,
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Event")]
pub struct ReportedEvent<'a> {
    event_class: &'a str,
    event_type: &'a str,
    match_key: &'a str,
    time: Shown<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    raised_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a RawValue>,
    #[serde(default, skip_serializing_if = "Not::not")]
    data_omitted: bool,
    source: RecordPosition<'a>,
}

#[derive(Serialize, JsonSchema)]
pub struct Missing<'a> {
    event_class: &'a str,
    event_type: &'a str,
    match_key: &'a str,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    filter: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter_error: Option<ReportedFilterError<'a>>,
    /// How many events count towards a record that may need several.
    #[serde(skip_serializing_if = "Option::is_none")]
    seen: Option<u64>,
    /// The total so far, as a decimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<String>,
}

/// The first event that did not count because `where` could not be evaluated for it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FilterError")]
struct ReportedFilterError<'a> {
    message: &'a str,
    time: Shown<Timestamp>,
    source: RecordPosition<'a>,
}

impl<'a> From<Unsatisfied<'a>> for Missing<'a> {
    fn from(Unsatisfied { key, filter, error, seen, sum, .. }: Unsatisfied<'a>) -> Self {
        Self {
            event_class: &key.event_class,
            event_type: &key.event_type,
            match_key: &key.match_key,
            filter,
            seen,
            sum,
            filter_error: error.map(|error| ReportedFilterError {
                message: &error.message,
                time: Shown(error.time),
                source: (&error.source).into(),
            }),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Reminder")]
struct ReportedReminder<'a> {
    before: Shown<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
}

/// A completion, a reminder or a `deadline-passed` notice.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Report")]
pub struct ReportBody<'a> {
    id: String,
    #[serde(rename = "type")]
    kind: &'static str,
    activity_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<&'a str>,
    /// The `version` that the definition had at the registration.
    #[serde(skip_serializing_if = "Option::is_none")]
    definition_version: Option<String>,
    /// The name of the trigger that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<&'a str>,
    #[serde(default, skip_serializing_if = "LabelsView::is_empty")]
    labels: LabelsView,
    registered_at: Shown<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Shown<Timestamp>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Shown<Timestamp>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<Shown<Timestamp>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reminder: Option<ReportedReminder<'a>>,
    next_since: Shown<Timestamp>,
    /// Give it as `cursor` to the next round of a loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    satisfied: usize,
    total: u32,
    events: Vec<ReportedEvent<'a>>,
    missing: Vec<Missing<'a>>,
    /// The names of the members that were met, in order of time. Absent if it is a flat activity.
    #[serde(skip_serializing_if = "Option::is_none")]
    met: Option<Vec<String>>,
    /// The members that an amendment excused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waived: Vec<Waiver<'a>>,
    /// Those that were applied, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    amendments: Vec<ReportedAmendment<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cancelled_by: Option<ReportedEvent<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a RawValue>,
    #[serde(default, skip_serializing_if = "Not::not")]
    truncated: bool,
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1280);
    serde_json::to_writer(&mut bytes, value).expect("plain values can be encoded");
    bytes
}

fn raw(json: &str) -> Option<&RawValue> {
    serde_json::from_str(json).ok()
}

pub fn event<'a>((key, event): (&'a EventKey, &'a Occurrence)) -> ReportedEvent<'a> {
    ReportedEvent {
        event_class: &key.event_class,
        event_type: &key.event_type,
        match_key: &key.match_key,
        time: Shown(event.time),
        id: event.id.as_deref(),
        raised_by: event.raised_by.as_deref(),
        data: event.data.json().and_then(raw),
        data_omitted: event.data == Data::Omitted,
        source: (&event.source).into(),
    }
}

/// The `type` of each completion and notice.
pub const MESSAGE_TYPES: [&str; 4] =
    ["activity-completed", "reminder", "deadline-passed", "command-refused"];

pub fn message_type(kind: &MessageKind) -> &'static str {
    let [completion, reminder, deadline_passed, _] = MESSAGE_TYPES;
    match kind {
        MessageKind::Completion => completion,
        MessageKind::Reminder(_) => reminder,
        MessageKind::DeadlinePassed => deadline_passed,
    }
}

pub fn body<'a>(report: &Report<'a>, namespace: &str) -> ReportBody<'a> {
    let head = report.head;
    let is_notice = *report.kind != MessageKind::Completion;
    let identity =
        (namespace, report.activity_id, head.registration, head.registered_at, report.kind);
    ReportBody {
        // Each deadline has notices of its own.
        id: match head.deadline_set_at().filter(|_| is_notice) {
            Some(set_at) => message_id(&(identity, set_at)),
            None => message_id(&identity),
        },
        labels: labels_view(&head.labels),
        waived: Waiver::all(report),
        amendments: ReportedAmendment::all(report),
        kind: if is_notice || report.outcome.is_some() {
            message_type(report.kind)
        } else {
            "activity-waiting"
        },
        activity_id: report.activity_id,
        outcome: report.outcome.map(|outcome| outcome.as_str()),
        definition: head.definition.as_deref(),
        definition_version: head.definition_version.map(hex::encode),
        trigger: head.triggered.as_ref().map(|triggered| triggered.firing.trigger.as_str()),
        registered_at: Shown(head.registered_at),
        completed_at: report.outcome.map(|_| Shown(report.time)),
        due_at: is_notice.then_some(Shown(report.time)),
        deadline: head.deadline.as_ref().map(|deadline| Shown(deadline.at)),
        reminder: match report.kind {
            MessageKind::Reminder(r) => {
                Some(ReportedReminder { before: Shown(r.before), id: r.id.as_deref() })
            }
            MessageKind::Completion | MessageKind::DeadlinePassed => None,
        },
        next_since: Shown(report.next_since()),
        next_cursor: report.next_cursor.as_ref().map(ToString::to_string),
        satisfied: report.satisfied(),
        met: report.met.as_ref().map(|names| names.iter().map(ToString::to_string).collect()),
        total: report.total,
        events: report.events.iter().copied().map(event).collect(),
        missing: report.missing.iter().cloned().map(Missing::from).collect(),
        reason: report.reason.map(|reason| reason.as_str()),
        cancelled_by: report.cancelled_by.map(event),
        context: report.context.and_then(|json| raw(json)),
        truncated: false,
    }
}

impl ReportBody<'_> {
    /// Leaves out the least useful thing that is left, given that `size` bytes must become `room`.
    /// False if nothing more can go.
    fn shrink(&mut self, size: usize, room: usize) -> bool {
        let mut had_data = false;
        for event in self.events.iter_mut().chain(&mut self.cancelled_by) {
            if event.data.take().is_some() {
                (event.data_omitted, had_data) = (true, true);
            }
        }
        if had_data {
            return true;
        }
        self.truncated = true;
        if self.amendments.iter_mut().fold(false, |any, one| one.drop_members() | any) {
            return true;
        }
        let lists = [self.events.len(), self.missing.len(), self.amendments.len()];
        let keep = |length: usize| length * room / size * 63 / 64;
        if lists == [0; 3] && !self.waived.is_empty() {
            self.waived.truncate(keep(self.waived.len()));
            return true;
        } else if lists == [0; 3] {
            return self.next_cursor.take().is_some()
                || self.met.take().is_some()
                || self.context.take().is_some()
                || self.reason.take().is_some()
                || self.cancelled_by.take().is_some();
        }
        self.amendments.truncate(keep(self.amendments.len()));
        self.events.truncate(keep(self.events.len()));
        self.missing.truncate(keep(self.missing.len()));
        true
    }
}

/// The message for `report`, in at most `limit` bytes, and whether it fits with nothing left out.
pub fn render(report: &Report, namespace: &str, limit: usize) -> (Content, bool) {
    let mut body = body(report, namespace);
    let (time, trace) = (Some(report.time), report.head.trace.as_ref());
    let mut content = Attributes {
        namespace,
        id: &body.id,
        kind: body.kind,
        activity_id: body.activity_id,
        time,
        trace,
    }
    .content();
    if let Some(outcome) = report.outcome {
        content.add_header("outcome", outcome.as_str());
    }
    let room = limit.saturating_sub(content.size());
    content.value = to_json(&body);
    let is_whole = content.value.len() <= room;
    while content.value.len() > room && body.shrink(content.value.len(), room) {
        content.value = to_json(&body);
    }
    (content, is_whole)
}
