//! What the benchmarks share: the tests' client, and the means to load and time the service.

#[allow(dead_code, unused_imports, reason = "the tests use more of it than any benchmark")]
#[path = "../../tests/it/support/mod.rs"]
mod client;

pub mod arrivals;
pub mod figures;
pub mod open_loop;

pub use client::*;

/// The tests run the service with smaller values than these, which are its defaults.
pub const DEFAULTS: [&str; 8] =
    ["--tolerance", "2s", "--partitions", "8", "--shards", "16", "--session-timeout", "15s"];
pub const DEFAULT_TOLERANCE: time::Ms = 2 * SECOND;

/// `EVENTWAIT_BENCH_<name>`, or the default.
pub fn size(name: &str, default: i64) -> i64 {
    let variable = format!("EVENTWAIT_BENCH_{name}");
    std::env::var(&variable).map_or(default, |text| {
        let positive = text.parse().ok().filter(|&number| number > 0);
        positive.unwrap_or_else(|| panic!("{variable} must be a positive whole number"))
    })
}

/// The clock of [`now`], with fractions of a millisecond.
pub fn exact_now() -> f64 {
    jiff::Timestamp::now().as_microsecond() as f64 / 1000.0
}
