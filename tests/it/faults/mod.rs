//! Faults on real servers, under load. `scripts/faults` runs their long forms.

mod deployment;
mod fault_test;
pub mod kafka_protocol;
mod load;
mod shares;
mod slots;

mod healing;
mod kafka;
mod large;
mod large_data;
mod offsets;
mod overload;
mod processes;
mod quotas;
mod rebuild;
mod rebuild_history;
mod rebuild_retention;
mod rebuild_settings;
mod rebuild_waiting;
mod redis_failover;
mod redis_memory;
mod redis_restart;
mod reshard;
mod slowdown;
mod transactional_ids;
mod upgrade;

pub use slowdown::client;
