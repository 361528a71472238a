//! Making clients, and signing them in.

pub mod cluster;
pub mod context;
pub mod embedded;
pub mod handshake;
pub mod properties;
pub mod real;
pub mod sign_in;
