//! The servers that are supported, and waiting for their append-only file.

use crate::histories::judge::Terms;
use crate::histories::traffic::{Traffic, seed};
use crate::histories::{EVERYTHING, SERVED, settings};
use crate::support::private_redis::PrivateRedis;
use crate::support::process::Process;
use crate::support::*;

#[track_caller]
fn assert_ends_as_the_model_says(redis: &PrivateRedis, flags: &[&str]) {
    let ns = Namespace::new();
    ns.configure(&settings(SERVED, EVERYTHING));
    let traffic = Traffic::backlog(&ns, seed(), EVERYTHING, 200, PARTITIONS);

    let _instance = ns.start(&[&["--redis", &redis.url(None)], flags].concat());

    traffic.assert_allowed(&ns, Terms::backlog(SERVED));
}

#[test]
fn the_default_redis_ends_a_workload_as_the_model_says() {
    assert_ends_as_the_model_says(&PrivateRedis::start(&[]), &[]);
}

#[test]
fn redis_8_ends_a_workload_as_the_model_says() {
    assert_ends_as_the_model_says(&PrivateRedis::of(&servers::redis_8_program(), &[]), &[]);
}

#[test]
fn valkey_ends_a_workload_as_the_model_says() {
    assert_ends_as_the_model_says(&PrivateRedis::of(&servers::valkey_program(), &[]), &[]);
}

#[test]
fn redis_8_and_valkey_can_be_waited_for_until_their_file_is_synced() {
    for program in [servers::redis_8_program(), servers::valkey_program()] {
        let redis = PrivateRedis::of(&program, &["--appendonly", "yes", "--appendfsync", "always"]);

        assert_ends_as_the_model_says(&redis, &["--redis-wait-for-aof", "true"]);

        assert!(redis.query::<String>("INFO commandstats").contains("cmdstat_waitaof:"));
    }
}

#[test]
fn waiting_for_the_file_is_refused_where_the_server_cannot_do_it() {
    let ns = Namespace::new();
    let mut unable = vec![PrivateRedis::of(&servers::redis_8_program(), &[])];
    // The default server is whichever is installed, so it may be too new to show this.
    let default = PrivateRedis::start(&["--appendonly", "yes"]);
    unable.extend(default.try_query::<()>("WAITAOF 0 0 1").is_err().then_some(default));

    for redis in &unable {
        let flags = ["--redis", &redis.url(None), "--redis-wait-for-aof", "true"];
        let mut process = Process::spawn(&mut ns.serve(&flags));

        assert_eq!(process.await_exit().code(), Some(1));
        assert!(process.stderr().contains("needs version 7.2 and appendonly yes"));
    }
}
