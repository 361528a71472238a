//! Redis loses writes under load. Every instance must notice, and a rebuild must put it right.

use std::time::Instant;

use super::fault_test::{FaultTest, long};
use super::slots::acquire_slot;
use crate::support::instance::Instance;
use crate::support::private_redis::PrivateRedis;
use crate::support::redis_cluster::RedisCluster;
use crate::support::*;

fn times() -> usize {
    if long() { 5 } else { 1 }
}

fn flags(url: &str) -> [&str; 4] {
    ["--redis", url, "--session-timeout", "3s"]
}

/// Lets the load get far enough for some of it to have ended, and some to be waiting.
fn await_history(test: &FaultTest) {
    let id = format!("timer-{}", fastrand::u64(..));
    test.ns.command(register(&id, &["Pay/Never/0"]).with("deadline", json!({"after": "1s"})));
    assert_eq!(test.ns.completion(&id).outcome(), "deadline");
    test.ns.settle();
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
            await_history(test);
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
        metas.iter().any(|meta| token(meta).ends_with("rebuilding"))
    };
    let early = ["restoring the history", "replaying commands"];
    FaultTest::new(Namespace::new(), &flags(&url)).under_load(|test| {
        for _ in 0..times() {
            await_history(test);
            redis.run("FLUSHALL");
            for stage in [fastrand::choice(early).unwrap(), "replaying events"] {
                wait::until("a rebuild to be killed before it is done", || {
                    let rebuild = rebuild::spawn(&test.ns, &flags(&url));
                    wait::until(stage, || rebuild.stderr().contains(stage));
                    std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..300)));
                    drop(rebuild);
                    is_unfinished()
                });
            }
            rebuild_and_recover(test, &url, "two killed rebuilds");
        }
    });
}

#[test]
fn an_old_snapshot_is_noticed_by_running_instances_and_rebuilt() {
    acquire_slot();
    let mut redis = PrivateRedis::start(&[]);
    let url = redis.url(None);
    FaultTest::new(Namespace::new(), &flags(&url)).under_load(|test| {
        await_history(test);
        let snapshot = redis.snapshot();
        // From the second time on, the snapshot is also from before a rebuild.
        for _ in 0..=times() {
            await_history(test);
            redis.restore(&snapshot);
            rebuild_and_recover(test, &url, "an old snapshot");
        }
    });
}

#[test]
fn an_old_snapshot_is_noticed_by_instances_that_never_saw_better_and_rebuilt() {
    acquire_slot();
    let mut redis = PrivateRedis::start(&[]);
    let url = redis.url(None);
    FaultTest::new(Namespace::new(), &flags(&url)).under_load(|test| {
        for _ in 0..times() {
            await_history(test);
            let snapshot = redis.snapshot();
            await_history(test);
            test.instances.drain(..).for_each(Instance::kill);
            redis.restore(&snapshot);
            test.instances =
                (0..3).map(|_| Instance::spawn(&mut test.ns.serve(&flags(&url)))).collect();
            rebuild_and_recover(test, &url, "an old snapshot and new instances");
        }
    });
}

#[test]
fn one_flushed_node_of_a_cluster_is_noticed_and_rebuilt() {
    acquire_slot();
    let cluster = RedisCluster::without_replicas();
    let url = cluster.url();
    FaultTest::new(Namespace::new(), &flags(&url)).under_load(|test| {
        // The first shard, which has the definitions and is asked first, is on the first node.
        for node in [1, 0, 2].into_iter().cycle().take(1 + times()) {
            await_history(test);
            assert!(cluster.shards().iter().any(|&(_, holder)| holder == node));
            cluster.nodes[node].run("FLUSHALL");
            rebuild_and_recover(test, &url, "a flushed node");
        }
    });
}
