//! Where timelines are listed and queued, and finding them by id or by label.

pub mod blocks;
pub mod filing;
pub mod labels;
pub mod listed;
pub mod listing;
