//! The groups' offsets, and with them the relay's positions, lost or moved back.

use super::fault_test::FaultTest;
use crate::support::groups::Group;
use crate::support::*;

/// Kafka lets only an empty group be changed, so the instances are down meanwhile. They are
/// killed, which may leave a commit that is in Kafka and not yet in Redis.
fn tamper(fault: &str, change: impl Fn(&Namespace, &str)) {
    FaultTest::new(Namespace::new(), &[]).under_load(|test| {
        for _ in 0..if long() { 8 } else { 1 } {
            test.await_random_moment();
            test.kill_all();
            for suffix in ["commands", "events", "relay"] {
                change(&test.ns, &test.ns.topic(suffix));
            }
            test.restart(0);
            test.recovers(fault);
            test.restart(1);
            test.restart(2);
        }
    });
}

#[test]
fn deleting_the_offsets_of_every_group_loses_and_doubles_nothing() {
    tamper("deleted offsets", |ns, group| ns.topics.delete_group(group));
}

#[test]
fn resetting_the_offsets_of_every_group_to_earliest_loses_and_doubles_nothing() {
    tamper("offsets reset to earliest", |ns, name| {
        Group::new(ns.brokers(), name.to_owned()).rewind(name, &ns.topics.partitions(name));
    });
}

#[test]
fn without_transactions_a_batch_published_in_part_is_finished_as_it_was_decided() {
    let ns = Namespace::new();
    let flags = ["--transactions", "false", "--shards", "1", "--session-timeout", "3s"];
    let instance = ns.start(&flags);
    // Of two messages that are decided together, only the completion can then be published.
    ns.topics.delete_starting_with(&ns.topic("notices"));
    let start = now();
    let waits = [("overdue", false), ("expired", true)].map(|(id, complete)| {
        let deadline = json!({"at": rfc3339(start + 10), "complete": complete});
        let wait = register(id, &["Scan/Sent/1", "Pay/Done/1"]).with("deadline", deadline);
        Record::command(wait).partition(0).at(start)
    });
    let scan = event("Scan/Sent/1").with("data", json!({"page": "x".repeat(2000)}));
    ns.send_all([Record::event(scan).at(start + 1)].into_iter().chain(waits));
    let first = ns.completion("expired");
    instance.kill();
    ns.topics.delete_group(&ns.topic("relay"));
    // It would satisfy both, if they were decided again.
    ns.send(Record::event(event("Pay/Done/1")).at(start + 2));

    let _instance = ns.start(&flags);

    assert_eq!(ns.notice("overdue").json["type"], "deadline-passed");
    assert_eq!(first.outcome(), "deadline");
    for repeat in ns.await_completions("expired", 2) {
        assert_eq!(repeat.text(), first.text());
    }
}
