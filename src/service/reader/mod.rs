//! Readers turn records into input for the shards' inboxes. They never read or write an activity.
//!
//! | file | job |
//! |---|---|
//! | `ingest` | the loop: fetch, choose what may be read, push |
//! | `buffer`, `throttle`, `progress` | what waits, why it waits, and how far the store has got |
//! | `batch` | what reading one batch works with |
//! | `commands`, `events` | what a batch of each gives |
//! | `decoding`, `triggers`, `catalog` | a record's events, their commands, and the definitions that those name |
//! | `holding`, `repeats`, `large_data`, `hints` | what is kept under keys |
//! | `refusals` | dead letters |

mod batch;
mod buffer;
mod catalog;
mod commands;
mod decoding;
mod events;
pub mod hints;
pub mod holding;
mod ingest;
pub mod large_data;
mod progress;
pub mod refusals;
mod repeats;
mod throttle;
pub mod triggers;

pub use commands::{create_activity, timed_command};
pub use decoding::{DecodedEvent, ReadEvent, decode, decode_on_trial, occurred};
pub use ingest::Ingest;
