//! Reading the output topics, and writing to the input topics.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::Timestamp;
use crate::wire::outgoing::Shown;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TailQuery {
    /// The `next` of an earlier answer, to get what came since. Without it, the latest.
    pub after: Option<String>,
    /// From 0 to 1000; 50 by default.
    pub limit: Option<usize>,
    /// Holds the answer until there is a message, for at most this long: up to `60s`.
    pub wait: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Completions {
    /// As on the topic, oldest first.
    pub completions: Vec<Box<RawValue>>,
    pub next: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Notices {
    /// As on the topic, oldest first.
    pub notices: Vec<Box<RawValue>>,
    pub next: String,
}

/// Without `after` or `before`, the latest.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeadLetterQuery {
    /// The `next` of an earlier answer, to get what came since.
    pub after: Option<String>,
    /// The `previous` of an earlier answer, to get older ones.
    pub before: Option<String>,
    /// From 0 to 1000; 50 by default.
    pub limit: Option<usize>,
    /// Only those with this code.
    pub error: Option<String>,
    /// Only commands for this activity.
    pub activity_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct DeadLetters {
    /// Oldest first.
    pub dead_letters: Vec<DeadLetter>,
    pub next: String,
    /// Null if none is older.
    pub previous: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct DeadLetter {
    /// Its partition and offset in the dead-letter topic, as `0-17`.
    pub id: String,
    pub refused_at: Option<Shown<Timestamp>>,
    pub error: String,
    pub message: String,
    /// `topic/partition/offset` of the original.
    pub source: String,
    /// Of a command, if it can be read.
    pub activity_id: Option<String>,
    /// Present if only this trigger's command was refused, and the event has counted. `#2` follows
    /// the name for a record's second event, and `#2,5` for two events of an array.
    pub trigger: Option<String>,
    /// The dead letter whose replay this is.
    pub replay_of: Option<String>,
    /// When it was last replayed. Redis keeps that for 30 days, and a rebuild does not restore it.
    pub replayed_at: Option<Shown<Timestamp>>,
    /// This, `value` and `headers` are for reading: each is cut at 4 KiB, and shown as UTF-8.
    pub key: Option<String>,
    pub value: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayRequest {
    /// Up to 100 ids of dead letters.
    pub ids: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Replayed<'a> {
    /// How many records Kafka took.
    pub accepted: usize,
    /// The new dead letters of those that were refused again.
    pub refused: Vec<DeadLetter>,
    /// The ids of those that are older than the event window.
    pub too_old: &'a [String],
    pub unsent: &'a [Unsent],
}

#[derive(Serialize, JsonSchema)]
pub struct Unsent {
    pub id: String,
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostQuery {
    /// The record's key.
    pub key: Option<String>,
}
