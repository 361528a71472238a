//! What the benchmark needs of the service and of the peer alike.

use std::time::Instant;

use crate::feed::Gate;
use crate::offsets::Offsets;
use crate::stage::Stage;
use crate::usage::Processes;

pub trait Side {
    fn stage(&self) -> &Stage;

    fn processes(&self) -> Processes;

    /// Lets it at a backlog. Gives an instant before which it can have read none of that.
    fn release(&mut self, gate: &Gate) -> Instant;

    /// Whether its committed offsets show that it has worked through the input up to `ends`.
    fn has_consumed(&self, ends: &Offsets) -> bool;

    /// Whether, having consumed its input, it has nothing left to publish or to tidy.
    fn has_finished(&self, still_waiting: usize) -> bool;
}
