//! Brokers that go away.

use super::drill::{Drill, long};
use super::turns::take_turn;
use crate::support::private_kafka::PrivateKafka;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

fn on_own_servers(brokers: usize, protocol: &str, faults: impl FnOnce(&Drill, &mut PrivateKafka)) {
    take_turn();
    let (mut kafka, redis) = (PrivateKafka::start(brokers), PrivateRedis::start(&[]));
    let ns = Namespace::on(&kafka.address(), "drill");
    let flags = ["--redis", &redis.url(None), "--group-protocol", protocol];
    Drill::new(ns, &flags).under_load(|drill| faults(drill, &mut kafka));
}

/// The short forms have one protocol each, since starting brokers is most of their time.
fn protocols(short: &'static str) -> Vec<&'static str> {
    if long() { vec!["classic", "consumer"] } else { vec![short] }
}

#[track_caller]
fn await_readiness(drill: &Drill, status: u16) {
    for instance in &drill.instances {
        wait::until(&format!("/readyz to answer {status}"), || {
            assert_eq!(instance.status("/healthz"), Some(200), "/healthz");
            instance.status("/readyz") == Some(status)
        });
    }
}

#[test]
fn while_kafka_restarts_instances_are_alive_and_not_ready_and_then_resume_unaided() {
    for protocol in protocols("classic") {
        on_own_servers(1, protocol, |drill, kafka| {
            for _ in 0..if long() { 4 } else { 1 } {
                drill.await_random_moment();
                // A lone broker that is killed can lose transaction markers, which no client can mend.
                kafka.stop(0);
                await_readiness(drill, 503);

                kafka.revive(0);
                drill.recovers(&format!("a restart of Kafka ({protocol})"));
                await_readiness(drill, 200);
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
        ("the leader of completions", "drill.completions"),
        ("the leader of events", "drill.events"),
    ];
    for protocol in protocols("consumer") {
        on_own_servers(3, protocol, |drill, kafka| {
            for (role, topic) in &leaders[..if long() { leaders.len() } else { 1 }] {
                kafka.await_in_sync();
                let leader = kafka.leader(topic);
                drill.await_random_moment();

                kafka.kill(leader);
                drill.recovers(&format!("killing {role} ({protocol})"));
                await_readiness(drill, 200);
                if long() {
                    kafka.revive(leader);
                }
            }
        });
    }
}
