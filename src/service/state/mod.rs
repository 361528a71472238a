//! What the threads of one instance share: settings, health, metrics and the frontier.

mod config;
mod exporter;
mod frontier;
mod health;
mod idle;
mod instance;
mod metrics;
mod pressure;
mod schemas;
mod skew;
mod spans;
mod warnings;

pub use config::{Batching, Config};
pub use frontier::{FrontierTracker, OffsetSample};
pub use health::{Obstacle, RECOVERY, SAMPLER};
pub use idle::IdleCheck;
pub use instance::InstanceState;
pub use metrics::Metrics;
pub use pressure::Pressure;
pub use schemas::SchemaCache;
pub use spans::Spans;
