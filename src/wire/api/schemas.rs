//! JSON Schemas of the Kafka messages.
//!
//! Output is described by the types that write it. Input is read field by field, to keep digits
//! and say where an error is, so these types only describe it; a test holds them to the readers.
#![expect(dead_code, reason = "the fields exist for their schemas")]

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value};

use crate::wire::outgoing::{CommandRefused, ReportBody};

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

/// Each message's name and schema.
pub const MESSAGES: [(&str, Describe); 4] = [
    ("event", SchemaGenerator::root_schema_for::<EventInput>),
    ("command", SchemaGenerator::root_schema_for::<CommandInput>),
    ("completion", SchemaGenerator::root_schema_for::<ReportBody>),
    ("notice", SchemaGenerator::root_schema_for::<Notice>),
];

/// Compared as exact text. An integer stands for its digits.
#[derive(JsonSchema)]
#[serde(untagged)]
enum Identifier {
    Text(#[schemars(length(min = 1))] String),
    Integer(i128),
}

/// A business event. Field names may also be in kebab-case or camelCase.
#[derive(JsonSchema)]
pub struct EventInput {
    /// Needed unless the record's key is `Class/Type`.
    event_class: Option<Identifier>,
    /// Needed unless the record's key is `Class/Type`.
    event_type: Option<Identifier>,
    match_key: Identifier,
    /// Makes resending safe.
    id: Option<Identifier>,
    raised_by: Option<Identifier>,
    data: Option<Value>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum EventsInput {
    One(EventInput),
    Several(Vec<EventInput>),
}

/// Field names may also be in kebab-case or camelCase.
#[derive(JsonSchema)]
#[serde(tag = "command", rename_all = "lowercase")]
enum CommandInput {
    Register {
        activity_id: Identifier,
        #[serde(flatten)]
        registration: Box<Registration>,
    },
    Amend {
        activity_id: Identifier,
        #[serde(flatten)]
        amendment: Box<Amendment>,
    },
    /// Has either `activity_id` or `labels`.
    Cancel {
        activity_id: Option<Identifier>,
        labels: Option<BTreeMap<String, LabelValue>>,
        reason: Option<String>,
    },
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum LabelValue {
    Text(#[schemars(length(min = 1))] String),
    Number(f64),
    Boolean(bool),
}

/// Has at least one of `add`, `remove`, `waive`, `deadline` and `seal`.
#[derive(JsonSchema)]
pub struct Amendment {
    /// Needed on Kafka. The same one again does nothing.
    id: Option<Identifier>,
    by: Option<Identifier>,
    reason: Option<String>,
    add: Option<Vec<MemberInput>>,
    /// The name of the group that `add` joins; the top by default.
    into: Option<Identifier>,
    /// A duration: events this much older than the amendment count for `add` too.
    lookback: Option<String>,
    /// Members that no longer count.
    remove: Option<Vec<TargetInput>>,
    /// Members that count as met.
    waive: Option<Vec<TargetInput>>,
    deadline: Option<DeadlineChange>,
    /// Ends `open`.
    seal: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum TargetInput {
    Record(Box<WaitEntry>),
    Named { name: Identifier },
}

/// Replaces the deadline and its reminders. False removes them.
#[derive(JsonSchema)]
#[serde(untagged)]
enum DeadlineChange {
    Set(DeadlineInput),
    Remove(#[schemars(extend("const" = false))] bool),
}

/// Has either `events`, or `definition` with `wdos`.
#[derive(JsonSchema)]
pub struct Registration {
    events: Option<Vec<MemberInput>>,
    /// With `events`; `all` by default.
    need: Option<NeedInput>,
    definition: Option<String>,
    wdos: Option<Map<String, Value>>,
    cancel_on: Option<Vec<MemberInput>>,
    /// A duration, such as `30s`: events this much older than the registration count too.
    lookback: Option<String>,
    /// An RFC 3339 instant from which events count.
    since: Option<String>,
    /// The `next_cursor` of the round before, in place of `since`.
    cursor: Option<String>,
    deadline: Option<DeadlineInput>,
    /// Comes back in every message about the activity.
    context: Option<Value>,
    /// Up to 8, by which it can be found and cancelled.
    labels: Option<BTreeMap<String, Option<LabelValue>>>,
    /// It cannot be satisfied until an amendment seals it.
    open: Option<bool>,
    /// Its end waits one tolerance, so that every record which keeps to that counts in its place.
    exact: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Need")]
enum NeedInput {
    Named(#[schemars(extend("enum" = ["all", "any", "sequence"]))] String),
    Quorum(std::num::NonZeroU32),
}

/// A member of a condition: a wait record, a group or a sequence, or a quiet period.
#[derive(JsonSchema)]
#[serde(untagged)]
enum MemberInput {
    Record(Box<WaitEntry>),
    Group(GroupEntry),
    Quiet(QuietEntry),
}

/// Has either `match_key` or `match_keys`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitEntry {
    event_class: Identifier,
    event_type: Identifier,
    match_key: Option<Identifier>,
    match_keys: Option<Vec<Identifier>>,
    /// A CEL expression over `event` and `context`.
    r#where: Option<String>,
    /// Listed in the completion's `met`.
    name: Option<Identifier>,
    /// How many events it needs.
    #[schemars(range(min = 1, max = 1000))]
    count: Option<u32>,
    /// A CEL expression. Events with the same value count once.
    distinct: Option<String>,
    /// A CEL expression that gives an event's amount.
    sum: Option<String>,
    /// The total that `sum` must reach: a CEL expression, or a number.
    at_least: Option<Threshold>,
    /// It is met only while its newest event passes `where`.
    latest: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum Threshold {
    Expression(String),
    Number(f64),
}

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct GroupEntry {
    name: Option<Identifier>,
    /// `all` by default.
    need: Option<NeedInput>,
    events: Vec<MemberInput>,
}

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct QuietEntry {
    name: Option<Identifier>,
    /// A duration that must pass without any of `events`.
    quiet: String,
    /// Plain wait records.
    events: Option<Vec<WaitEntry>>,
}

/// Has either `after` or `at`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeadlineInput {
    /// A duration from the command's time.
    after: Option<String>,
    /// An RFC 3339 instant.
    at: Option<String>,
    /// False sends a notice instead, and waits on.
    complete: Option<bool>,
    /// Durations before the deadline.
    reminders: Option<Vec<String>>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum Notice<'a> {
    Timed(Box<ReportBody<'a>>),
    Refused(CommandRefused<'a>),
}
