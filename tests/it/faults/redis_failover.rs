//! Replicas, Sentinel and Redis Cluster. None of these faults may call for an operator.

use nix::sys::signal::Signal;

use super::fault_test::FaultTest;
use super::slots::acquire_slot;
use crate::support::groups::Group;
use crate::support::private_redis::PrivateRedis;
use crate::support::redis_cluster::RedisCluster;
use crate::support::sentinel::{MASTER, Sentinels};
use crate::support::*;

fn times() -> usize {
    if long() { 6 } else { 1 }
}

/// Calls `fail_over` under load, whenever the Sentinels are able to.
fn with_sentinels(fail_over: impl Fn(&mut Sentinels, &FaultTest)) {
    acquire_slot();
    let mut sentinels = Sentinels::start();
    let flags = ["--redis", &sentinels.url(), "--redis-sentinel-master", MASTER];
    FaultTest::new(Namespace::new(), &flags).under_load(|test| {
        for _ in 0..times() {
            sentinels.await_able_to_fail_over();
            test.await_progress();
            fail_over(&mut sentinels, test);
        }
    });
}

#[test]
fn nothing_is_committed_or_published_until_a_stopped_replica_has_it() {
    let (ns, primary) = (Namespace::new(), PrivateRedis::start(&["--repl-timeout", "600"]));
    let mut replica = PrivateRedis::start(&[]);
    replica.follow(&primary);
    let instance = ns.start(&["--redis", &primary.url(None)]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.settle();
    let completions = ns.topics.end_offsets(&ns.topic("completions"));

    replica.process.signal(Signal::SIGSTOP);
    let event = ns.raise("Pay/Done/1");
    ns.command(register("empty", &[]));

    for worker in ["events", "relay"] {
        let gave_up = format!("{worker} paused: only 0 of the 1 replicas");
        wait::until(&gave_up, || instance.process.stderr().contains(&gave_up));
    }
    assert_eq!(ns.topics.end_offsets(&ns.topic("completions")), completions);
    let group = Group::new(&servers::kafka(), ns.topic("events"));
    let end = [(event.partition, event.offset + 1)];
    assert!(!wait::until_some("the offsets", || group.has_committed(&event.topic, &end)));

    replica.process.signal(Signal::SIGCONT);
    ns.satisfied("order");
    assert_eq!(ns.completed_activities(), ["empty", "order"]);
}

#[test]
fn sentinel_replacing_a_killed_primary_loses_nothing() {
    with_sentinels(|sentinels, test| {
        sentinels.kill_primary();
        test.recovers("a promotion by Sentinel, after a kill");
        sentinels.revive();
    });
}

#[test]
fn a_sentinel_failover_forced_on_a_live_primary_loses_nothing() {
    with_sentinels(|sentinels, test| {
        sentinels.force_failover();
        test.recovers("SENTINEL FAILOVER");
    });
}

#[test]
fn a_cluster_failover_loses_nothing_whether_asked_for_or_after_a_kill() {
    acquire_slot();
    let mut cluster = RedisCluster::with_replicas();
    FaultTest::new(Namespace::new(), &["--redis", &cluster.url()]).under_load(|test| {
        for kill in [false, true].repeat(times()) {
            cluster.await_able_to_fail_over();
            test.await_progress();
            let (_, primary) = fastrand::choice(cluster.shards()).unwrap();
            let replica = cluster.replica_of(primary);
            if kill {
                cluster.nodes[primary].kill();
            } else {
                cluster.nodes[replica].run("CLUSTER FAILOVER");
            }
            wait::until("the replica to be promoted", || cluster.nodes[replica].is_primary());
            test.recovers(if kill {
                "a promotion in a cluster, after a kill"
            } else {
                "CLUSTER FAILOVER"
            });
            if kill {
                cluster.nodes[primary].restart();
            }
        }
    });
}

#[test]
fn moving_the_slots_of_every_shard_loses_nothing() {
    acquire_slot();
    let cluster = RedisCluster::without_replicas();
    FaultTest::new(Namespace::new(), &["--redis", &cluster.url()]).under_load(|test| {
        for _ in 0..times() {
            let before = cluster.shards();
            assert!(before.iter().any(|&(_, node)| node != before[0].1), "shards are not spread");
            for &(slot, node) in &before {
                cluster.move_slot(slot, node, cluster.next_primary(node));
                test.recovers("a slot moving");
            }
            let moved = before.iter().map(|&(slot, node)| (slot, cluster.next_primary(node)));
            assert_eq!(cluster.shards(), Vec::from_iter(moved));
        }
    });
}
