//! What start-up makes of Redis's settings, and of the format of the store.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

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
    for policy in ["allkeys-lru", "allkeys-random"] {
        let redis = PrivateRedis::start(&["--maxmemory-policy", policy]);

        let mut process = Process::spawn(&mut ns.serve(&["--redis", &redis.url(None)]));

        assert_eq!(process.await_exit().code(), Some(1));
        assert!(process.stderr().contains(&format!("has maxmemory-policy {policy}")));
        assert!(process.stderr().contains("set maxmemory-policy to noeviction"));
        assert_eq!(redis.query::<u32>("DBSIZE"), 0);
    }
}

#[test]
fn a_policy_that_evicts_only_keys_with_a_ttl_takes_nothing_from_the_store() {
    let ns = Namespace::new();
    let redis = PrivateRedis::start(&["--maxmemory-policy", "volatile-lru"]);
    let flags = ["--redis", &redis.url(None)];
    let _instance = ns.start(&flags);
    ns.command(
        register("order", &["Pay/Done/1", "Pay/Done/2"]).with("deadline", json!({"after": "1h"})),
    );
    ns.send(Record::event(event("Pay/Done/1").with("id", "first")));
    ns.settle();
    // This adds a lease.
    rebuild::run(&ns, &flags);
    redis.run("SET another-program 1 EX 3600");

    redis.run("CONFIG SET maxmemory 1");
    ns.raise("Pay/Done/2");

    assert_eq!(ns.satisfied("order").events(), ["Pay/Done/1", "Pay/Done/2"]);
    assert_eq!(redis.query::<u32>("EXISTS another-program"), 0);
    assert_eq!(redis.info("evicted_keys"), Some(1));
}

/// The URL of a proxy that hides these fields of `INFO`, as a hosted Redis may. It changes a letter
/// of each name, so that the reply keeps its length.
fn hiding(redis: &PrivateRedis, fields: &'static [&str]) -> String {
    let (listener, address) = (TcpListener::bind("127.0.0.1:0").unwrap(), redis.address());
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let pass_on = |mut from: TcpStream, mut to: TcpStream, hidden: &'static [&str]| {
        to.set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                for field in hidden {
                    let line = format!("\n{field}:");
                    for at in Vec::from_iter(memchr::memmem::find_iter(&buffer[..length], &line)) {
                        buffer[at + 1] = b'_';
                    }
                }
                if to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let server = TcpStream::connect(&address).unwrap();
            pass_on(client.try_clone().unwrap(), server.try_clone().unwrap(), &[]);
            pass_on(server, client, fields);
        }
    });
    url
}

#[test]
fn each_protection_that_a_hidden_field_of_info_turns_off_is_named() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&["--save", "3600", "1"]));
    let warnings = |fields, flags: &[&str]| {
        let instance = ns.start(&[&["--redis", &hiding(&redis, fields)], flags].concat());
        let log = instance.process.stderr();
        instance.stop();
        Vec::from_iter(log.lines().filter(|line| line.contains(" hides ")).map(str::to_owned))
    };

    let all = warnings(&["connected_slaves", "maxmemory"], &[]);
    let wanted =
        warnings(&["connected_slaves", "used_memory"], &["--redis-wait-for-replicas", "false"]);

    let expected = [
        ("connected_slaves", "redis_wait_for_replicas"),
        ("maxmemory", "memory_limit"),
        ("used_memory", "memory_limit"),
    ];
    assert_eq!((all.len(), wanted.len()), (2, 1), "{all:?} {wanted:?}");
    for (line, (field, protection)) in all.iter().chain(&wanted).zip(expected) {
        assert!(line.contains(&format!("hides {field} ")) && line.contains(protection), "{line}");
    }
}

#[test]
fn a_replica_that_info_counts_and_does_not_list_is_waited_for() {
    let (ns, redis, replica) =
        (Namespace::new(), PrivateRedis::start(&[]), PrivateRedis::start(&[]));
    replica.follow(&redis);
    let _instance = ns.start(&["--redis", &hiding(&redis, &["slave0"])]);

    ns.command(register("order", &[]));

    ns.satisfied("order");
    assert!(redis.query::<String>("INFO commandstats").contains("cmdstat_wait:"));
}

#[test]
fn a_redis_needs_no_persistence() {
    assert!(!log_with(&[]).contains("Redis at"));
}

#[test]
fn a_redis_that_hides_its_settings_is_used() {
    for options in [
        &["--rename-command", "CONFIG", "HIDDEN"][..],
        &["--user", "default", "on", "nopass", "~*", "&*", "+@all", "-config"],
    ] {
        assert!(!log_with(options).contains("Redis at"), "with {options:?}");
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
