//! An event topic that is deleted, and perhaps made again, while the namespace reads it.

use crate::support::instance::Instance;
use crate::support::process::{Process, eventwait};
use crate::support::unreadable::*;
use crate::support::*;

const MISSING: &str = "does not exist";
const REPLACED: &str = "was deleted and made again";
const ACCEPT: &str = "eventwait rebuild --accept-gap";

/// Writes settings with a source that names the topic `payments`, or matches it.
fn source(ns: &Namespace, key: &str) -> String {
    let topic = ns.topic("payments");
    let value = if key == "topics" { format!("['{topic}']") } else { format!("'{topic}'") };
    ns.file("settings.toml", format!("[[sources]]\n{key} = {value}"))
}

/// Has two events read from `payments`, and deletes it.
fn read_and_delete(ns: &Namespace) {
    ns.command(register("paid", &["Pay/Done/1", "Pay/Done/2"]));
    raise_on(ns, "payments", "Pay/Done/1");
    let last = raise_on(ns, "payments", "Pay/Done/2");
    ns.satisfied("paid");
    ns.await_applied(&last);
    delete(ns, "payments");
}

fn delete(ns: &Namespace, suffix: &str) {
    ns.topics.delete_starting_with(&ns.topic(suffix));
    wait::until("the topic to be gone", || ns.topics.starting_with(&ns.topic(suffix)).is_empty());
}

fn await_no_warning(instance: &Instance) {
    wait::until("the warnings to end", || warnings(instance).is_empty());
}

#[test]
fn only_deadlines_wait_for_a_deleted_topic_until_it_is_taken_out_of_the_settings() {
    for protocol in ["classic", "consumer"] {
        let ns = Namespace::new();
        let (topic, config) = (ns.topic("payments"), source(&ns, "topics"));
        let flags = ["--config", &config, "--group-protocol", protocol];
        let instance = ns.start(&flags);

        read_and_delete(&ns);

        assert_blames(&instance, &topic, MISSING, "take it out of the settings");
        assert_others_go_on(&ns, &instance);
        assert_deadline_waits(&ns, &instance, "due");
        let gauge = (r#"{cause="unreadable-topic"}"#.to_owned(), 1.0);
        assert!(instance.metric("eventwait_warnings").contains(&gauge));
        let mut status = Process::spawn(eventwait().args(["status", "--url", &instance.api().url]));
        assert_eq!(status.await_exit().code(), Some(0));
        assert!(status.stdout().contains(&format!("{topic}/0: the topic does not exist.")));
        instance.stop();

        let instance = ns.start(&[&flags[..], &["--create-topics", "false"]].concat());
        assert_blames(&instance, &topic, MISSING, "take it out of the settings");
        assert_others_go_on(&ns, &instance);
        assert_deadline_waits(&ns, &instance, "due-too");
        instance.stop();

        let instance = ns.start(&flags[2..]);
        for id in ["due", "due-too"] {
            assert_eq!(ns.completion(id).outcome(), "deadline");
        }
        assert_eq!(warnings(&instance), [""; 0]);
    }
}

#[test]
fn a_topic_that_a_restart_makes_again_waits_for_a_rebuild_and_is_then_read_from_its_start() {
    let ns = Namespace::new();
    let (topic, config) = (ns.topic("payments"), source(&ns, "topics"));
    let flags = ["--config", &config];
    let instance = ns.start(&flags);
    read_and_delete(&ns);
    instance.stop();

    let instance = ns.start(&flags);

    assert_blames(&instance, &topic, REPLACED, ACCEPT);
    ns.command(register("again", &["Pay/Done/3"]));
    let first = raise_on(&ns, "payments", "Pay/Done/3");
    assert_others_go_on(&ns, &instance);
    assert_deadline_waits(&ns, &instance, "due");

    assert!(rebuild::refusal(&ns, &flags).contains(&format!("{topic}/0 is not the partition")));
    rebuild::run(&ns, &[&flags[..], &["--accept-gap"]].concat());
    assert_eq!(ns.satisfied("again").json["events"][0]["source"], first.source());
    assert_eq!(ns.completion("due").outcome(), "deadline");
    await_no_warning(&instance);
    ns.command(register("live", &["Pay/Done/4"]));
    raise_on(&ns, "payments", "Pay/Done/4");
    ns.satisfied("live");
}

#[test]
fn a_new_topic_that_is_as_long_as_the_old_one_is_not_taken_for_it() {
    let ns = Namespace::new();
    let mut instance = ns.start(&["--config", &source(&ns, "topics")]);
    read_and_delete(&ns);
    await_warning(&instance, &[MISSING]);

    instance.process.signal(nix::sys::signal::Signal::SIGSTOP);
    ns.topics.create(&ns.topic("payments"), PARTITIONS, &[]);
    let writer = writer::Writer::new(ns.brokers(), &ns.name);
    writer.send_all(
        ["Pay/Done/3", "Pay/Done/4"]
            .map(|name| Record::raw("payments", event(name).to_string()).partition(0)),
    );
    instance.process.signal(nix::sys::signal::Signal::SIGCONT);

    await_warning(&instance, &[&ns.topic("payments"), REPLACED, ACCEPT]);
    assert_deadline_waits(&ns, &instance, "due");
}

#[test]
fn the_only_event_topic_may_go_and_come_back_if_nothing_was_read_from_it() {
    for protocol in ["classic", "consumer"] {
        let ns = Namespace::new();
        let instance = ns.start(&["--group-protocol", protocol]);

        delete(&ns, "events");

        assert_blames(&instance, &ns.topic("events"), MISSING, "create it again");
        assert_eq!(instance.status("/readyz"), Some(200));
        assert_deadline_waits(&ns, &instance, "due");

        ns.topics.create(&ns.topic("events"), PARTITIONS, &[]);
        assert_others_go_on(&ns, &instance);
        assert_eq!(ns.completion("due").outcome(), "deadline");
        await_no_warning(&instance);
    }
}

#[test]
fn a_matched_topic_goes_without_a_warning_and_gets_one_if_it_is_made_again() {
    let ns = Namespace::new();
    ns.topics.create(&ns.topic("payments"), 1, &[]);
    let instance = ns.start(&["--config", &source(&ns, "pattern")]);

    read_and_delete(&ns);

    ns.command(register("gone", &["Pay/Done/3"]).with("deadline", json!({"after": "1ms"})));
    assert_eq!(ns.completion("gone").outcome(), "deadline");
    assert_eq!(warnings(&instance), [""; 0]);

    ns.topics.create(&ns.topic("payments"), 1, &[]);
    assert_blames(&instance, &ns.topic("payments"), REPLACED, ACCEPT);
    assert_others_go_on(&ns, &instance);
    assert_deadline_waits(&ns, &instance, "due");
}

#[test]
fn a_stall_over_a_deleted_commands_topic_names_it() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);

    delete(&ns, "commands");

    instance.await_log(&["the frontier is stalled", &ns.topic("commands"), MISSING]);
    assert_eq!(instance.status("/readyz"), Some(503));
}
