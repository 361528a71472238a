//! Why input was refused.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Millis;

/// The stable reason for a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Code {
    /// Not JSON.
    Malformed,
    /// A field is wrong, absent or unknown.
    Invalid,
    UnknownDefinition,
    /// The definition needs something that `wdos` lacks.
    MissingData,
    /// The `activity_id` is in use for a different registration.
    Conflict,
    LimitExceeded,
    StoreFull,
    /// The activity had ended before the amendment's time.
    AlreadyCompleted,
    /// No activity had the amendment's `activity_id` at its time.
    NotFound,
}

impl Code {
    /// Those that a dead letter can have.
    pub const ALL: [Self; 7] = {
        use Code::*;
        [Malformed, Invalid, UnknownDefinition, MissingData, Conflict, LimitExceeded, StoreFull]
    };

    /// The inverse of [`Code::as_str`], for those.
    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|code| code.as_str() == name).unwrap_or(Self::Invalid)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::Invalid => "invalid",
            Self::UnknownDefinition => "unknown-definition",
            Self::MissingData => "missing-data",
            Self::Conflict => "conflict",
            Self::LimitExceeded => "limit-exceeded",
            Self::StoreFull => "store-full",
            Self::AlreadyCompleted => "already-completed",
            Self::NotFound => "not-found",
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A refusal of one record. The message gives the cause and the remedy; users' text in it is
/// quoted with `{:?}`, so that it stays on one line and cannot steer a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

impl Refusal {
    pub fn store_full() -> Self {
        let remedy = "register again once activities have completed, or give Redis more memory";
        Self::new(Code::StoreFull, format!("Redis is above its memory_limit; {remedy}"))
    }

    pub fn already_completed() -> Self {
        let message = "the activity had completed before the amendment; register a new one";
        Self::new(Code::AlreadyCompleted, message)
    }

    pub fn conflict(history: Millis) -> Self {
        Self::new(
            Code::Conflict,
            format!(
                "this activity_id belongs to a different registration, and is free again {history} \
                 after that one completes; use a new activity_id"
            ),
        )
    }

    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_have_their_documented_names() {
        let names = Code::ALL.map(|code| code.to_string());
        assert_eq!(
            names.join(" "),
            "malformed invalid unknown-definition missing-data conflict limit-exceeded store-full"
        );
        assert_eq!(names.map(|name| Code::named(&name)), Code::ALL);
    }
}
