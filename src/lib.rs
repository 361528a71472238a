//! Waits for Kafka events on behalf of workflows.
//!
//! The product is the `eventwait` binary. These modules are public for its tests and benchmarks
//! alone, and change without notice.
//!
//! | module | job |
//! |---|---|
//! | `base` | time, text, refusals and events |
//! | `expr` | CEL expressions |
//! | `rules` | activities, with no I/O and no clock |
//! | `curam` | event-wait XML to definitions |
//! | `wire` | the JSON that users send and receive |
//! | `outbound` | calls to a schema registry, and for tokens |
//! | `store` | Redis, and its twin in memory |
//! | `kafka` | consumers, producers and topics |
//! | `service` | the workers that join all these |
//! | `scenario` | the rules in virtual time, for `eventwait test` |
//! | `http` | the HTTP API, the console, probes and metrics |
//! | `settings` | flags, variables and the settings file, and the service that they describe |
//! | `cli` | the command line |
//!
//! Each imports only from those above it.

#![doc(hidden)]

pub mod base;
pub mod cli;
pub mod curam;
pub mod expr;
mod http;
pub mod kafka;
mod outbound;
pub mod rules;
mod scenario;
pub mod service;
mod settings;
pub mod store;
pub mod wire;
