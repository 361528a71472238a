//! Restoring the store from Kafka after it has lost writes.

mod gaps;
mod published;
mod rebuild;
mod relay;
mod replay;

pub use rebuild::{Rebuild, Summary};
