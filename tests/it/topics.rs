//! The topics that the service creates, finds and reads.

use crate::support::process::Process;
use crate::support::*;

#[test]
fn missing_topics_are_created_and_existing_ones_are_used_as_they_are() {
    let ns = Namespace::new();
    ns.topics.create(&ns.topic("events"), 5, &[("retention.ms", "86400000")]);
    let shape = |suffix| {
        let topic = ns.topic(suffix);
        (ns.topics.partitions(&topic).len(), ns.topics.setting(&topic, "retention.ms"))
    };

    let _instance = ns.start(&["--partitions", "2"]);

    assert_eq!(shape("events"), (5, "86400000".to_owned()));
    let ninety_days = (90 * 24 * 60 * MINUTE).to_string();
    for suffix in ["commands", "completions", "notices", "dead-letters"] {
        assert_eq!(shape(suffix), (2, ninety_days.clone()), "{suffix}");
    }
}

#[test]
fn a_missing_topic_stops_start_up_when_topics_may_not_be_created() {
    let ns = Namespace::new();

    let mut process =
        Process::spawn(&mut ns.serve(&["--create-topics", "false", "--startup-timeout", "5s"]));

    assert_eq!(process.await_exit().code(), Some(1));
    assert!(process.stderr().contains(&ns.topic("")), "it names no topic");
    assert_eq!(ns.topics.starting_with(&ns.topic("")), [""; 0]);
}

#[test]
fn events_from_every_listed_topic_count_from_the_earliest_offset() {
    let ns = Namespace::new();
    ns.create_input_topics();
    ns.topics.create(&ns.topic("payments"), 1, &[]);
    ns.command(register("order", &["Parcel/Sent/1", "Pay/Done/1"]));
    let parcel = ns.raise("Parcel/Sent/1");
    let payment = ns.send(Record::raw("payments", event("Pay/Done/1").to_string()));

    let listed = [ns.topic("events"), ns.topic("payments")].join(",");
    let _instance = ns.start(&["--event-topics", &listed]);

    let completion = ns.satisfied("order").json;
    assert_eq!(completion["events"][0]["source"], parcel.source());
    assert_eq!(completion["events"][1]["source"], payment.source());
}

#[test]
fn a_sample_asks_about_all_topics_in_one_request() {
    const TOPICS: usize = 12;
    let ns = Namespace::new();
    let listed = Vec::from_iter((0..TOPICS).map(|n| ns.topic(&format!("source{n}")))).join(",");
    let mut serve = ns.serve(&["--event-topics", &listed, "--partitions", "1"]);
    serve.args(["--kafka-properties", "debug=protocol", "--log-level", "debug"]);
    let instance = instance::Instance::start(&mut serve);
    let from = instance.process.stderr().len();

    // A sample asks where the partitions end, and now and then where they begin.
    let (offsets, lookups) = wait::until_some("some samples", || {
        let log = instance.process.stderr();
        let [offsets, lookups] =
            ["Sent ListOffsets", "Sent Metadata"].map(|sent| log[from..].matches(sent).count());
        (offsets >= 15).then_some((offsets, lookups))
    });

    // The other clients look up their topics too.
    assert!((1..4 * offsets).contains(&lookups), "{lookups} for metadata, {offsets} for offsets");
}
