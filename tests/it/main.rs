//! Black-box tests: the built binary, on real Kafka and Redis, through a client of their own.
//!
//! Only `simulation` and `stores` use the `eventwait` library, since they test its insides.
//! Elsewhere a bug shared by both sides would go unseen.
//! `shape` reads the source, and runs nothing.
//! Run them with `scripts/test`; see `docs/testing.md`.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

mod support;

mod amending;
mod approvals;
mod cancelling;
mod check;
mod clocks;
mod cloudevents;
mod completions;
mod conditions;
mod dead_letters;
mod deadlines;
mod definitions;
mod deleted_topics;
mod embedded;
mod faults;
mod filters;
mod frontier;
mod histories;
mod items;
mod known_failures;
mod labels;
mod leaks;
mod lifecycle;
mod limits;
mod lookback;
mod matching;
mod near_misses;
mod operations;
mod order;
mod ordering;
mod races;
mod random_workloads;
mod record_keys;
mod redis_start_up;
mod redis_versions;
mod registering;
mod reminders;
mod saga;
mod scenarios;
mod schemas;
mod security;
mod settings;
mod shape;
mod simulation;
mod sources;
mod start_up;
mod stores;
mod sweeping;
mod topics;
mod tracing;
mod transactions;
mod trees;
mod triggers;
mod webhooks;
