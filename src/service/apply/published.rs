//! What a rebuild knows of queued commands from the output topics.

use crate::domain::{Firing, Moment, QueuedCommand};

pub trait PublishedCommands {
    fn has_refused_firing(&self, firing: &Firing) -> bool;

    fn has_refused(&self, command: &QueuedCommand) -> bool;

    /// Whether all that the command did is published, and gone from the store.
    fn has_settled(&self, command: &QueuedCommand) -> bool;

    /// The end of the id's last completion.
    fn end_of(&self, activity_id: &str) -> Option<Moment<'_>>;
}
