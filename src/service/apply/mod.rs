//! What a batch of commands or events does to the store. Every step can be repeated safely.

mod batch;
mod budget;
mod catalog;
mod command_group;
mod commands;
mod decoding;
pub mod events;
pub mod hints;
pub mod large_data;
mod marks;
mod opening;
mod pipeline;
mod refusals;
mod repeats;

pub use batch::BatchContext;
pub use budget::Budget;
pub use command_group::create_activity;
pub use commands::CommandApplier;
pub use decoding::{decode, is_partly_valid};
pub use refusals::{Refusals, to_message};
pub use repeats::DecodedEvent;
