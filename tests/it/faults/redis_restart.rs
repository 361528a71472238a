//! One Redis that is killed, or forgets its scripts.

use super::fault_test::FaultTest;
use super::slots::acquire_slot;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

#[test]
fn redis_killed_and_restarted_from_its_append_only_file_needs_no_operator() {
    acquire_slot();
    // With `everysec`, a slow disk makes Redis answer before it has written.
    let mut redis = PrivateRedis::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    FaultTest::new(Namespace::new(), &["--redis", &redis.url(None)]).under_load(|test| {
        for _ in 0..if long() { 15 } else { 2 } {
            test.await_progress();
            redis.kill();
            outage::await_paused(&test.instances);
            redis.restart();
            test.recovers("a restart of Redis");
        }
        test.instances.iter_mut().for_each(|instance| instance.await_ready());
    });
}

#[test]
fn flushed_scripts_are_loaded_again_without_a_pause() {
    acquire_slot();
    let redis = PrivateRedis::start(&[]);
    FaultTest::new(Namespace::new(), &["--redis", &redis.url(None)]).under_load(|test| {
        for _ in 0..if long() { 100 } else { 5 } {
            redis.run("SCRIPT FLUSH");
            test.recovers("SCRIPT FLUSH");
        }
        assert!(redis.query::<String>("INFO errorstats").contains("errorstat_NOSCRIPT"));
        for instance in &test.instances {
            assert!(!instance.process.stderr().contains("paused: Redis"));
        }
    });
}
