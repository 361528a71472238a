//! Reading records and offsets.

pub mod admission;
pub mod fetch;
pub mod input;
pub mod offsets;
pub mod pause;
pub mod reader;
pub mod sampler;
pub mod unreadable;
