//! A loss of Redis takes nothing away, whatever Kafka has dropped from the input and the output.

use std::path::Path;
use std::process::Command;

use super::{DAY, end, raised, register_tree};
use crate::support::namespace::SHARDS;
use crate::support::private_redis::PrivateRedis;
use crate::support::process::Process;
use crate::support::*;

fn delete_all_records(ns: &Namespace, suffixes: [&str; 2]) {
    for suffix in suffixes {
        ns.topics.delete_all_records(&ns.topic(suffix));
    }
}

#[test]
fn a_wait_that_has_outlived_its_input_heals_whole_from_an_empty_redis() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let _instance = ns.start(&["--redis", &redis.url(None)]);
    let start = now() - 9 * DAY;
    let case = register("case", &["Parent/Approve/1", "Child/Approve/1"]);
    ns.send(Record::command(case.with("deadline", json!({"after": "10d"}))).at(start));
    let first = ns.send(raised("Parent/Approve/1").at(start + DAY));
    ns.settle();
    delete_all_records(&ns, ["commands", "events"]);

    redis.run("FLUSHALL");
    ns.raise("Child/Approve/1");

    let completion = ns.satisfied("case");
    assert_eq!(completion.json["events"][0]["source"], first.source());
    assert_eq!(completion.json["deadline"], rfc3339(start + 10 * DAY));
    assert_eq!(ns.completed_activities(), ["case"]);
}

#[test]
fn a_half_paid_sum_keeps_its_total_and_its_ids_when_the_input_and_redis_are_both_gone() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let _instance = ns.start(&["--redis", &redis.url(None)]);
    let pay = |id: &str, amount: u32| {
        let part = event("Pay/Part/1").with("id", id).with("data", json!({"amount": amount}));
        ns.send(Record::event(part))
    };
    let sum = event("Pay/Part/1").with("sum", "event.data.amount").with("at_least", 100);
    ns.command(register_tree("invoice", [sum]));
    let before = [pay("a", 20), pay("b", 30)];
    ns.settle();
    delete_all_records(&ns, ["commands", "events"]);

    redis.run("FLUSHALL");
    pay("b", 30);
    let after = [pay("c", 49), pay("d", 1)];

    let completion = ns.satisfied("invoice");
    let counted = completion.list("events").iter().map(|event| event["source"].clone());
    let paid = before.iter().chain(&after).map(|sent| sent.source());
    assert_eq!(Vec::from_iter(counted), Vec::from_iter(paid));
}

#[test]
fn nothing_is_published_again_when_the_output_and_redis_are_both_gone() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let _instance = ns.start(&["--redis", &redis.url(None)]);
    let overdue = json!({"after": "1ms", "complete": false});
    ns.command(register("overdue", &["Pay/Done/1"]).with("deadline", overdue));
    ns.command(register("paid", &["Pay/Done/2"]));
    ns.command(register("cancelled", &["Pay/Done/3"]));
    ns.raise("Pay/Done/2");
    ns.command(cancel("cancelled"));
    // It has readers of its own, so that those of `ns` see only what follows the deletion.
    let before = Namespace::on(ns.brokers(), &ns.name);
    before.notice("overdue");
    assert_eq!(before.completed_activities(), ["cancelled", "paid"]);
    delete_all_records(&ns, ["completions", "notices"]);

    redis.run("FLUSHALL");
    ns.raise("Pay/Done/1");

    ns.satisfied("overdue");
    // A reader cannot tell that it is at the end of an emptied partition until it gets a record.
    let filler = |suffix| (0..PARTITIONS).map(move |n| Record::null(suffix).partition(n));
    ns.send_all(filler("completions").chain(filler("notices")));
    let mut published = [ns.all_completions(), ns.notices_so_far()].concat();
    published.retain(|message| !message.value.is_empty());
    assert_eq!(published.len(), 1, "{published:?}");
}

/// Both are in one test because Kafka's cleaner looks for work only every 15 s.
#[test]
fn an_event_that_compaction_removed_still_counts_after_a_reshard_and_after_a_loss() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let url = redis.url(None);
    let eager =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    ns.topics.create(&ns.topic("events"), 1, &eager);
    let instance = ns.start(&["--redis", &url]);
    for id in ["resharded", "lost"] {
        ns.command(register(id, &["Pay/Done/1", "Parcel/Sent/1"]));
    }
    ns.raise("Pay/Done/1");
    ns.settle();
    wait::until("compaction to remove the payment", || {
        // This has the payment's Kafka key, and closes the segment before it.
        ns.raise("Pay/Done/2");
        ns.records("events").iter().all(|record| record.json["match_key"] != "1")
    });
    instance.stop();

    let flags = ["--redis", &url, "--shards", "2"];
    rebuild::run(&ns, &[&flags[..], &["--reshard"]].concat());
    let _instance = ns.start(&flags);
    let resharded = end(&ns, "resharded").missing();
    redis.run("FLUSHALL");
    let lost = end(&ns, "lost").missing();

    assert_eq!([resharded, lost], [["Parcel/Sent/1"]; 2]);
}

#[track_caller]
fn assert_refused_unless_only_compacted(suffix: &str, partitions: i32) {
    for settings in [&[][..], &[("cleanup.policy", "compact,delete")]] {
        let ns = Namespace::new();
        let topic = ns.topic(suffix);
        ns.topics.create(&topic, partitions, settings);

        let mut process = Process::spawn(&mut ns.serve(&[]));

        assert_eq!(process.await_exit().code(), Some(1));
        let said = process.stderr();
        assert!(said.contains(&topic) && said.contains("cleanup.policy"), "{said}");
    }
}

#[test]
fn a_journal_that_retention_could_empty_is_refused_at_start() {
    assert_refused_unless_only_compacted("journal", 1);
}

#[test]
fn a_state_topic_that_retention_could_empty_is_refused_at_start() {
    assert_refused_unless_only_compacted("state", SHARDS as i32);
}

#[test]
fn a_backup_with_redis_cli_is_not_taken_for_a_lost_replica() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&["--repl-diskless-sync-delay", "0"]));
    let mut backup = Command::new(Path::new(&servers::redis_program()).with_file_name("redis-cli"));
    backup.args(["-u", &redis.url(None), "--rdb", &ns.file("backup.rdb", "")]);
    assert!(Process::spawn(&mut backup).await_exit().success());
    wait::until("the backup to disconnect", || redis.info("connected_slaves") == Some(0));

    let instance = ns.start(&["--redis", &redis.url(None)]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.raise("Pay/Done/1");
    ns.satisfied("order");

    // An instance that pauses for a replica says so, which spares the test a stopwatch.
    let log = instance.process.stderr();
    assert!(!log.contains("lacks a replica") && !log.contains("replicas online"), "{log}");
}

#[test]
fn a_search_by_time_that_finds_nothing_is_not_taken_for_the_end_of_the_partition() {
    use eventwait::base::Timestamp;
    use eventwait::kafka::Kafka;

    let ns = Namespace::new();
    ns.create_input_topics();
    let sent = ns.raise("Pay/Done/1");
    let kafka = crate::faults::client(ns.brokers(), &ns.name);

    let mut reader = kafka.read_since(&[&sent.topic], Timestamp(sent.time + DAY)).unwrap();

    assert_eq!(reader.next_batch(9).unwrap().len(), 1);
}
