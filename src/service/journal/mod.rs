//! The journal topic, which records what the input does not, and checking the store against it.

mod definitions;
mod loss;
mod records;

pub use definitions::{load_definitions, verify_definitions};
pub use loss::{declare_lost, open_store, read_tokens, serving_token};
pub use records::{Journal, JournalRecord};
