//! Answering HTTP requests.
//!
//! A session has its own connections, and each answer does bounded work, so the workers never wait
//! for one. Writes go through Kafka like anyone else's.

mod activities;
mod amendments;
mod dead_letters;
mod definitions;
mod explain;
mod listing;
mod near_misses;
mod pages;
mod replay_times;
mod session;
mod topics;

pub use activities::SentRegistration;
pub use explain::explain_offline;
pub use session::{ApiError, ApiResult, ApiSession, duration, invalid};
pub use topics::OutputPage;
