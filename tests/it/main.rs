//! Black-box tests: the built binary, on real Kafka and Redis, through a client of their own.
//!
//! Nothing here may use the `eventwait` library: a fault shared by both sides would go unseen.
//! Run them with `scripts/test`; see `docs/testing.md`.

mod support;

mod approvals;
mod cancelling;
mod completions;
mod dead_letters;
mod definitions;
mod embedded;
mod known_failures;
mod lifecycle;
mod limits;
mod lookback;
mod matching;
mod races;
mod random_workloads;
mod registering;
mod settings;
mod start_up;
mod topics;
mod transactions;
