//! `where`: a CEL expression that an event must make true to count.
//!
//! Thousands of activities may each judge thousands of events of one key. So all parsing is done
//! outside the evaluation: a filter's text once for a thread, a context once for an activity, and
//! an event once for all the activities that see it.

mod cache;
mod evaluate;
mod events;
mod index;
mod meter;
mod order;
mod paths;
mod program;
#[cfg(test)]
mod tests;
mod values;

pub use evaluate::{Filter, check_filter, evaluate_filter};
pub use events::KeyEvents;

pub const MAX_FILTER_SIZE: usize = 2048;
/// Distinct filters in one activity.
pub const MAX_FILTERS: usize = 256;
/// What a thread needs to parse the deepest filter of that size, in a build without optimisation.
pub const STACK_SIZE: usize = 64 << 20;
