//! Faults on real servers, under load. `scripts/faults` runs their long forms.

mod drill;
mod load;
mod shares;
mod turns;

mod kafka;
mod large;
mod offsets;
mod processes;
mod rebuild;
mod rebuild_past;
mod rebuild_patience;
mod rebuild_retention;
mod redis_failover;
mod redis_memory;
mod redis_restart;
