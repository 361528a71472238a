//! The real workers and the real rebuild, over a simulated Kafka and Redis, in virtual time.
//!
//! A worker yields before every store operation. There the scheduler may run another, crash it,
//! evict it, or leave it asleep until long after its activities are forgotten. A seed decides all
//! of that and every size, and the oracle judges what was published.

mod coverage;
mod group;
mod judge;
mod kafka;
mod lua;
mod plan;
mod schedule;
mod store;
mod taking;
mod tasks;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use self::coverage::Coverage;
use self::lua::Lua;
use crate::support::private_redis::PrivateRedis;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

/// Runs one in `divisor` of the schedules that were asked for, on two threads.
fn run_schedules(divisor: u64, redis: Option<&PrivateRedis>) {
    let (first, count) = match number("EVENTWAIT_TEST_SEED") {
        Some(seed) => (seed, 1),
        None => {
            let count = number("EVENTWAIT_TEST_SCHEDULES").unwrap_or(3000);
            (fastrand::u64(..u64::MAX / 2), count.div_ceil(divisor))
        }
    };
    let (next, coverage) = (AtomicU64::new(0), Mutex::new(Coverage::default()));
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in numbers.take_while(|&number| number < count).map(|number| first + number) {
            let run = || schedule::run(seed, redis.map(Lua::new));
            match catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err("it panicked".to_owned())) {
                Ok((reached, _)) => coverage.lock().unwrap().add(&reached),
                Err(broken) => {
                    next.store(count, Ordering::Relaxed);
                    panic!("repeat this schedule with EVENTWAIT_TEST_SEED={seed}\n{broken}");
                }
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
    coverage.into_inner().unwrap().check(count);
}

mod in_memory {
    use super::*;

    #[test]
    fn no_schedule_of_faults_breaks_a_rule_or_leaves_anything_behind() {
        run_schedules(1, None);
    }

    #[test]
    fn a_seed_decides_all_that_is_published() {
        for seed in 0..10 {
            assert_eq!(schedule::run(seed, None), schedule::run(seed, None));
        }
    }
}

#[test]
fn the_lua_scripts_answer_every_operation_as_the_in_memory_store_does() {
    run_schedules(50, Some(&PrivateRedis::start(&[])));
}
