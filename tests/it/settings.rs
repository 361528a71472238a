//! Where settings come from, and what happens to bad ones.

use crate::support::instance::Instance;
use crate::support::process::{Process, eventwait};
use crate::support::*;

#[test]
fn a_flag_wins_over_a_variable_which_wins_over_the_file() {
    let ns = Namespace::new();
    let file = format!(
        r#"completions_topic = "{0}.completions-by-file"
           notices_topic = "{0}.notices-by-file"
           dead_letters_topic = "{0}.dead-letters-by-file"
           event_topics = ["{0}.events-by-file"]
           retention = "2d""#,
        ns.name
    );
    let config = ns.file("eventwait.toml", file);
    let by_flag = ns.topic("completions-by-flag");

    let _instance = Instance::start(
        ns.serve(&["--config", &config, "--completions-topic", &by_flag])
            .env("EVENTWAIT_COMPLETIONS_TOPIC", ns.topic("completions-by-variable"))
            .env("EVENTWAIT_NOTICES_TOPIC", ns.topic("notices-by-variable")),
    );

    let mut created = ns.topics.starting_with(&ns.topic(""));
    created.retain(|topic| topic.contains("-by-"));
    created.sort();
    let expected =
        ["completions-by-flag", "dead-letters-by-file", "events-by-file", "notices-by-variable"];
    assert_eq!(created, expected.map(|suffix| ns.topic(suffix)));
    assert_eq!(ns.topics.setting(&by_flag, "retention.ms"), "172800000");
}

#[test]
fn a_bad_setting_exits_2_and_is_named() {
    let ns = Namespace::new();
    let with_file = |name, content| ns.serve(&["--config", &ns.file(name, content)]);
    let mut with_variable = ns.serve(&[]);
    with_variable.env("EVENTWAIT_HISTORY", "forever");

    for (mut command, named) in [
        (ns.serve(&["--event-windw", "1h"]), "event-windw"),
        (ns.serve(&["--event-window", "3600"]), "event-window"),
        (ns.serve(&["--tolerance", "100ms"]), "tolerance"),
        (ns.serve(&["--shards", "0"]), "shards"),
        (ns.serve(&["--max-context-size", "large"]), "max-context-size"),
        (ns.serve(&["--group-protocol", "modern"]), "group-protocol"),
        (ns.serve(&["--namespace", "no {such} topic"]), "namespace"),
        (ns.serve(&["--config", "absent.toml"]), "absent.toml"),
        (with_file("typo.toml", r#"event_windw = "1h""#), "event-windw"),
        (with_file("value.toml", r#"history = "forever""#), "history"),
        (with_file("syntax.toml", "history = "), "syntax.toml"),
        (with_variable, "history"),
    ] {
        let mut process = Process::spawn(&mut command);
        assert_eq!(process.await_exit().code(), Some(2));
        let said = process.stderr().to_lowercase().replace('_', "-");
        assert!(said.contains(named), "{named:?} is not named");
    }
    assert_eq!(ns.topics.starting_with(&ns.topic("")), [""; 0]);
}

#[test]
fn the_settings_command_refuses_what_serve_refuses_even_if_no_server_is_named() {
    let ns = Namespace::new();
    let ended = |command: &mut std::process::Command| {
        let mut process = Process::spawn(command);
        (process.await_exit().code(), process.stderr())
    };
    let broken = ns.file("broken.xml", "<");
    for flags in [
        ["--tolerance", "199ms"],
        ["--http-read-token", "short"],
        ["--http-write-token-file", "absent"],
        ["--default-lookback", "2h"],
        ["--log-level", "loud"],
        ["--session-timeout", "1ms"],
        ["--event-topics", "a,a"],
        ["--kafka-username", "me"],
        ["--kafka-properties", "no.such=1"],
        ["--kafka", "me@127.0.0.1:1"],
        ["--redis", "127.0.0.1:1/a"],
        ["--redis-sentinel-password", "secret"],
        ["--definitions", &broken],
    ] {
        let refusal = ended(&mut ns.serve(&flags));
        assert_ne!(refusal.0, Some(0));
        assert_eq!(ended(eventwait().arg("settings").args(flags)), refusal, "{flags:?}");
    }
    let (code, note) = ended(eventwait().arg("settings"));
    assert!(code == Some(0) && note.contains("--kafka") && note.contains("--redis"), "{note}");
    let servers = ["--kafka", "127.0.0.1:1", "--redis", "redis://127.0.0.1:1"];
    assert_eq!(ended(eventwait().arg("settings").args(servers)), (Some(0), String::new()));
}

#[test]
fn it_works_without_transactions_and_with_the_newer_group_protocol() {
    for flags in [["--transactions", "false"], ["--group-protocol", "consumer"]] {
        let ns = Namespace::new();
        let instance = ns.start(&flags);
        ns.command(register("order", &["Pay/Done/1"]));

        ns.raise("Pay/Done/1");

        assert_eq!(ns.satisfied("order").events(), ["Pay/Done/1"]);
        instance.stop();
    }
}

#[test]
fn with_the_json_log_format_every_line_is_an_object() {
    let ns = Namespace::new();
    let instance = ns.start(&["--log-format", "json"]);
    ns.dead_letter(&ns.send(Record::raw("events", "two\nlines")));

    let log = instance.process.stderr();

    let (whole_lines, _) = log.rsplit_once('\n').unwrap();
    for line in whole_lines.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|json| json.is_object()), "{line}");
    }
}
