//! One activity: its state, which events count for it, how it ends, and what it reports.

pub mod cursor;
pub mod decide;
pub mod mark;
pub mod membership;
pub mod paging;
pub mod parts;
pub mod reading;
pub mod report;
pub mod resume;
pub mod sift;
pub mod slot;
pub mod state;
pub mod warning;
