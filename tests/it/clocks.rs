//! Instances whose own clocks are wrong.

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
