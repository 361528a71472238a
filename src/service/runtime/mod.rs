//! Starting an instance, and keeping its threads running.

mod start;
mod supervise;

pub use start::Service;
