//! Commands as parsed: definitions and relative times are not resolved yet.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Digest, EventKey, Json, LoopCursor, Millis, Text, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Register(Box<Register>),
    Cancel(Cancel),
}

impl Command {
    pub fn activity_id(&self) -> &Text {
        match self {
            Self::Register(register) => &register.activity_id,
            Self::Cancel(cancel) => &cancel.activity_id,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cancel {
    pub activity_id: Text,
    pub reason: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Register {
    pub activity_id: Text,
    pub template: Template,
    pub context: Option<Json>,
    pub since: Option<Since>,
    pub deadline: Option<DeadlineSpec>,
    pub cursor: Option<LoopCursor>,
    /// Its plain wait records.
    pub cancel_on: Vec<WaitRecord>,
    pub cancel_on_nested: Vec<MemberSpec>,
    /// Equal for commands that say the same, however they are spelled.
    pub digest: Digest,
}

/// Where a registration's wait records come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Template {
    Inline(Waits),
    /// `wdos` is a JSON object.
    Definition {
        name: Text,
        wdos: Json,
    },
}

/// What an activity waits for. Equal records may repeat here; they count as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waits {
    pub need: Need,
    /// Its plain wait records.
    pub records: Vec<WaitRecord>,
    /// Its other members.
    pub nested: Vec<MemberSpec>,
    /// Those of a definition. They apply to the registration's deadline, if it has one.
    pub reminders: Vec<Reminder>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reminder {
    pub before: Millis,
    /// Its `id` in the definition.
    pub id: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Need {
    All,
    Any,
    /// At least 1.
    Quorum(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaitRecord {
    pub key: EventKey,
    /// CEL source, which the keys of one entry share.
    pub filter: Option<Arc<str>>,
}

/// A member that is more than a plain wait record, or is a step of a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemberSpec {
    pub name: Option<Text>,
    pub form: MemberForm,
    /// Of a group's or a sequence's entry in its list, for refusals. A sequence at the top has none.
    pub place: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MemberForm {
    Record(WaitRecord, Tally),
    Group {
        need: Need,
        records: Vec<WaitRecord>,
        nested: Vec<MemberSpec>,
    },
    /// It has at least one step.
    Sequence(Vec<MemberSpec>),
    Quiet(Millis, Vec<WaitRecord>),
}

/// Which events meet a wait record. Counts are at least 1, and texts are CEL. This is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tally {
    Count { count: u32, distinct: Option<Text> },
    Latest { count: u32, distinct: Option<Text> },
    Sum { amount: Text, at_least: Text },
}

impl Tally {
    /// That of a plain wait record.
    pub const FIRST: Self = Self::Count { count: 1, distinct: None };

    pub fn count(&self) -> u32 {
        match self {
            Self::Count { count, .. } | Self::Latest { count, .. } => *count,
            Self::Sum { .. } => 1,
        }
    }

    /// `distinct` or `sum`, and then `at_least`.
    pub fn expressions(&self) -> [Option<&str>; 2] {
        match self {
            Self::Count { distinct, .. } | Self::Latest { distinct, .. } => {
                [distinct.as_deref(), None]
            }
            Self::Sum { amount, at_least } => [Some(amount), Some(at_least)],
        }
    }
}

impl From<EventKey> for WaitRecord {
    fn from(key: EventKey) -> Self {
        Self { key, filter: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Since {
    Lookback(Millis),
    Instant(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DeadlineSpec {
    pub due: Due,
    pub complete: bool,
    /// How long before the deadline each reminder is due.
    pub reminders: Vec<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Due {
    After(Millis),
    At(Timestamp),
}

/// The record in the commands topic that created an activity. It tells apart activities that
/// use the same `activity_id` one after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RegistrationId {
    pub partition: i32,
    pub offset: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_its_activity() {
        let cancel = Cancel { activity_id: "order-1".into(), reason: Some("asked".into()) };
        assert_eq!(Command::Cancel(cancel).activity_id(), "order-1");
    }
}
