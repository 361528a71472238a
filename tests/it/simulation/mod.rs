//! The real workers, over the in-memory store and a simulated Kafka, in virtual time.
//!
//! A worker gives way before every store operation. There the scheduler may run another, crash
//! it, evict it, or leave it asleep until long after its activities are forgotten. A seed decides
//! all of it, and the oracle judges what was published.

mod kafka;
mod schedule;
mod store;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn no_schedule_of_crashes_pauses_and_failovers_breaks_a_rule_or_leaves_anything_behind() {
    let (first, count) = match number("EVENTWAIT_TEST_SEED") {
        Some(seed) => (seed, 1),
        None => {
            (fastrand::u64(..u64::MAX / 2), number("EVENTWAIT_TEST_SCHEDULES").unwrap_or(10_000))
        }
    };
    let next = AtomicU64::new(0);
    let work = || {
        for taken in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&n| n < count)
        {
            let seed = first + taken;
            let run = std::panic::catch_unwind(|| schedule::run(seed));
            if let Err(broken) = run.unwrap_or(Err("it panicked".to_owned())) {
                next.store(count, Ordering::Relaxed);
                panic!(
                    "schedule {taken} failed; repeat it with EVENTWAIT_TEST_SEED={seed}\n{broken}"
                );
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
}

#[test]
fn a_seed_decides_all_that_is_published() {
    for seed in 0..20 {
        assert_eq!(schedule::run(seed), schedule::run(seed));
    }
}
