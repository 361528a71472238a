//! Start-up says what is wrong with a server, and never prints a password.

use crate::support::ports::ClosedPort;
use crate::support::private_redis::PrivateRedis;
use crate::support::process::Process;
use crate::support::*;

const PASSWORD: &str = "correct-horse-battery";

/// Runs an instance that must give up, as talkative as it can be; gives its last words.
#[track_caller]
fn failure(ns: &Namespace, flags: &[&str], code: i32) -> String {
    let mut command = ns.serve(flags);
    let mut process =
        Process::spawn(command.args(["--startup-timeout", "3s", "--log-level", "trace"]));
    assert_eq!(process.await_exit().code(), Some(code));
    assert!(!process.output().contains(PASSWORD), "the password was printed");
    assert!(!process.output().contains("panicked"));
    let stderr = process.stderr();
    let lines: Vec<_> = stderr.lines().collect();
    lines[lines.len().saturating_sub(8)..].join("\n")
}

#[track_caller]
fn assert_mentions(said: &str, words: &[&str]) {
    for word in words {
        assert!(said.to_lowercase().contains(word), "{word:?} is not in:\n{said}");
    }
}

#[test]
fn an_unreachable_redis_is_named_with_its_address() {
    let (ns, closed) = (Namespace::new(), ClosedPort::new());
    let address = closed.address().to_string();

    let said = failure(&ns, &["--redis", &format!("redis://user:{PASSWORD}@{address}")], 1);

    assert_mentions(&said, &["redis", &address, "refused"]);
}

#[test]
fn an_unreachable_kafka_is_named_with_its_address() {
    let (ns, closed) = (Namespace::new(), ClosedPort::new());
    let address = closed.address().to_string();

    let said = failure(&ns, &["--kafka", &address], 1);

    assert_mentions(&said, &["kafka", &address]);
}

#[test]
fn a_rebuild_tries_an_unavailable_kafka_again() {
    let (ns, closed) = (Namespace::new(), ClosedPort::new());
    let address = closed.address().to_string();

    let rebuild = rebuild::spawn(&ns, &["--kafka", &address, "--startup-timeout", "1h"]);

    let is_try = |line: &&str| line.contains("INFO") && line.contains(&address);
    wait::until("a second try", || rebuild.stderr().lines().filter(is_try).count() > 1);
}

#[test]
fn a_wrong_or_missing_redis_password_is_called_that() {
    let ns = Namespace::new();
    let redis = PrivateRedis::start(&["--requirepass", "another-one"]);

    for password in [Some(PASSWORD), None] {
        let said = failure(&ns, &["--redis", &redis.url(password)], 1);
        assert_mentions(&said, &["redis", "password"]);
    }
}

#[test]
fn a_redis_url_that_does_not_parse_is_not_echoed_with_its_password() {
    let (ns, closed) = (Namespace::new(), ClosedPort::new());

    for url in [
        format!("redis://:{PASSWORD}@127.0.0.1:port"),
        format!("reddis://:{PASSWORD}@{}", closed.address()),
    ] {
        assert_mentions(&failure(&ns, &["--redis", &url], 2), &["redis"]);
    }
}

#[test]
fn help_does_not_show_a_password_from_the_environment() {
    let url = format!("redis://:{PASSWORD}@127.0.0.1");
    let mut help = process::eventwait();

    let mut process = Process::spawn(help.args(["serve", "--help"]).env("EVENTWAIT_REDIS", url));

    assert_eq!(process.await_exit().code(), Some(0));
    assert!(process.stdout().contains("--redis"));
    assert!(!process.output().contains(PASSWORD));
}

#[test]
fn with_the_right_password_it_works_and_keeps_to_its_own_keys() {
    let ns = Namespace::new();
    let redis = PrivateRedis::start(&["--requirepass", PASSWORD]);
    let url = redis.url(Some(PASSWORD));
    let instance = ns.start(&["--redis", &url, "--log-level", "debug"]);
    ns.command(register("done", &["Pay/Done/1"]));
    ns.command(register("waiting", &["Pay/Done/2"]));
    ns.raise("Pay/Done/1");

    ns.satisfied("done");

    assert!(!instance.process.output().contains(PASSWORD));
    let mut connection = redis::Client::open(url).unwrap().get_connection().unwrap();
    let keys: Vec<Vec<u8>> = redis::cmd("KEYS").arg("*").query(&mut connection).unwrap();
    assert!(!keys.is_empty());
    for key in keys.iter().map(|key| String::from_utf8_lossy(key)) {
        assert!(key.starts_with(&format!("{}:", ns.name)), "{key:?} is outside the namespace");
    }
}
