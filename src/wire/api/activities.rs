//! Finding activities, and explaining them.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::members::MemberView;
use crate::base::Timestamp;
use crate::rules::{Activity, Outcome, RegistrationWarnings, Report};
use crate::wire::outgoing::{
    LabelsView, Missing, RecordPosition, ReportBody, ReportedEvent, Shown, body,
};

/// The completion's shape: as it was sent, or as it would be now.
#[derive(Serialize, JsonSchema)]
pub struct ActivityView<'a> {
    pub state: PublicState,
    /// From when events count.
    pub since: Shown<Timestamp>,
    /// How many members must be met.
    pub need: u32,
    /// It cannot be satisfied until an amendment seals it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub open: bool,
    /// The records that would cancel it. They are left out once it is satisfied or cancelled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cancel_on: Vec<Missing<'a>>,
    /// The whole condition, unless the activity is flat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<MemberView<'a>>,
    /// The same for `cancel_on`, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancel_condition: Option<MemberView<'a>>,
    /// Signs that the registration does not mean what it says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<WarningView>,
    #[serde(flatten)]
    pub body: ReportBody<'a>,
}

impl<'a> ActivityView<'a> {
    /// `report` is that of the completion of `activity`.
    pub fn new(activity: &'a Activity, report: &Report<'a>, namespace: &str) -> Self {
        let head = &activity.head;
        let cancel_on = match report.outcome {
            None | Some(Outcome::Deadline) => {
                activity.unsatisfied(&report.cancel_on, Timestamp::MAX)
            }
            Some(Outcome::Satisfied | Outcome::Cancelled) => Vec::new(),
        };
        let tree = |status| head.is_tree.then(|| MemberView::root(activity, status));
        Self {
            state: if head.is_closed() { PublicState::Completed } else { PublicState::Waiting },
            since: Shown(head.since()),
            need: head.need,
            open: head.is_open(),
            cancel_on: cancel_on.into_iter().map(Missing::from).collect(),
            condition: tree(&report.top),
            cancel_condition: tree(&report.cancel_on)
                .filter(|_| !report.cancel_on.members.is_empty()),
            warnings: WarningView::all(head.warnings),
            body: body(report, namespace),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Warning")]
pub struct WarningView {
    pub code: &'static str,
    pub message: &'static str,
}

impl WarningView {
    pub fn all(warnings: RegistrationWarnings) -> Vec<Self> {
        warnings.iter().map(|one| Self { code: one.code(), message: one.message() }).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "State")]
pub enum PublicState {
    Waiting,
    Completed,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitQuery {
    /// Holds the answer until the activity completes, for at most this long: up to `60s`.
    pub wait: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelQuery {
    /// Comes back in the completion.
    pub reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelCancelQuery {
    /// As `name=value`, at least once. An activity must have all that are given.
    #[serde(default)]
    pub label: Vec<String>,
    /// Comes back in each completion.
    pub reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    pub state: Option<PublicState>,
    /// What the `activity_id` begins with.
    pub prefix: Option<String>,
    pub definition: Option<String>,
    /// As `name=value`. Repeat it for activities that have several.
    #[serde(default)]
    pub label: Vec<String>,
    /// Gives only how many there are in the page, which is then longer.
    pub count: Option<bool>,
    /// Registered at least this long ago, such as `2h`.
    pub older_than: Option<String>,
    /// Registered at most this long ago.
    pub newer_than: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// From 1 to 1000; 50 by default.
    pub limit: Option<usize>,
}

/// Activities in order of id.
#[derive(Serialize, JsonSchema)]
pub struct ActivityPage {
    pub activities: Vec<ActivitySummary>,
    /// In place of those, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    /// Null at the end. A page does bounded work, so one before the end may be short or empty.
    pub next: Option<String>,
}

/// Of an activity that completed before a rebuild, only the id, state and labels are known here.
#[derive(Serialize, JsonSchema)]
pub struct ActivitySummary {
    pub activity_id: String,
    pub state: PublicState,
    pub outcome: Option<&'static str>,
    pub definition: Option<String>,
    #[serde(default, skip_serializing_if = "LabelsView::is_empty")]
    pub labels: LabelsView,
    pub registered_at: Option<Shown<Timestamp>>,
    pub deadline: Option<Shown<Timestamp>>,
    /// Members that are met.
    pub satisfied: Option<u32>,
    pub need: Option<u32>,
}

/// Which wait records to look for near misses of. By default, the first 20.
#[derive(Default, Deserialize, JsonSchema)]
pub struct ExplainQuery {
    /// Only those with this class.
    pub event_class: Option<String>,
    /// Only those with this type.
    pub event_type: Option<String>,
    /// Only those with this match key.
    pub match_key: Option<String>,
    /// Passes over this many.
    pub skip: Option<usize>,
    /// The `previous` of an earlier answer, to look among older completions.
    pub before: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Explanation<'a> {
    /// The answer in a sentence or two.
    pub summary: String,
    /// False if the id has no activity, no completion that was found, no command that is kept for one, and no refusal.
    pub known: bool,
    /// Null if no activity has the id.
    #[schemars(with = "Option<ActivityView<'a>>")]
    pub activity: Option<&'a RawValue>,
    /// Held events that came close, for up to 20 missing wait records. The likeliest cause for each
    /// record comes first.
    pub near_misses: Vec<NearMiss<'a>>,
    /// The same for the records of `cancel_on`.
    pub cancel_on_near_misses: Vec<NearMiss<'a>>,
    /// How many records of `missing` and `cancel_on` were not looked into.
    pub unchecked: usize,
    /// Commands with this id that were refused within the event window, and its refused amendments.
    pub refusals: Vec<RecentRefusal<'a>>,
    pub frontier: super::FrontierStatus,
    /// Present if the id was not found, and Kafka has older completions than were looked at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct NearMiss<'a> {
    /// The wait record's place in `missing`, or in `cancel_on`, from 0.
    pub missing: usize,
    pub reason: Reason,
    pub message: String,
    pub event: ReportedEvent<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    BeforeSince,
    AfterDeadline,
    /// It came before the record's step of a sequence had begun.
    OutOfTurn,
    FilterFalse,
    FilterError,
    /// The match key differs only by case, spaces or leading zeros.
    SimilarKey,
    /// The same match key under another class or type.
    OtherType,
}

#[derive(Serialize, JsonSchema)]
pub struct RecentRefusal<'a> {
    pub refused_at: Shown<Timestamp>,
    pub error: &'a str,
    pub message: &'a str,
    pub source: RecordPosition<'a>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyQuery {
    pub event_class: String,
    pub event_type: String,
    pub match_key: String,
}

/// Who waits on an event key.
#[derive(Serialize, JsonSchema)]
pub struct KeyView<'a> {
    pub waiting: Vec<ActivitySummary>,
    /// There are more than these.
    pub more: bool,
    /// Some of the events held for it.
    pub held: Vec<ReportedEvent<'a>>,
}

/// Kafka has the records.
#[derive(Serialize, JsonSchema)]
pub struct Accepted {
    pub accepted: usize,
}

/// Kafka has the cancel.
#[derive(Serialize, JsonSchema)]
pub struct CancelAccepted {
    pub accepted: usize,
    /// What the id stood for just before. Null if Redis could not be asked.
    pub found: Option<ActivityStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActivityStatus {
    Unknown,
    Waiting,
    Completed,
}
