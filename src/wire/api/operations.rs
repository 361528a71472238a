//! Status and definitions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Timestamp;
use crate::wire::outgoing::Shown;

/// The whole namespace, as the answering instance sees it.
#[derive(Serialize, JsonSchema)]
pub struct Status {
    pub namespace: String,
    pub version: &'static str,
    /// Why this instance is not ready; empty if it is.
    pub troubles: Vec<String>,
    /// What a person should see to, each with its remedy. These do not make an instance unready.
    pub warnings: Vec<String>,
    /// Null unless the store is being restored from Kafka, by this instance or by another.
    pub rebuild: Option<RebuildStatus>,
    /// Whether the caller may write.
    pub can_write: bool,
    #[serde(flatten)]
    pub figures: Figures,
    /// Every two seconds of the last half hour that this instance ran, if asked for.
    pub history: Vec<Point>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RebuildStatus {
    /// What it is doing, in words for a person.
    pub phase: String,
    /// Offsets that this phase has read, and has to read in all. Both are 0 if it reads none.
    pub done: i64,
    pub total: i64,
    /// Why it cannot go on, and what to do about that.
    pub error: Option<String>,
}

/// The phase and its progress, without the error.
impl std::fmt::Display for RebuildStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.total {
            0 => f.write_str(&self.phase),
            total => write!(f, "{}: {} of {total} offsets", self.phase, self.done),
        }
    }
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Figures {
    pub waiting: i64,
    /// Input offsets not yet applied.
    pub lag: i64,
    pub partitions: Vec<PartitionLag>,
    pub frontier: FrontierStatus,
    /// Batches of input that wait for the shards' owners.
    pub outbox: u64,
    /// Of the fullest Redis node.
    pub store_used_bytes: u64,
    pub store_limit_bytes: Option<u64>,
    /// Keys, as `Class/Type/key`, whose filters have lately slowed their partitions down.
    pub hot_keys: Vec<String>,
    /// Those of this instance's settings.
    pub triggers: Vec<TriggerStatus>,
}

/// What became of a trigger's commands in the whole namespace, for as long as Redis has kept count.
#[derive(Clone, Serialize, JsonSchema)]
pub struct TriggerStatus {
    pub name: String,
    /// `register`, `amend` or `cancel`.
    pub command: &'static str,
    /// Activities that it started.
    pub started: u64,
    /// Amendments and cancels that it gave.
    pub applied: u64,
    /// Registrations whose id was taken.
    pub ignored: u64,
    pub refused: u64,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct PartitionLag {
    pub topic: String,
    pub partition: i32,
    /// Null while its end is unknown: it has no leader, or its topic is unreadable.
    pub lag: Option<i64>,
    /// Why its topic cannot be read, such as `does not exist`. `warnings` has the remedy.
    pub unreadable: Option<&'static str>,
}

/// Deadlines, and decisions in which order matters, wait for the frontier.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct FrontierStatus {
    pub delay_seconds: f64,
    pub stalled: bool,
    /// The partitions that have stalled it.
    pub held_back_by: Vec<PartitionLag>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Point {
    pub time: Shown<Timestamp>,
    pub events_per_second: f64,
    pub commands_per_second: f64,
    pub lag: i64,
    pub waiting: i64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusQuery {
    /// Include `history`.
    pub history: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Definitions {
    pub definitions: Vec<DefinitionView>,
    /// What a load had to say about the file.
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct DefinitionView {
    pub name: String,
    /// A hash of the content.
    pub version: String,
    /// `all` or `any`.
    pub need: &'static str,
    pub events: Vec<DefinedEvent>,
}

#[derive(Serialize, JsonSchema)]
pub struct DefinedEvent {
    pub event_class: String,
    pub event_type: String,
    /// Where the match key comes from.
    pub match_key: String,
}
