//! The running service: two readers, two owners, a sampler and recovery, each on its own thread.
//!
//! None of them keeps anything that it cannot lose. After any error it drops its clients and starts again
//! from what the store and the log have, exactly as after a crash. So there is one way to recover, and every
//! test of a crash tests it.
//!
//! | module | job |
//! |---|---|
//! | `telemetry` | health, warnings, metrics and spans |
//! | `state` | what the threads share: settings, telemetry, the frontier |
//! | `journal` | the journal topic, and noticing that the store has lost writes |
//! | `log` | the state topic |
//! | `reader` | turning records into input for the inboxes |
//! | `owner` | applying that input, and committing the result |
//! | `recovery` | restoring the store from Kafka |
//! | `runtime` | start-up, and restarting threads |
//! | `api` | answers to HTTP requests |
//!
//! Each imports only from those above it.

pub mod api;
mod error;
mod journal;
mod log;
mod owner;
mod reader;
mod recovery;
mod runtime;
mod state;
mod telemetry;

pub use error::ServiceError;
pub use journal::{
    Generation, Journal, JournalRecord, OutcomeSettings, open_store, read_tokens, serving_token,
    verify_epoch,
};
pub use log::delete_replaced;
pub use owner::Owner;
pub use reader::triggers::fire;
pub use reader::{DecodedEvent, Ingest, create_activity, decode_on_trial, timed_command};
pub use recovery::{Rebuild, RebuildMember, RebuildProgress, Summary, reshard, take_store};
pub use runtime::{RebuildOptions, Service};
pub use state::{Batching, Config, InstanceState, OffsetSample, SchemaCache};
pub use telemetry::Spans;
