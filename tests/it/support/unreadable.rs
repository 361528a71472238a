//! What must hold while an event topic cannot be read.

use super::instance::Instance;
use super::writer::Sent;
use super::{Namespace, Record, Value, With, event, json, register, wait};

/// Raises the event `Class/Type/match key` on the first partition of a topic.
pub fn raise_on(ns: &Namespace, suffix: &str, name: &str) -> Sent {
    ns.send(Record::raw(suffix, event(name).to_string()).partition(0))
}

/// Waits for a warning, in the status and in the log, that contains all of `parts`.
#[track_caller]
pub fn await_warning(instance: &Instance, parts: &[&str]) {
    wait::until(&format!("a warning with {parts:?}"), || {
        warnings(instance).iter().any(|text| parts.iter().all(|part| text.contains(part)))
    });
    instance.await_log(&[&["WARN"], parts].concat());
}

#[track_caller]
pub fn warnings(instance: &Instance) -> Vec<String> {
    serde_json::from_value(instance.api().get("/v1/status")["warnings"].take()).unwrap()
}

/// Registers an activity with a deadline that is due at once, and requires that it outlasts it.
#[track_caller]
pub fn assert_deadline_waits(ns: &Namespace, instance: &Instance, id: &str) {
    let due = register(id, &["Never/Comes/1"]).with("deadline", json!({"after": "1ms"}));
    ns.await_applied(&ns.command(due));
    let frontier = || instance.api().get("/v1/status")["frontier"].take();
    let delay = |frontier: Value| frontier["delay_seconds"].as_f64().unwrap();
    let before = delay(frontier());
    wait::until("the frontier to fall three tolerances further behind", || {
        delay(frontier()) > before + 3.0
    });
    assert_eq!(instance.api().get(&format!("/v1/activities/{id}"))["state"], "waiting");
}

/// Requires that an event on the default topic completes an activity, on an instance that is ready.
#[track_caller]
pub fn assert_others_go_on(ns: &Namespace, instance: &Instance) {
    let id = format!("other-{}", fastrand::u64(..));
    ns.command(register(&id, &[&format!("Other/Done/{id}")]));
    ns.raise(&format!("Other/Done/{id}"));
    ns.satisfied(&id);
    wait::until("the instance to be ready", || instance.status("/readyz") == Some(200));
}

/// Requires that the warning and the report of the stall both name the topic, and not Kafka.
#[track_caller]
pub fn assert_blames(instance: &Instance, topic: &str, cause: &str, remedy: &str) {
    await_warning(instance, &[topic, cause, remedy]);
    instance.await_log(&["the frontier is stalled", topic, cause, remedy]);
    wait::until("the status to blame the topic alone", || {
        let status = instance.api().get("/v1/status");
        let held = status["frontier"]["held_back_by"].as_array().unwrap();
        let is_it = |p: &Value| {
            p["topic"] == topic && p["unreadable"].as_str().is_some_and(|why| why.contains(cause))
        };
        !held.is_empty() && held.iter().all(is_it)
    });
    let log = instance.process.stderr();
    // A busy broker may well have been slow to lead the topics that start-up created.
    let log: String = log.lines().filter(|line| !line.contains("start-up paused")).collect();
    for blame in ["does not answer", "brokers are running", "no leader"] {
        assert!(!log.contains(blame), "the log says {blame:?}");
    }
}
