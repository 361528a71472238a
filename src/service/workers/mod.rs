//! The loops: two that read input, and the relay, which publishes, fires timers and sweeps.

mod buffer;
mod checkpointer;
mod gauges;
mod hot_keys;
mod idle;
mod ingest;
mod outgoing;
mod output_checkpoint;
mod receipts;
mod relay;
mod stall;
mod sweeper;
mod takeover;
mod throttle;

pub use ingest::{Ingest, Replay, Settled};
pub use outgoing::{compose, compose_refusal, hold_back, position};
pub use output_checkpoint::save_output_ends;
pub use relay::Relay;
pub use sweeper::Sweeper;
