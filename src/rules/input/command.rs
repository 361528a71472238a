//! Commands as parsed: definitions and relative times are not resolved yet.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::wording::quote;
use crate::base::{Digest, EventKey, Json, Millis, Partition, Source, Text, Timestamp};
use crate::rules::{Firing, Labels, LoopCursor};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Register(Box<Register>),
    Amend(Box<Amend>),
    Cancel(Cancel),
    CancelLabelled(CancelLabelled),
}

impl Command {
    /// The name of a registration's definition, if it has one.
    pub fn definition(&self) -> Option<&Text> {
        if let Self::Register(register) = self { register.definition() } else { None }
    }

    pub fn activity_id(&self) -> Option<&Text> {
        match self {
            Self::Register(register) => Some(&register.activity_id),
            Self::Amend(amend) => Some(&amend.activity_id),
            Self::Cancel(cancel) => Some(&cancel.activity_id),
            Self::CancelLabelled(_) => None,
        }
    }
}

/// It has at least one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CancelLabelled {
    pub labels: Labels,
    pub reason: Option<Text>,
}

/// This is stored, with all that is in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amend {
    pub activity_id: Text,
    pub id: Text,
    pub by: Option<Text>,
    pub reason: Option<Text>,
    /// The plain wait records that it adds, and the other members.
    pub add: Vec<WaitRecord>,
    pub add_nested: Vec<MemberSpec>,
    pub into: Option<Text>,
    pub lookback: Millis,
    pub remove: Vec<Target>,
    pub waive: Vec<Target>,
    /// The new deadline, or none, if it is to be replaced.
    pub deadline: Option<Option<DeadlineSpec>>,
    pub seal: bool,
    /// Present if a trigger gave it.
    pub firing: Option<Firing>,
}

impl Amend {
    pub fn adds(&self) -> bool {
        !self.add.is_empty() || !self.add_nested.is_empty()
    }

    /// The distinct keys of all that it adds.
    pub fn added_keys(&self) -> Vec<&EventKey> {
        let mut keys = Vec::from_iter(self.add.iter().map(|record| &record.key));
        self.add_nested.iter().for_each(|member| member.add_keys(&mut keys));
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    pub fn adds_key(&self, key: &EventKey) -> bool {
        let mut nested = Vec::new();
        self.add_nested.iter().for_each(|member| member.add_keys(&mut nested));
        nested.contains(&key) || self.add.iter().any(|record| record.key == *key)
    }

    /// Those of the wait records that it removes or waives.
    pub fn named_keys(&self) -> impl Iterator<Item = &EventKey> {
        self.remove.iter().chain(&self.waive).filter_map(|one| match one {
            Target::Record(record) => Some(&record.key),
            Target::Named(_) => None,
        })
    }

    /// Whether a flat activity cannot stay so.
    pub fn needs_tree(&self) -> bool {
        self.adds() && (self.into.is_some() || !self.add_nested.is_empty())
    }
}

/// What an amendment removes or waives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// Without a filter, it stands for every wait record with its key.
    Record(WaitRecord),
    Named(Text),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(&quote(name)),
            Self::Record(WaitRecord { key, filter: None }) => write!(f, "{key}"),
            Self::Record(WaitRecord { key, filter: Some(filter) }) => {
                write!(f, "{key} where {}", quote(filter))
            }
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
    pub labels: Labels,
    /// It cannot be satisfied until an amendment seals it.
    pub open: bool,
    /// Its end waits for the tolerance, whatever its form.
    pub exact: bool,
    /// Equal for commands that say the same, however they are spelled.
    pub digest: Digest,
}

impl Register {
    /// The name of its definition, if it has one.
    pub fn definition(&self) -> Option<&Text> {
        if let Template::Definition { name, .. } = &self.template { Some(name) } else { None }
    }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Need {
    All,
    Any,
    /// At least 1.
    Quorum(u32),
}

impl Need {
    /// How many that is in a group with so many `members`.
    pub fn of(self, members: u32) -> u32 {
        match self {
            Self::All => members,
            Self::Any => 1,
            Self::Quorum(count) => count,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WaitRecord {
    pub key: EventKey,
    /// CEL source, which the keys of one entry share.
    pub filter: Option<Arc<str>>,
}

/// A member that is more than a plain wait record, or is a step of a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemberSpec {
    pub name: Option<Text>,
    pub form: MemberForm,
    /// Of a group's or a sequence's entry in its list, for refusals. A sequence at the top has none.
    pub place: Option<usize>,
}

impl MemberSpec {
    fn add_keys<'a>(&'a self, keys: &mut Vec<&'a EventKey>) {
        let (records, nested) = match &self.form {
            MemberForm::Record(record, _) => (std::slice::from_ref(record), &[][..]),
            MemberForm::Group { records, nested, .. } => (&records[..], &nested[..]),
            MemberForm::Sequence(steps) => (&[][..], &steps[..]),
            MemberForm::Quiet(_, records) => (&records[..], &[][..]),
        };
        keys.extend(records.iter().map(|record| &record.key));
        nested.iter().for_each(|member| member.add_keys(keys));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadlineSpec {
    pub due: Due,
    pub complete: bool,
    /// How long before the deadline each reminder is due.
    pub reminders: Vec<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Due {
    After(Millis),
    At(Timestamp),
}

/// The record in the commands topic that created an activity, or else a trigger's firing. It tells
/// apart activities that use the same `activity_id` one after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RegistrationId {
    pub partition: i32,
    pub offset: i64,
}

/// The record of any command.
pub type CommandPlace = RegistrationId;

impl CommandPlace {
    pub fn of(source: &Source) -> Self {
        Self { partition: source.partition.number, offset: source.offset }
    }

    /// It stands for the record of a trigger's command, which has none of its own.
    pub fn of_firing(Firing { source, event, number, .. }: &Firing) -> Self {
        let offset = source.offset << 24 | i64::from(*event) << 8 | i64::from(*number);
        Self { partition: Firing::partition_number(&source.partition), offset }
    }

    /// The record of a command, which is an event's if the command comes from a `firing`.
    pub fn source(self, firing: Option<&Firing>, commands_topic: &str) -> Source {
        let partition = || Partition { topic: commands_topic.into(), number: self.partition };
        let own = || Source { partition: partition(), offset: self.offset };
        firing.map_or_else(own, |firing| firing.source.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_its_activity() {
        let cancel = Cancel { activity_id: "order-1".into(), reason: Some("asked".into()) };
        assert_eq!(Command::Cancel(cancel).activity_id().unwrap(), "order-1");
    }
}
