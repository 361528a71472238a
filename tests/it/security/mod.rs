//! TLS, credentials and permissions, with real handshakes. The permissions that the tests grant
//! are read from `docs/security.md`.

mod certificates;
mod https;
mod kafka;
mod kafka_acls;
mod msk;
mod redis;
mod revoked;
mod secured_redis;
mod settings;
mod token_server;

use std::process::Command;

use crate::support::instance::Instance;
use crate::support::process::Process;
use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/security.md");

/// Part of every secret, right or wrong, so that one search finds any of them.
const MARK: &str = "hunter2";
const PASSWORD: &str = "-hunter2 @/#%right";
const WRONG: &str = "hunter2-wrong";

#[track_caller]
fn assert_discreet(text: &str) {
    assert!(!text.contains(MARK) && !text.contains("PRIVATE KEY"), "a secret is in:\n{text}");
}

/// Runs a command that must end with `code`, with all of `words` in its error and no secret.
#[track_caller]
fn assert_fails(command: &mut Command, code: i32, words: &[&str]) {
    let mut process = Process::spawn(command.env("EVENTWAIT_LOG_LEVEL", "trace"));
    assert_eq!(process.await_exit().code(), Some(code));
    assert_discreet(&process.output());
    let stderr = format!("\n{}", process.stderr());
    let (_, error) = stderr.rsplit_once("\nerror: ").expect("an error");
    for word in words {
        assert!(error.contains(word), "{word:?} is not in: {error}");
    }
}

/// For an error that no retry helps: a process that did retry would outlast the test's timeout.
#[track_caller]
fn assert_gives_up_at_once(command: &mut Command, words: &[&str]) {
    assert_fails(command.args(["--startup-timeout", "1h"]), 1, words);
}

#[track_caller]
fn assert_gives_up(command: &mut Command, words: &[&str]) {
    assert_fails(command.args(["--startup-timeout", "3s"]), 1, words);
}

/// Starts an instance, and has it publish to each output topic. It leaves `waiting` open.
#[track_caller]
fn assert_serves(ns: &Namespace, command: &mut Command) -> Instance {
    let mut instance = Instance::start(command.env("EVENTWAIT_LOG_LEVEL", "debug"));
    ns.command(register("order", &["Pay/Done/1"]));
    ns.command(register("waiting", &["Pay/Done/2"]));
    ns.command(register("late", &["Pay/Done/3"]).with("deadline", json!({"after": "1ms"})));
    let refused = ns.command(register("refused", &["Pay/Done/4"]).with("deadline", json!(true)));
    ns.raise("Pay/Done/1");

    ns.satisfied("order");
    ns.completion("late");
    ns.notice("refused");
    ns.dead_letter(&refused);

    let log = instance.process.output();
    assert_discreet(&log);
    assert!(!log.to_lowercase().contains("authorization failed"), "something was denied");
    let port = instance.process.await_port(Process::stderr, "listening on http://127.0.0.1:");
    let metrics =
        ureq::get(format!("http://127.0.0.1:{port}/metrics")).config().proxy(None).build();
    assert_discreet(&metrics.call().unwrap().body_mut().read_to_string().unwrap());
    instance
}
