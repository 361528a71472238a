//! What a batch of commands or events does to the store. Every step can be repeated safely.

mod batch;
mod budget;
mod catalog;
mod commands;
pub mod events;
pub mod hints;
mod marks;
mod opening;
mod pipeline;
mod refusals;
mod repeats;

pub use batch::BatchContext;
pub use budget::Budget;
pub use commands::CommandApplier;
pub use refusals::{Refusals, to_message};
