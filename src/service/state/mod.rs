//! What the threads of one instance share: settings, telemetry and the frontier.

mod config;
mod frontier;
mod idle;
mod instance;
mod pressure;
mod schemas;
mod skew;

pub use config::{Batching, Config};
pub use frontier::{FrontierTracker, OffsetSample};
pub use idle::IdleCheck;
pub use instance::{InstanceState, News};
pub use pressure::Pressure;
pub use schemas::SchemaCache;
