//! What the benchmark needs of the service, the peer and the floor alike.

use std::time::Instant;

use crate::feed::Gate;
use crate::offsets::Offsets;
use crate::servers::RedisServers;
use crate::stage::Stage;
use crate::usage::Processes;

pub trait Side {
    fn stage(&self) -> &Stage;

    fn redis(&self) -> Option<&RedisServers> {
        None
    }

    fn processes(&self) -> Processes;

    /// Lets it at a backlog. Gives an instant before which it can have read none of that.
    fn release(&mut self, gate: &Gate) -> Instant {
        let start = Instant::now();
        gate.open();
        start
    }

    /// How far its committed offsets show that it has worked through these partitions.
    fn committed(&self, partitions: &Offsets) -> Offsets;

    /// Whether, having consumed its input, it has nothing left to publish or to tidy.
    fn has_finished(&self, still_waiting: usize) -> bool;
}
