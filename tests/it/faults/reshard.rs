//! Changing the number of shards.

use super::deployment::Deployment;
use super::fault_test::FaultTest;
use super::slots::acquire_slot;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

fn shards(redis: &PrivateRedis) -> usize {
    redis.query::<Vec<String>>("KEYS *:meta").len()
}

#[test]
fn shards_are_added_and_taken_away_under_load_and_a_snapshot_of_the_old_layout_is_replaced() {
    acquire_slot();
    let mut redis = PrivateRedis::start(&[]);
    let url = redis.url(None);
    FaultTest::new(Namespace::new(), &["--redis", &url]).under_load(|test| {
        test.await_history();
        let snapshot = redis.snapshot();
        for count in [7, 2].repeat(if long() { 3 } else { 1 }) {
            let flags = [
                "--redis",
                &url,
                "--session-timeout",
                "3s",
                "--reshard",
                "--shards",
                &count.to_string(),
            ];
            let summary = rebuild::run(&test.ns, &flags);
            assert!(summary.contains("Nothing was unrecoverable"), "{summary}");
            test.recovers("a change of shards");
            assert_eq!(shards(&redis), count);
        }

        redis.restore(&snapshot);
        test.recovers("a snapshot with another number of shards");
        assert_eq!(shards(&redis), 2);
    });
}

#[test]
fn resharding_keeps_an_activity_whose_registration_retention_has_removed() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let _instance = deployment.start(&[]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.settle();
    ns.topics.delete_all_records(&ns.topic("commands"));

    rebuild::run(ns, &deployment.flags(&["--reshard", "--shards", "2"]));

    ns.raise("Pay/Done/1");
    ns.satisfied("order");
    assert_eq!(shards(&deployment.redis), 2);
}
