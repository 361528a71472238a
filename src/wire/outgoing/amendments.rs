//! What a message says of an activity's amendments and labels, and reading that back.

use std::collections::BTreeMap;
use std::ops::Not;

use schemars::JsonSchema;
use serde::Serialize;

use super::Shown;
use crate::base::Timestamp;
use crate::rules::{Activity, AmendmentRecord, ChangedMember, Labels, Report};

pub type LabelsView = BTreeMap<String, String>;

pub fn labels_view(labels: &Labels) -> LabelsView {
    labels.all().iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// A wait record, or a member with a name.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum MemberReference<'a> {
    Record {
        event_class: &'a str,
        event_type: &'a str,
        match_key: &'a str,
        #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
        filter: Option<&'a str>,
    },
    Named {
        name: &'a str,
    },
}

fn references<'a>(
    activity: &'a Activity,
    members: &'a [ChangedMember],
) -> Vec<MemberReference<'a>> {
    let refer = |member: &'a ChangedMember| match member {
        ChangedMember::Named(name) => Some(MemberReference::Named { name }),
        ChangedMember::Slot(number) => activity.slot(*number).map(|slot| MemberReference::Record {
            event_class: &slot.key.event_class,
            event_type: &slot.key.event_type,
            match_key: &slot.key.match_key,
            filter: activity.filter(slot),
        }),
    };
    members.iter().filter_map(refer).collect()
}

/// Who made a change, why and when.
#[derive(Serialize, JsonSchema)]
struct Attribution<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    time: Shown<Timestamp>,
}

impl<'a> From<&'a AmendmentRecord> for Attribution<'a> {
    fn from(record: &'a AmendmentRecord) -> Self {
        Self {
            by: record.by.as_deref(),
            reason: record.reason.as_deref(),
            time: Shown(record.time),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Waiver<'a> {
    #[serde(flatten)]
    member: MemberReference<'a>,
    #[serde(flatten)]
    attribution: Attribution<'a>,
}

impl<'a> Waiver<'a> {
    pub fn all(report: &Report<'a>) -> Vec<Self> {
        let mut all = Vec::new();
        for &(record, changes) in &report.amendments {
            let members = references(report.activity, &changes.waived).into_iter();
            all.extend(members.map(|member| Self { member, attribution: record.into() }));
        }
        all
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum NewDeadline {
    At(Shown<Timestamp>),
    /// Always false.
    Removed(bool),
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AppliedAmendment")]
pub struct ReportedAmendment<'a> {
    id: &'a str,
    #[serde(flatten)]
    attribution: Attribution<'a>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    added: Vec<MemberReference<'a>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    removed: Vec<MemberReference<'a>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waived: Vec<MemberReference<'a>>,
    /// The deadline that it set, or false if it removed that.
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<NewDeadline>,
    #[serde(default, skip_serializing_if = "Not::not")]
    sealed: bool,
}

impl<'a> ReportedAmendment<'a> {
    pub fn all(report: &Report<'a>) -> Vec<Self> {
        let deadline =
            |at: Option<_>| at.map(Shown).map_or(NewDeadline::Removed(false), NewDeadline::At);
        let each = report.amendments.iter().map(|&(record, changes)| Self {
            id: &record.id,
            attribution: record.into(),
            added: references(report.activity, &changes.added),
            removed: references(report.activity, &changes.removed),
            waived: references(report.activity, &changes.waived),
            deadline: changes.deadline.map(deadline),
            sealed: changes.sealed,
        });
        each.collect()
    }

    /// Returns whether it named any.
    pub fn drop_members(&mut self) -> bool {
        let lists = [&mut self.added, &mut self.removed, &mut self.waived].map(std::mem::take);
        lists.iter().any(|list| !list.is_empty())
    }
}
