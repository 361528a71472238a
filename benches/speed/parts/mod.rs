//! One module for each part that can be run by name.

pub mod avro;
pub mod backlog;
pub mod baseline;
pub mod cluster;
pub mod conditions;
pub mod cpu;
pub mod growth;
pub mod idle;
pub mod latency;
pub mod memory;
pub mod redis;
pub mod size;
pub mod tune;
