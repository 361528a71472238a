//! The JSON that users send and receive.

pub mod api;
mod command;
mod digest;
mod error;
mod event;
mod fields;
pub mod json;
pub mod outgoing;
mod records;
pub mod schemas;
pub mod sources;
mod trace;
mod trigger;
mod values;

pub use command::{MAX_REASON_SIZE, MAX_REMINDERS, is_command, read_command};
pub use error::ParseError;
pub use records::check_listed;
pub use trace::read_trace;
pub use trigger::{Trigger, TriggerVerb};
pub use values::{identifier, whole_number};
