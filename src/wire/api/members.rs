//! A condition as a tree, with how each member stands.

use std::ops::Not;

use schemars::JsonSchema;
use serde::Serialize;

use crate::base::{Millis, Timestamp};
use crate::rules::{Activity, MemberState, MemberStatus, Slot, Tally};
use crate::wire::outgoing::{ReportedEvent, Shown, event};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemberStage {
    Met,
    /// Its events count now.
    Waiting,
    /// An earlier step of its sequence is not met yet.
    Later,
    /// An amendment has excused it.
    Waived,
}

/// A member, in the fields of a registration, and how it stands.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Member")]
pub struct MemberView<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    state: MemberStage,
    #[serde(skip_serializing_if = "Option::is_none")]
    met_at: Option<Shown<Timestamp>>,
    #[serde(flatten)]
    form: FormView<'a>,
    /// The events that count towards it. For a quiet period, that is the last one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    by: Vec<ReportedEvent<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "form", rename_all = "lowercase")]
enum FormView<'a> {
    Record {
        #[serde(flatten)]
        record: RecordView<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        count: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        distinct: Option<String>,
        #[serde(default, skip_serializing_if = "Not::not")]
        latest: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        sum: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        at_least: Option<String>,
        seen: u64,
        /// Of `sum`, so far.
        #[serde(skip_serializing_if = "Option::is_none")]
        total: Option<String>,
    },
    Group {
        need: u32,
        members: Vec<MemberView<'a>>,
    },
    Sequence {
        members: Vec<MemberView<'a>>,
    },
    Quiet {
        quiet: Shown<Millis>,
        events: Vec<RecordView<'a>>,
        /// When it ends, unless one of `events` comes first.
        #[serde(skip_serializing_if = "Option::is_none")]
        ends_at: Option<Shown<Timestamp>>,
    },
}

#[derive(Serialize, JsonSchema)]
struct RecordView<'a> {
    event_class: &'a str,
    event_type: &'a str,
    match_key: &'a str,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    filter: Option<&'a str>,
    /// Why an expression failed, on the first event that it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl<'a> MemberView<'a> {
    /// `activity` is whole, and `status` is that of its top or of its `cancel_on`.
    pub fn root(activity: &'a Activity, status: &MemberStatus<'a>) -> Self {
        match &status.members[..] {
            [only] if !matches!(only.state, MemberState::Record { .. }) => {
                Self::new(activity, only)
            }
            _ => Self::new(activity, status),
        }
    }

    fn new(activity: &'a Activity, status: &MemberStatus<'a>) -> Self {
        let slot = |number| activity.slot(number).expect("the activity is whole");
        let record = |slot @ Slot { key, error, .. }: &'a Slot| RecordView {
            event_class: &key.event_class,
            event_type: &key.event_type,
            match_key: &key.match_key,
            filter: activity.filter(slot),
            error: error.as_ref().map(|error| error.message.as_str()),
        };
        let members = status.members.iter().map(|member| Self::new(activity, member)).collect();
        let form = match &status.state {
            MemberState::Record { slot: number, tally, seen, sum: total } => {
                let [value, at_least] = tally.expressions().map(|text| text.map(str::to_owned));
                let (sum, distinct) =
                    if at_least.is_some() { (value, None) } else { (None, value) };
                FormView::Record {
                    record: record(slot(*number)),
                    count: Some(tally.count()).filter(|&count| count > 1),
                    distinct,
                    latest: matches!(tally, Tally::Latest { .. }),
                    sum,
                    at_least,
                    seen: *seen,
                    total: total.clone(),
                }
            }
            MemberState::Group { need } => FormView::Group { need: *need, members },
            MemberState::Sequence => FormView::Sequence { members },
            MemberState::Quiet { length, slots, ends_at } => FormView::Quiet {
                quiet: Shown(*length),
                events: slots
                    .clone()
                    .filter_map(|number| activity.slot(number))
                    .map(record)
                    .collect(),
                ends_at: ends_at.map(Shown),
            },
        };
        Self {
            name: status.name.as_ref().map(ToString::to_string),
            state: match (status.met, status.start) {
                _ if status.is_waived => MemberStage::Waived,
                (Some(_), _) => MemberStage::Met,
                (None, Some(_)) => MemberStage::Waiting,
                (None, None) => MemberStage::Later,
            },
            met_at: status.met.map(|met| Shown(met.time)),
            form,
            by: status
                .marks
                .iter()
                .map(|&(number, mark)| event((&slot(number).key, &mark.event)))
                .collect(),
        }
    }
}
