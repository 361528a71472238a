//! Instances and producers whose own clocks are wrong.

#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::instance::Instance;
use crate::support::time::{Ms, instant};
use crate::support::*;

/// Gives the library's path. Building librdkafka takes a C compiler, so there is one.
fn build_skewed_clock(ns: &Namespace) -> String {
    let source = ns.file("skewed_clock.c", include_str!("support/skewed_clock.c"));
    let library = format!("{source}.so");
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", "-o", &library, &source, "-ldl"])
        .output()
        .unwrap();
    assert!(built.status.success(), "{built:?}");
    library
}

fn start_off_by(ns: &Namespace, library: &str, skew: Ms) -> Instance {
    let before = now();
    let instance = Instance::start(
        ns.serve(&["--event-window", "10m", "--history", "10m"])
            .env("LD_PRELOAD", library)
            .env("CLOCK_SKEW_SECONDS", (skew / SECOND).to_string()),
    );
    let logged = instant(&json!(instance.process.stderr().split(' ').next()));
    assert!((before..=now()).contains(&(logged - skew)), "the instance's clock is not off");
    instance
}

#[test]
fn instances_whose_clocks_are_hours_apart_keep_the_same_time() {
    let ns = Namespace::new();
    let library = build_skewed_clock(&ns);
    let _instances = [120 * MINUTE, -120 * MINUTE].map(|skew| start_off_by(&ns, &library, skew));
    ns.await_shared_by(2);
    // Enough that each instance all but surely has some, by partition and by shard.
    let ids = |kind: &'static str| (0..32).map(move |n| format!("{kind}-{n}"));
    let waiting = |id: String, after: &str| {
        let command = register(&id, &[&format!("Pay/Done/{id}")]).with("lookback", "5m");
        Record::command(command.with("deadline", json!({"after": after})))
    };

    ns.send_all(ids("held").map(|id| Record::event(event(&format!("Pay/Done/{id}"))).key(id)));
    ns.send_all(ids("distant").map(|id| waiting(id, "30m")));
    ns.send_all(ids("soon").map(|id| waiting(id, "1ms")));
    for id in ids("soon") {
        assert_eq!(ns.completion(&id).outcome(), "deadline");
    }

    // By the fast clock, these events and the completed activities have long been swept.
    ns.send_all(ids("held").map(|id| waiting(id, "30m")));
    ns.send_all(ids("soon").map(|id| waiting(id, "1ms")));
    for id in ids("held") {
        ns.satisfied(&id);
    }
    let mut expected: Vec<_> = ids("held").chain(ids("soon")).collect();
    expected.sort();
    assert_eq!(ns.completed_activities(), expected);

    let refused = (0..PARTITIONS).map(|p| Record::raw("events", "not json").partition(p));
    ns.send_all(refused);
    assert_eq!(ns.all_dead_letters().len(), PARTITIONS as usize);
}

/// The series of skewed records that are above zero, as `suffix direction count`.
fn skewed(ns: &Namespace, instance: &Instance) -> Vec<String> {
    let series = instance.metric("eventwait_skewed_records_total").into_iter();
    let mut found: Vec<_> = (series.filter(|(_, count)| *count > 0.0))
        .map(|(labels, count)| {
            let values: Vec<_> = labels.split('"').skip(1).step_by(2).collect();
            format!("{} {count}", values.join(" ").replace(&ns.topic(""), ""))
        })
        .collect();
    found.sort();
    found
}

#[test]
fn a_skewed_producer_is_counted_and_logged_by_topic_and_a_backlog_is_not() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let stamped = |time| Record::event(event("Pay/Done/1")).at(time);
    let began = now() - 30 * MINUTE;
    ns.send_all((0..1000).map(|n| stamped(began + n * SECOND)));
    ns.send(Record::command(register("old", &["Pay/Done/2"])).at(began));
    ns.command(register("now", &["Pay/Done/3"]).with("deadline", json!({"after": "1ms"})));
    let instance = ns.start(&[]);
    // Once that deadline has fired, the frontier is at the present.
    ns.completion("now");
    ns.settle();
    assert_eq!(skewed(&ns, &instance), [""; 0]);

    for _ in 0..2 {
        ns.send_all([4 * MINUTE, 4 * MINUTE, -30 * SECOND].map(|skew| stamped(now() + skew)));
        ns.settle();
    }
    ns.send(Record::command(cancel("old")).at(now() + MINUTE));
    ns.settle();

    assert_eq!(skewed(&ns, &instance), ["commands ahead 1", "events ahead 4", "events behind 2"]);
    let log = instance.process.stderr();
    let of_events = |line: &&str| line.contains("skewed") && line.contains(&ns.topic("events"));
    let lines: Vec<_> = log.lines().filter(of_events).collect();
    assert!(matches!(lines[..], [a, b] if a.contains("ahead") && b.contains("behind")), "{log}");
}
