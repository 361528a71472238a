//! The loops: two that read input, and the relay, which publishes, fires timers and sweeps.

mod gauges;
mod ingest;
mod outgoing;
mod relay;
mod takeover;

pub use ingest::Ingest;
pub use outgoing::{compose, position};
pub use relay::Relay;
