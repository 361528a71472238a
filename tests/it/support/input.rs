//! The JSON that users send. Tests write a wait record or an event as `Class/Type/match key`.

use serde_json::{Value, json};

/// An event, which is also the form of one entry in a registration's `events`.
pub fn event(name: &str) -> Value {
    let parts: Vec<_> = name.splitn(3, '/').collect();
    json!({"event_class": parts[0], "event_type": parts[1], "match_key": parts[2]})
}

pub fn register(activity: &str, waits: &[&str]) -> Value {
    let events: Vec<_> = waits.iter().map(|name| event(name)).collect();
    json!({"command": "register", "activity_id": activity, "events": events})
}

pub fn register_from(activity: &str, definition: &str, wdos: Value) -> Value {
    json!({"command": "register", "activity_id": activity, "definition": definition, "wdos": wdos})
}

pub fn amend(activity: &str, id: &str) -> Value {
    json!({"command": "amend", "activity_id": activity, "id": id})
}

pub fn cancel(activity: &str) -> Value {
    json!({"command": "cancel", "activity_id": activity})
}

/// Text that does not shrink to nothing when a producer compresses it.
pub fn noise(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

pub trait With {
    /// The same object with one field added or replaced.
    fn with(self, field: &str, value: impl Into<Value>) -> Self;
}

impl With for Value {
    fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self[field] = value.into();
        self
    }
}
