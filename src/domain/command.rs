//! Commands as parsed: definitions and relative times are not resolved yet.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Digest, EventKey, Json, Millis, Text, Timestamp};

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
    pub cancel_on: Vec<WaitRecord>,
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
    pub records: Vec<WaitRecord>,
    /// Those of a definition. They apply to the registration's deadline, if it has one.
    pub reminders: Vec<Reminder>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reminder {
    pub before: Millis,
    /// Its `id` in the definition.
    pub id: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
