//! The warnings of topics and snapshots from which a replay could not restore Redis.

use crate::support::instance::Instance;
use crate::support::private_redis::PrivateRedis;
use crate::support::redis_cluster::RedisCluster;
use crate::support::unreadable::{await_warning, warnings};
use crate::support::*;

fn gauge(instance: &Instance, cause: &str) -> f64 {
    let series = instance.metric("eventwait_warnings");
    series.iter().find(|(labels, _)| labels.contains(cause)).unwrap().1
}

/// An instance whose events topic keeps records for a second.
fn start_with_brief_retention(ns: &Namespace, redis: &str) -> Instance {
    ns.topics.create(&ns.topic("events"), 1, &[("retention.ms", "1000")]);
    let instance = ns.start(&["--redis", redis]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.settle();
    instance
}

/// Changes a topic, and waits until a check has noticed. No check that ends later began earlier.
fn await_check(ns: &Namespace, instance: &Instance, limit: &str) {
    ns.topics.configure(&ns.topic("commands"), &[("retention.bytes", limit)]);
    let expected = f64::from(limit != "-1");
    wait::until("a check of the topics", || gauge(instance, "retention-bytes") == expected);
}

#[test]
fn compaction_and_a_limit_of_size_are_warned_of_once_and_until_they_are_changed() {
    let ns = Namespace::new();
    let [events, commands, matched] = ["events", "commands", "matched"].map(|s| ns.topic(s));
    ns.topics.create(&events, 1, &[("cleanup.policy", "compact,delete")]);
    ns.topics.create(&commands, 1, &[("retention.bytes", "1000000000")]);
    // Without `delete`, this limit does nothing.
    ns.topics.create(&matched, 1, &[("cleanup.policy", "compact"), ("retention.bytes", "1")]);
    let config = ns.file("settings.toml", format!("[[sources]]\npattern = '{matched}'"));

    let instance = ns.start(&["--config", &config]);

    await_warning(&instance, &[&format!("compaction is on for {events}, {matched}.")]);
    await_warning(&instance, &[&format!("retention.bytes is set for {commands}.")]);
    assert_eq!(instance.status("/readyz"), Some(200));

    await_check(&ns, &instance, "-1");
    assert_eq!(warnings(&instance).len(), 1);
    assert_eq!(gauge(&instance, "compacted"), 1.0);
    assert_eq!(instance.process.stderr().matches("compaction is on").count(), 1);
}

#[test]
fn a_snapshot_older_than_the_retention_is_warned_of_only_if_redis_has_changed_since() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let instance = start_with_brief_retention(&ns, &redis.url(None));
    let topic = format!("the retention of {}.", ns.topic("events"));
    await_warning(&instance, &[&redis.address(), "no snapshot since it started", &topic]);
    assert_eq!(gauge(&instance, "old-snapshot"), 1.0);

    // Those are the last writes of an idle service.
    redis.await_output_checkpoints(&ns);
    redis.run("SAVE");
    let saved = now();
    wait::until("the snapshot to outlast the retention", || now() > saved + 2 * SECOND);
    wait::until("the warning to end", || warnings(&instance).is_empty());
    assert!(now() > redis.info::<i64>("rdb_last_save_time").unwrap() * SECOND + SECOND);

    ns.command(register("another", &["Pay/Done/2"]));
    await_warning(&instance, &[&redis.address(), "no snapshot since 20", &topic]);
}

#[test]
fn the_age_of_a_snapshot_does_not_matter_with_an_append_only_file() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&["--appendonly", "yes"]));
    let instance = start_with_brief_retention(&ns, &redis.url(None));

    // The second shows that the first has gone on to look at Redis.
    await_check(&ns, &instance, "1000000000");
    await_check(&ns, &instance, "-1");

    assert!(!instance.process.stderr().contains("no snapshot"));
}

#[test]
fn the_node_of_a_cluster_that_does_not_save_is_named() {
    let (ns, cluster) = (Namespace::new(), RedisCluster::without_replicas());
    let unsaved = 1;
    for (_, node) in cluster.nodes.iter().enumerate().filter(|(n, _)| *n != unsaved) {
        node.run("CONFIG SET appendonly yes");
    }

    let instance = start_with_brief_retention(&ns, &cluster.url());

    await_warning(&instance, &[&cluster.nodes[unsaved].address(), "no snapshot"]);
}
