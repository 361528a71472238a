//! The journal topic, which records what the input does not, and checking the store against it.

mod definitions;
mod first_pass;
mod loss;
mod records;
mod schemas;
mod settings;

pub use definitions::{load_definitions, verify_definitions};
pub use first_pass::{FirstPass, ReadPlan};
pub use loss::{
    declare_lost, open_store, read_tokens, serving_token, verify_epoch, verify_subscriptions,
};
pub use records::{Journal, JournalRecord, ReplayStart};
pub use schemas::SchemaFinder;
pub use settings::OutcomeSettings;
