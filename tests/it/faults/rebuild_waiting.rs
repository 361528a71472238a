//! A Redis that needs a rebuild has just been restored or promoted, and may not be usable at once.

use super::deployment::Deployment;
use super::slots::acquire_slot;
use crate::support::private_redis::PrivateRedis;
use crate::support::redis_cluster::RedisCluster;
use crate::support::*;

/// Rebuilds, sees that the activity "later" is back, and gives the rebuild's log.
#[track_caller]
fn rebuild_later(ns: &Namespace, flags: &[&str]) -> String {
    let rebuild = rebuild::finish(rebuild::spawn(ns, flags));
    let _instance = ns.start(flags);
    assert_eq!(ns.still_waits_for("later"), ["Pay/Done/1"]);
    rebuild.stderr()
}

fn register_later(ns: &Namespace, flags: &[&str]) {
    let instance = ns.start(flags);
    ns.command(register("later", &["Pay/Done/1"]));
    ns.settle();
    instance.stop();
}

/// As is any that `redis-cli --rdb` takes, since that asks as a replica would.
#[test]
fn a_snapshot_of_a_primary_that_had_a_replica_is_rebuilt_without_one() {
    let mut deployment = Deployment::new(&[]);
    let replica = PrivateRedis::start(&[]);
    replica.follow(&deployment.redis);
    deployment.start(&[]).stop();
    let snapshot = deployment.redis.snapshot();
    register_later(&deployment.ns, &deployment.flags(&[]));
    drop(replica);
    deployment.redis.restore(&snapshot);

    let log = rebuild_later(&deployment.ns, &deployment.flags(&[]));
    assert!(!log.contains("lacks a replica"), "{log}");
}

#[test]
fn a_cluster_that_has_lost_its_replicas_is_rebuilt_without_waiting_for_them() {
    acquire_slot();
    let (ns, mut cluster) = (Namespace::new(), RedisCluster::with_replicas());
    let flags = ["--redis", &cluster.url()];
    register_later(&ns, &flags);
    cluster.nodes.truncate(3);
    for node in &cluster.nodes {
        wait::until("the replica to be missed", || node.info("connected_slaves") == Some(0));
        node.run("FLUSHALL");
    }

    let log = rebuild_later(&ns, &flags);
    assert!(!log.contains("lacks a replica"), "{log}");
}

#[test]
fn a_rebuild_waits_for_a_redis_that_is_starting() {
    let mut deployment = Deployment::new(&[]);
    register_later(&deployment.ns, &deployment.flags(&[]));
    deployment.redis.kill();

    let rebuild = rebuild::spawn(&deployment.ns, &deployment.flags(&[]));
    wait::until("a first try", || rebuild.stderr().contains("cannot reach Redis"));
    deployment.redis.restart();
    let rebuild = rebuild::finish(rebuild);
    assert!(rebuild.stdout().contains("1 activities are waiting"), "{}", rebuild.stdout());
}

#[test]
fn a_rebuild_gives_up_on_a_redis_that_stays_away() {
    let mut deployment = Deployment::new(&[]);
    deployment.redis.kill();
    let said = rebuild::refusal(&deployment.ns, &deployment.flags(&["--startup-timeout", "1s"]));
    assert!(said.contains("error: cannot reach Redis"), "{said}");
}
