//! The journal topic, which records what the input does not, and checking the store against it.

mod definitions;
mod first_pass;
mod loss;
mod records;
mod schemas;
mod settings;

pub use definitions::{load_definitions, verify_definitions};
pub use first_pass::FirstPass;
pub use loss::{declare_lost, open_store, read_tokens, serving_token, verify_epoch, verify_shards};
pub use records::{Generation, Journal, JournalRecord};
pub use schemas::SchemaFinder;
pub use settings::OutcomeSettings;
