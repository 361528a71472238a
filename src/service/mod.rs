//! The running service: three workers and a sampler, each on its own thread.
//!
//! A worker keeps nothing that it cannot lose. Whatever fails, it drops its clients and starts
//! again from the offsets noted in the store, exactly as after a crash. So there is one way to
//! recover, and every test of a crash tests it.

mod clues;
mod commands;
mod definitions;
pub mod desk;
mod events;
mod fault;
mod frontier;
mod gauges;
mod ingest;
mod journal;
mod marks;
mod metrics;
mod opening;
mod pipeline;
mod positions;
mod rebuild;
mod refusals;
mod relay;
mod repeats;
mod shared;
mod spans;
mod start;
mod supervise;

pub use fault::Fault;
pub use frontier::Sample;
pub use ingest::Ingest;
pub use rebuild::{Rebuild, Summary};
pub use relay::Relay;
pub use shared::{Config, Shared};
pub use spans::Spans;
pub use start::Service;
