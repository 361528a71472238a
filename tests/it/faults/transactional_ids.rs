//! What a relay that keeps failing leaves on the broker.

use super::kafka_protocol::call;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

const LIST_TRANSACTIONS: i16 = 66;

/// How many of the namespace's transactional ids the broker keeps.
fn kept_ids(ns: &Namespace) -> usize {
    // Two empty filters, between the empty tagged fields of the header and of the body.
    let listed = call(ns.brokers(), LIST_TRANSACTIONS, 0, &[0, 1, 1, 0]);
    String::from_utf8_lossy(&listed).matches(&ns.topic("relay.")).count()
}

#[test]
fn a_relay_that_fails_outside_a_transaction_keeps_its_transactional_id() {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let instance = ns.start(&["--redis", &redis.url(None)]);
    ns.command(register("before", &[]));
    ns.satisfied("before");
    let owns_all = format!("now owns {} partitions of {}", namespace::SHARDS, ns.topic("relay"));
    let starts = || instance.process.stderr().matches(&owns_all).count();
    let before = starts();

    // Only an owner reads an inbox.
    redis.run("ACL SETUSER default -lrange");
    ns.command(register("after", &[]));
    wait::until("the relay to start again twice", || starts() >= before + 2);
    redis.run("ACL SETUSER default +lrange");

    ns.satisfied("after");
    assert_eq!(kept_ids(&ns), 1);
    assert_eq!(ns.completed_activities(), ["after", "before"]);
}
