//! Starting an instance, and keeping its threads running.

mod lanes;
mod rebuild;
mod recover;
mod start;
mod supervise;
mod threads;
mod topics;

pub use rebuild::RebuildOptions;
pub use start::Service;
