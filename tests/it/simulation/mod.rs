//! The real workers and the real rebuild, over a simulated Kafka and Redis, in virtual time.
//!
//! A worker may yield before and after any store operation. There the scheduler may run another, crash it,
//! evict it, or leave it frozen until long after its activities are forgotten. A seed decides all of that,
//! the history and every size. What was published must be what the model of `histories` allows.
//!
//! | file | job |
//! |---|---|
//! | `plan` | what a seed chooses before the run |
//! | `world`, `kafka`, `group` | the clock, Kafka's topics, and its groups |
//! | `store`, `lua` | Redis's nodes, and a real Redis beside them |
//! | `tasks`, `threads` | what each thread does, and polling them |
//! | `schedule`, `faults` | one run, and what goes wrong in it |
//! | `verdict`, `coverage` | what must hold at its end, and what it has reached |

mod coverage;
mod faults;
mod group;
mod kafka;
mod lua;
mod plan;
mod schedule;
mod store;
mod taking;
mod tasks;
mod threads;
mod verdict;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::coverage::Coverage;
use self::lua::Lua;
use crate::support::private_redis::PrivateRedis;

/// A run stops once this many schedules have failed.
const MOST_FAILURES: usize = 20;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

/// Whether one schedule was asked for by its seed.
fn is_alone() -> bool {
    number("EVENTWAIT_TEST_SEED").is_some() && number("EVENTWAIT_TEST_SCHEDULES").is_none()
}

/// Runs one in `divisor` of the schedules that were asked for.
fn run_schedules(divisor: u64, redis: Option<&PrivateRedis>) {
    let first = number("EVENTWAIT_TEST_SEED").unwrap_or(0);
    let usual = if is_alone() { 1 } else { 3000 };
    let count = number("EVENTWAIT_TEST_SCHEDULES").unwrap_or(usual).div_ceil(divisor);
    let (mut coverage, mut failures) = (Coverage::default(), Vec::new());
    for seed in first..first + count {
        let run = || schedule::run(seed, redis.map(Lua::new));
        match catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err("it panicked".to_owned())) {
            Ok((reached, _)) => coverage.add(&reached),
            Err(broken) if is_alone() => panic!("{broken}"),
            Err(broken) => {
                let summary = broken.lines().next().unwrap_or_default();
                println!("EVENTWAIT_TEST_SEED={seed}: {summary:.200}");
                failures.push(seed);
            }
        }
        if failures.len() == MOST_FAILURES {
            break;
        }
    }
    coverage.print();
    assert!(failures.is_empty(), "repeat each of {failures:?} with EVENTWAIT_TEST_SEED");
    coverage.check(count);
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
    run_schedules(100, Some(&PrivateRedis::start(&[])));
}
