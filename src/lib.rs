//! Waits for Kafka events on behalf of workflows.

pub mod curam;
pub mod domain;
pub mod wire;
