//! Opaque bytes in shards, on Redis or in memory.

pub mod memory;
pub mod operations;
pub mod packed;
pub mod redis;
