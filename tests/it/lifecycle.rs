//! Probes, stopping and starting again.

use nix::sys::signal::Signal;

use crate::support::private_redis::PrivateRedis;
use crate::support::*;

#[test]
fn an_instance_without_redis_is_alive_but_not_ready() {
    let ns = Namespace::new();
    let mut redis = PrivateRedis::start(&[]);
    let instance = ns.start(&["--redis", &redis.url(None)]);
    assert_eq!(instance.status("/healthz"), Some(200));
    assert_eq!(instance.status("/no-such-page"), Some(404));

    redis.process.signal(Signal::SIGKILL);

    wait::until("/readyz to answer 503", || instance.status("/readyz") == Some(503));
    assert_eq!(instance.status("/healthz"), Some(200));
}

#[test]
fn sigterm_under_load_exits_0_and_the_next_instance_finishes_the_work() {
    let ns = Namespace::new();
    let first = ns.start(&[]);
    let ids: Vec<_> = (1000..3000).map(|n| n.to_string()).collect();
    let name = |id| format!("Pay/Done/{id}");
    ns.send_all(ids.iter().map(|id| Record::command(register(id, &[&name(id)]))));
    ns.send_all(ids.iter().map(|id| Record::event(event(&name(id))).key(&**id)));

    first.stop();
    let _second = ns.start(&[]);

    assert_eq!(ns.completed_activities(), ids);
}

#[test]
fn a_half_satisfied_activity_outlives_a_killed_instance() {
    let ns = Namespace::new();
    let first = ns.start(&[]);
    ns.command(register("order", &["Pay/Done/1", "Parcel/Sent/1"]));
    ns.raise("Pay/Done/1");
    ns.settle();

    first.kill();
    ns.raise("Parcel/Sent/1");
    let _second = ns.start(&[]);

    assert_eq!(ns.satisfied("order").events(), ["Pay/Done/1", "Parcel/Sent/1"]);
    assert_eq!(ns.completed_activities(), ["order"]);
}
