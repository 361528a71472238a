//! With `auto_rebuild` off, Redis loses writes under load. Every instance must stop and ask, and
//! `eventwait rebuild` must put it right.

use std::time::Instant;

use super::fault_test::FaultTest;
use super::slots::acquire_slot;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

fn times() -> usize {
    if long() { 5 } else { 1 }
}

fn flags(url: &str) -> [&str; 6] {
    ["--redis", url, "--auto-rebuild", "false", "--session-timeout", "3s"]
}

#[track_caller]
fn rebuild_and_recover(test: &FaultTest, url: &str, fault: &str) {
    outage::await_call_for_rebuild(&test.instances);
    let began = Instant::now();
    let summary = rebuild::run(&test.ns, &flags(url));
    assert!(summary.contains("Nothing was unrecoverable"), "{summary}");
    println!("rebuilt after {fault} in {:.1} s", began.elapsed().as_secs_f64());
    test.recovers(&format!("{fault}, once rebuilt"));
}

#[test]
fn a_flushed_redis_is_noticed_and_rebuilt() {
    acquire_slot();
    let redis = PrivateRedis::start(&[]);
    let url = redis.url(None);
    FaultTest::new(Namespace::new(), &flags(&url)).under_load(|test| {
        for _ in 0..times() {
            test.await_history();
            redis.run("FLUSHALL");
            rebuild_and_recover(test, &url, "FLUSHALL");
        }
    });
}

#[test]
fn a_rebuild_that_is_killed_part_way_can_be_run_again() {
    acquire_slot();
    let redis = PrivateRedis::start(&[]);
    let url = redis.url(None);
    let is_unfinished = || {
        let metas: Vec<String> = redis.query("KEYS *:meta");
        let token = |meta| redis.query::<String>(&format!("HGET {meta} stamp"));
        metas.iter().any(|meta| token(meta).contains("rebuilding"))
    };
    FaultTest::new(Namespace::new(), &flags(&url)).under_load(|test| {
        for _ in 0..times() {
            test.await_history();
            redis.run("FLUSHALL");
            for stage in ["loading the state", "subscribing again", "holding recent events again"] {
                wait::until("a rebuild to be killed before it is done", || {
                    let rebuild = rebuild::spawn(&test.ns, &flags(&url));
                    wait::until(stage, || rebuild.stderr().contains(stage));
                    std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..50)));
                    drop(rebuild);
                    is_unfinished()
                });
            }
            rebuild_and_recover(test, &url, "three killed rebuilds");
        }
    });
}
