//! A refusal, and where in the message its cause is.

use crate::base::{Code, Refusal, Text};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{refusal}")]
pub struct ParseError {
    pub refusal: Refusal,
    /// A byte offset in the record's value.
    pub at: usize,
    /// That of a command, if it is readable and within limits.
    pub activity_id: Option<Text>,
}

impl ParseError {
    pub fn new(code: Code, at: usize, message: impl Into<String>) -> Self {
        Self { refusal: Refusal::new(code, message), at, activity_id: None }
    }
}

/// For a refusal of the message as a whole.
impl From<Refusal> for ParseError {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, at: 0, activity_id: None }
    }
}
