//! What the threads of one instance share: settings, health, metrics and the frontier.

mod config;
mod frontier;
mod health;
mod instance;
mod metrics;
mod spans;

pub use config::{Batching, Config};
pub use frontier::{FrontierTracker, OffsetSample};
pub use health::SAMPLER;
pub use instance::InstanceState;
pub use metrics::Metrics;
pub use spans::Spans;
