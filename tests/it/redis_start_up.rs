//! What start-up makes of Redis's settings, and of the format of the store.

use crate::support::private_redis::PrivateRedis;
use crate::support::process::Process;
use crate::support::*;

/// The log of an instance that has done some work on a Redis with these options.
#[track_caller]
fn log_with(options: &[&str]) -> String {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(options));
    let instance = ns.start(&["--redis", &redis.url(None)]);
    ns.command(register("order", &[]));
    ns.satisfied("order");
    instance.process.stderr()
}

#[test]
fn a_policy_that_evicts_is_refused() {
    let ns = Namespace::new();
    for policy in ["allkeys-lru", "volatile-ttl"] {
        let redis = PrivateRedis::start(&["--maxmemory-policy", policy]);

        let mut process = Process::spawn(&mut ns.serve(&["--redis", &redis.url(None)]));

        assert_eq!(process.await_exit().code(), Some(1));
        assert!(process.stderr().contains(&format!("has maxmemory-policy {policy}")));
        assert!(process.stderr().contains("set maxmemory-policy to noeviction"));
        assert_eq!(redis.query::<u32>("DBSIZE"), 0);
    }
}

#[test]
fn only_a_redis_that_persists_nothing_is_warned_of() {
    assert!(log_with(&[]).contains("persists nothing"));
    for options in [&["--save", "3600", "1"][..], &["--appendonly", "yes"]] {
        assert!(!log_with(options).contains("Redis at"), "with {options:?}");
    }
}

#[test]
fn a_redis_that_hides_its_settings_needs_only_to_have_saved_a_snapshot() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&["--rename-command", "CONFIG", "X"]));
    redis.run("SAVE");
    assert!(!ns.start(&["--redis", &redis.url(None)]).process.stderr().contains("Redis at"));
}

#[test]
fn a_redis_that_hides_its_settings_is_said_to_and_is_used() {
    for options in [
        &["--rename-command", "CONFIG", "HIDDEN"][..],
        &["--user", "default", "on", "nopass", "~*", "&*", "+@all", "-config"],
    ] {
        assert!(log_with(options).contains("hides its settings"), "with {options:?}");
    }
}

#[test]
fn a_store_in_a_newer_format_is_refused_and_left_as_it_is() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let flags = ["--redis", &redis.url(None)];
    ns.start(&flags).stop();
    let (metas, newer) = (redis.query::<Vec<String>>("KEYS *:meta"), "999 words of its own");
    for meta in &metas {
        let mut set = redis::cmd("HSET");
        set.arg([meta, "stamp", newer].as_slice()).exec(&mut redis.connection().unwrap()).unwrap();
    }

    let mut serve = Process::spawn(&mut ns.serve(&flags));

    assert_eq!(serve.await_exit().code(), Some(1));
    for said in [serve.stderr(), rebuild::refusal(&ns, &flags)] {
        assert!(said.contains("has format 999") && said.contains("run the newer"), "{said}");
    }
    for meta in &metas {
        assert_eq!(redis.query::<String>(&format!("HGET {meta} stamp")), newer);
    }
}
