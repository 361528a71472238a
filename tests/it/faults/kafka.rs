//! Brokers that go away.

use super::fault_test::FaultTest;
use super::slots::acquire_slot;
use crate::support::private_kafka::PrivateKafka;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

fn on_own_servers(
    brokers: usize,
    protocol: &str,
    faults: impl FnOnce(&FaultTest, &mut PrivateKafka),
) {
    acquire_slot();
    let (mut kafka, redis) = (PrivateKafka::start(brokers), PrivateRedis::start(&[]));
    let ns = Namespace::on(&kafka.address(), "test");
    let flags = ["--redis", &redis.url(None), "--group-protocol", protocol];
    let mut test = FaultTest::new(ns, &flags);
    test.under_load(|test| faults(test, &mut kafka));
    for instance in &test.instances {
        let is_slowed = instance.process.stderr().contains("Kafka took only part of a batch");
        assert!(!is_slowed, "an outage was taken for a quota");
    }
}

/// The short forms have one protocol each, since starting brokers is most of their time.
fn protocols(short: &'static str) -> Vec<&'static str> {
    if long() { vec!["classic", "consumer"] } else { vec![short] }
}

#[track_caller]
fn await_readiness(test: &FaultTest, status: u16) {
    for instance in &test.instances {
        wait::until(&format!("/readyz to answer {status}"), || {
            assert_eq!(instance.status("/healthz"), Some(200), "/healthz");
            instance.status("/readyz") == Some(status)
        });
    }
}

#[test]
fn while_kafka_restarts_instances_are_alive_and_not_ready_and_then_resume_unaided() {
    for protocol in protocols("classic") {
        on_own_servers(1, protocol, |test, kafka| {
            for _ in 0..if long() { 4 } else { 1 } {
                test.await_random_moment();
                // A lone broker that is killed can lose transaction markers, which no client can mend.
                kafka.stop(0);
                await_readiness(test, 503);

                kafka.revive(0);
                test.recovers(&format!("a restart of Kafka ({protocol})"));
                await_readiness(test, 200);
            }
        });
    }
}

#[test]
fn killing_the_leader_among_three_brokers_loses_and_doubles_nothing() {
    // Each broker also leads a share of the input and the output.
    let leaders = [
        ("the transaction coordinator", "__transaction_state"),
        ("the group coordinator", "__consumer_offsets"),
        ("the leader of completions", "test.completions"),
        ("the leader of events", "test.events"),
    ];
    for protocol in protocols("consumer") {
        on_own_servers(3, protocol, |test, kafka| {
            for (role, topic) in &leaders[..if long() { leaders.len() } else { 1 }] {
                kafka.await_in_sync();
                let leader = kafka.leader(topic);
                test.await_random_moment();

                kafka.kill(leader);
                test.recovers(&format!("killing {role} ({protocol})"));
                await_readiness(test, 200);
                if long() {
                    kafka.revive(leader);
                }
            }
        });
    }
}
