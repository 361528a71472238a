//! Waits for Kafka events on behalf of workflows.

pub mod domain;
