//! Starting an instance, and keeping its threads running.

mod rebuild;
mod start;
mod supervise;

pub use start::Service;
