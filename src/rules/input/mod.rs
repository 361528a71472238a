//! Commands, and the one order in which they and events take effect.

pub mod command;
pub mod firing;
pub mod labels;
pub mod timed;
