//! Naming, creating and describing topics.

pub mod admin;
pub mod describe;
pub mod metadata;
pub mod names;
pub mod patterns;
pub mod relay_topic;
