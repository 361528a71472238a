//! Redis loses writes under load, and the running instances restore them with no operator.

use super::deployment::Deployment;
use super::fault_test::FaultTest;
use super::slots::acquire_slot;
use crate::support::instance::Instance;
use crate::support::private_redis::{PrivateRedis, url_of};
use crate::support::redis_cluster::RedisCluster;
use crate::support::*;

const LEADS: &str = "this instance rebuilds the store";

fn times() -> usize {
    if long() { 6 } else { 1 }
}

fn logged(instances: &[Instance], line: &str) -> usize {
    instances.iter().map(|instance| instance.process.stderr().matches(line).count()).sum()
}

/// Does `lose`, and requires that a rebuild, and not luck, gets the work going again.
#[track_caller]
fn heals(test: &mut FaultTest, fault: &str, lose: impl FnOnce(&mut FaultTest)) {
    test.await_history();
    let rebuilds = |test: &FaultTest| logged(&test.instances, "rebuilt the store");
    let before = rebuilds(test);
    lose(test);
    test.recovers(fault);
    wait::until("a rebuild in the log", || rebuilds(test) > before);
}

#[test]
fn a_flushed_redis_is_restored_though_it_is_flushed_again_meanwhile() {
    acquire_slot();
    let redis = PrivateRedis::start(&[]);
    FaultTest::new(Namespace::new(), &["--redis", &redis.url(None)]).under_load(|test| {
        for _ in 0..times().div_ceil(2) {
            heals(test, "FLUSHALL", |_| redis.run("FLUSHALL"));
            heals(test, "FLUSHALL in the middle of a rebuild", |test| {
                // The state cannot be loaded before this transaction ends.
                let transaction = test.ns.hold_back("state", 0);
                let loads = |test: &FaultTest| logged(&test.instances, "loading the state: 0 ");
                let before = loads(test);
                redis.run("FLUSHALL");
                wait::until("the loading to begin", || loads(test) > before);
                redis.run("FLUSHALL");
                transaction.abort();
            });
        }
    });
}

#[test]
fn a_redis_that_comes_back_from_an_old_snapshot_is_brought_up_to_date() {
    acquire_slot();
    let mut redis = PrivateRedis::start(&[]);
    FaultTest::new(Namespace::new(), &["--redis", &redis.url(None)]).under_load(|test| {
        test.await_history();
        let snapshot = redis.snapshot();
        // From the second time on, the snapshot is also from before a rebuild.
        for _ in 0..=times() {
            heals(test, "an old snapshot", |_| redis.restore(&snapshot));
        }
    });
}

#[test]
fn instances_that_start_on_an_old_snapshot_notice_and_bring_it_up_to_date() {
    acquire_slot();
    let mut redis = PrivateRedis::start(&[]);
    let flags = ["--redis", &redis.url(None), "--session-timeout", "3s"];
    FaultTest::new(Namespace::new(), &flags).under_load(|test| {
        for _ in 0..times() {
            test.await_history();
            let snapshot = redis.snapshot();
            test.await_history();
            test.instances.drain(..).for_each(Instance::kill);
            redis.restore(&snapshot);
            test.instances = (0..3).map(|_| Instance::spawn(&mut test.ns.serve(&flags))).collect();
            test.recovers("an old snapshot and new instances");
            wait::until("a rebuild in the log", || {
                logged(&test.instances, "rebuilt the store") > 0
            });
        }
    });
}

#[test]
fn a_stale_replica_that_takes_over_is_brought_up_to_date() {
    acquire_slot();
    let mut servers = [(); 2].map(|()| PrivateRedis::start(&[]));
    servers[1].follow(&servers[0]);
    FaultTest::new(Namespace::new(), &["--redis", &url_of(&servers)]).under_load(|test| {
        test.await_history();
        servers[1].run("REPLICAOF NO ONE");
        heals(test, "a stale replica", |_| servers[0].kill());
    });
}

#[test]
fn one_flushed_node_of_a_cluster_is_restored() {
    acquire_slot();
    let cluster = RedisCluster::without_replicas();
    FaultTest::new(Namespace::new(), &["--redis", &cluster.url()]).under_load(|test| {
        // The first shard, which has the definitions and the lease, is on the first node.
        for node in [1, 0, 2].into_iter().cycle().take(1 + times()) {
            assert!(cluster.shards().iter().any(|&(_, holder)| holder == node));
            heals(test, "a flushed node", |_| cluster.nodes[node].run("FLUSHALL"));
        }
    });
}

#[test]
fn one_instance_rebuilds_while_all_show_it_and_another_takes_over_when_it_dies() {
    acquire_slot();
    let redis = PrivateRedis::start(&[]);
    FaultTest::new(Namespace::new(), &["--redis", &redis.url(None)]).under_load(|test| {
        test.await_history();
        let transaction = test.ns.hold_back("state", 0);
        redis.run("FLUSHALL");
        for instance in &test.instances {
            let status = wait::until_some("the rebuild's progress in the status", || {
                let status = instance.api().get("/v1/status")["rebuild"].take();
                (status["phase"] == "loading the state" && status["done"].as_i64() > Some(0))
                    .then_some(status)
            });
            assert!(status["done"].as_i64() < status["total"].as_i64(), "{status}");
            let metrics = ["rebuilding", "rebuild_needed", "ready"]
                .map(|name| instance.metric(&format!("eventwait_{name}"))[0].1);
            assert_eq!(metrics, [1.0, 0.0, 0.0]);
        }
        assert_eq!(logged(&test.instances, LEADS), 1);

        let leader =
            test.instances.iter().position(|instance| instance.process.stderr().contains(LEADS));
        test.instances.remove(leader.unwrap()).kill();
        transaction.abort();
        test.recovers("a kill of the instance that was rebuilding");

        let finished = || {
            test.instances.iter().map(|i| i.metric("eventwait_rebuilds_total")[0].1).sum::<f64>()
        };
        wait::until("the metrics and the status to show the end", || {
            finished() == 1.0
                && test.instances.iter().all(|i| i.api().get("/v1/status")["rebuild"].is_null())
        });
    });
}

#[test]
fn an_instance_with_another_redis_stops_and_says_so_and_the_namespace_goes_on() {
    let (deployment, other) =
        (Deployment::self_healing(&["--session-timeout", "3s"]), PrivateRedis::start(&[]));
    let (ns, right) = (&deployment.ns, deployment.start(&[]));
    ns.command(register("order", &["Pay/Done/1"]));
    ns.settle();
    let journal = ns.topics.end_offsets(&ns.topic("journal"));

    let wrong =
        [Instance::spawn(&mut ns.serve(&["--redis", &other.url(None), "--session-timeout", "3s"]))];

    wrong[0].await_log(&["a different Redis server", "give every instance the same redis setting"]);
    wait::until("the call for a person", || {
        wrong[0].metric("eventwait_rebuild_needed")[0].1 == 1.0
    });
    outage::await_paused(&wrong);
    assert_eq!(ns.topics.end_offsets(&ns.topic("journal")), journal);
    ns.raise("Pay/Done/1");
    assert_eq!(ns.completed_activities(), ["order"]);
    assert!(!right.process.stderr().contains("lost writes"));
}

#[test]
fn healing_stops_at_state_that_is_gone_and_goes_on_once_a_snapshot_covers_it() {
    let mut deployment = Deployment::self_healing(&["--session-timeout", "3s"]);
    let instances = [deployment.start(&[]), deployment.start(&[])];
    deployment.ns.command(register("order", &["Pay/Done/1"]));
    deployment.ns.settle();
    let snapshot = deployment.redis.snapshot();
    let (topics, state) = (&deployment.ns.topics, deployment.ns.topic("state"));
    for policy in ["delete", "compact"] {
        topics.configure(&state, &[("cleanup.policy", policy)]);
        wait::until("the policy to change", || topics.setting(&state, "cleanup.policy") == policy);
        if policy == "delete" {
            topics.delete_all_records(&state);
        }
    }

    deployment.redis.run("FLUSHALL");

    outage::await_call_for_rebuild(&instances);
    instances.iter().for_each(|instance| {
        instance.await_log(&["the state topic has lost commits", "--accept-gap"])
    });
    deployment.redis.restore(&snapshot);
    deployment.ns.raise("Pay/Done/1");
    deployment.ns.satisfied("order");
}

#[test]
fn a_rebuild_on_a_snapshot_reads_only_what_came_after_it() {
    let mut deployment = Deployment::self_healing(&[]);
    let instance = deployment.start(&[]);
    let complete = |ns: &Namespace, label: &str, count| {
        let each = |record: fn(&str) -> Record| {
            ns.send_all((0..count).map(|n| record(&format!("{label}{n}"))))
        };
        each(|id| Record::command(register(id, &[&format!("Pay/Done/{id}")])));
        each(|id| Record::event(event(&format!("Pay/Done/{id}"))));
        ns.await_completions(label, count);
        ns.settle();
    };
    complete(&deployment.ns, "old-", 3000);
    let snapshot = deployment.redis.snapshot();
    complete(&deployment.ns, "new-", 10);

    deployment.redis.restore(&snapshot);

    instance.await_log(&["rebuilt the store"]);
    let log = instance.process.stderr();
    // A reader may have held the new events again before an owner noticed the loss.
    for (phase, least) in [("loading the state", 10), ("holding recent events again", 0)] {
        let (_, rest) = log.split_once(phase).expect(&log);
        let count =
            rest.strip_prefix(": 0 of ").map_or("0", |text| text.split(' ').next().unwrap());
        assert!((least..100).contains(&count.parse().unwrap()), "{phase} read {count} offsets");
    }
    let ns = &deployment.ns;
    assert_eq!(ns.all_completions().len(), 3010);
    let new_events = (0..10).map(|n| event(&format!("Pay/Done/new-{n}")));
    ns.command(
        register("after", &[]).with("events", Value::from_iter(new_events)).with("lookback", "5m"),
    );
    ns.satisfied("after");
}
