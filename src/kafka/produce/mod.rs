//! Sending messages, in transactions or without.

pub mod producer;
pub mod publisher;
pub mod slowdown;
pub mod transactional_id;
