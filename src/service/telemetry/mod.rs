//! What an instance says about itself: health, warnings, metrics and spans.

mod exporter;
pub mod health;
pub mod metrics;
pub mod spans;
pub mod warnings;

pub use health::{Obstacle, RECOVERY, SAMPLER};
pub use metrics::Metrics;
pub use spans::Spans;
