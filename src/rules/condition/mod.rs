//! Conditions: trees of groups, sequences, quiet periods and wait records.
//!
//! A slot keeps the events that may still matter, and what holds at any moment is worked out from them
//! afresh. So an event that broke the tolerance still counts in its place.
//!
//! | file | job |
//! |---|---|
//! | `tree` | the stored form |
//! | `build` | that form and its slots, from a registration |
//! | `tally` | what one record makes of its marks |
//! | `evaluate` | when a member is met |
//! | `status` | how each member stood at some moment, and by which events |
//! | `prune` | which marks can go, once their time is settled |

mod build;
mod evaluate;
mod prune;
mod status;
pub(super) mod tally;
#[cfg(test)]
mod tests;
mod tree;

pub(super) use build::{AddedMembers, Layout, check_size};
pub use build::{MAX_COUNT, MAX_DEPTH, MAX_TREE_SIZE};
pub(super) use evaluate::Evaluation;
pub(super) use prune::prune;
pub use status::{MemberState, MemberStatus};
pub use tree::{Condition, Member, MemberKind};
pub(super) use tree::{SlotRole, tallies};
