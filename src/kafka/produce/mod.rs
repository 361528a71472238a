//! Sending messages, in transactions or without.

pub mod lanes;
pub mod producer;
pub mod publisher;
pub mod slowdown;
pub mod transactional_id;
