//! Restoring the store from Kafka after it has lost writes.

mod gaps;
mod progress;
mod published;
mod rebuild;
mod relay;

pub use rebuild::{Rebuild, Summary, take_store};
