//! One Redis that is killed, or forgets its scripts.

use super::drill::{Drill, long};
use super::turns::take_turn;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

#[test]
fn redis_killed_and_restarted_from_its_append_only_file_needs_no_operator() {
    take_turn();
    // With `everysec`, a slow disk makes Redis answer before it has written.
    let mut redis = PrivateRedis::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    Drill::new(Namespace::new(), &["--redis", &redis.url(None)]).under_load(|drill| {
        for _ in 0..if long() { 15 } else { 2 } {
            drill.await_progress();
            redis.kill();
            outage::await_paused(&drill.instances);
            redis.restart();
            drill.recovers("a restart of Redis");
        }
        drill.instances.iter_mut().for_each(|instance| instance.await_ready());
    });
}

#[test]
fn flushed_scripts_are_loaded_again_without_a_pause() {
    take_turn();
    let redis = PrivateRedis::start(&[]);
    Drill::new(Namespace::new(), &["--redis", &redis.url(None)]).under_load(|drill| {
        for _ in 0..if long() { 100 } else { 5 } {
            redis.run("SCRIPT FLUSH");
            drill.recovers("SCRIPT FLUSH");
        }
        assert!(redis.query::<String>("INFO errorstats").contains("errorstat_NOSCRIPT"));
        for instance in &drill.instances {
            assert!(!instance.process.stderr().contains("paused: Redis"));
        }
    });
}
