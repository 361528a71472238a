//! `where`: a CEL expression that an event must make true to count.
//!
//! Thousands of activities may each judge thousands of events of one key. So all parsing is done
//! outside the evaluation: a filter's text once for a thread, a context once for an activity, and
//! an event once for all the activities that see it.

mod arithmetic;
mod cache;
mod comparison;
mod computed;
mod decimal;
mod error;
mod evaluate;
mod events;
mod format;
mod fraction;
mod functions;
mod index;
mod interpreter;
#[cfg(test)]
mod language_tests;
#[cfg(test)]
mod meaning_tests;
mod members;
mod meter;
mod numbers;
mod operators;
mod order;
mod paths;
mod pattern;
mod program;
mod provenance;
mod results;
mod steps;
mod strings;
mod terms;
#[cfg(test)]
mod tests;
mod tree;
mod values;
mod vet;

pub use computed::{compute, headers_read, names_value_member, record_parts, vet_computed};
pub use evaluate::{Filter, UNKNOWN_CONTEXT, check_filter, evaluate_filter, vet_filter, vet_value};
pub use events::KeyEvents;

pub const MAX_FILTER_SIZE: usize = 2048;
/// Distinct filters in one activity.
pub const MAX_FILTERS: usize = 256;
/// What a thread needs to parse the deepest filter of that size, in a build without optimisation.
pub const STACK_SIZE: usize = 64 << 20;
