//! What is kept under a match key or an event id, and how it ages out.

pub mod claims;
pub mod entries;
pub mod hints;
pub mod leftovers;
pub mod stranded;
pub mod symbols;
