//! The JSON of the HTTP API. Doc comments here become the descriptions in its OpenAPI document.

mod activities;
mod members;
mod operations;
pub mod schemas;
mod topics;

pub use activities::*;
pub use members::MemberView;
pub use operations::*;
pub use topics::*;

use schemars::JsonSchema;
use serde::Serialize;

/// An error, as RFC 9457 has it.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Problem {
    pub status: u16,
    pub title: &'static str,
    /// A dead letter's code, or `already-completed`, `not-found`, `unauthorized`, `forbidden`, `timeout` or `unavailable`.
    pub code: &'static str,
    /// The cause and the remedy.
    pub detail: String,
}
