//! More input than Redis or one worker can take at once. It waits in Kafka, and no outcome changes.

use super::deployment::Deployment;
use super::slots::acquire_slot;
use crate::support::input::noise;
use crate::support::instance::Instance;
use crate::support::*;

const MIB: u64 = 1 << 20;

/// A deployment whose Redis has `limit` bytes.
fn limited(limit: u64, flags: &[&str]) -> Deployment {
    acquire_slot();
    let deployment = Deployment::self_healing(flags);
    deployment.redis.run(&format!("CONFIG SET maxmemory {limit}"));
    deployment.ns.create_input_topics();
    deployment
}

/// Waits until `done`, and gives the most memory that Redis used meanwhile.
#[track_caller]
fn peak_until(deployment: &Deployment, what: &str, mut done: impl FnMut() -> bool) -> u64 {
    let mut peak = 0;
    wait::within(5 * wait::TIMEOUT, what, || {
        peak = deployment.redis.info::<u64>("used_memory").unwrap().max(peak);
        done().then_some(())
    });
    peak
}

fn completed(instance: &Instance) -> usize {
    instance.metric("eventwait_completions_total").iter().map(|(_, count)| *count as usize).sum()
}

/// Sends activities that each end within seconds, one in ten by its deadline, at 25,000 an hour.
fn send_backlog(ns: &Namespace, count: usize) {
    let start = now() - 144 * count as i64 - MINUTE;
    let at = |n: usize| start + 144 * n as i64;
    let command = |n| {
        register(&format!("order-{n}"), &[&format!("Pay/Done/{n}")])
            .with("deadline", json!({"after": "20s"}))
    };
    ns.send_all((0..count).map(|n| Record::command(command(n)).at(at(n))));
    // One record is dated ahead, and must not carry the frontier with it.
    ns.send(Record::event(event("Other/Early/0")).partition(0).at(now()));
    let paid = |n| {
        Record::event(event(&format!("Pay/Done/{n}")))
            .partition(n as i32 % PARTITIONS)
            .at(at(n) + 10 * SECOND)
    };
    ns.send_all((0..count).filter(|n| n % 10 != 0).map(paid));
}

#[track_caller]
fn check_backlog(ns: &Namespace, count: usize) {
    let completions = ns.await_completions("order-", count);
    assert_eq!((completions.len(), ns.all_dead_letters().len()), (count, 0));
    for completion in completions {
        let expected = if completion.activity().ends_with('0') { "deadline" } else { "satisfied" };
        assert_eq!(completion.outcome(), expected, "{completion:?}");
    }
}

const BRIEF: [&str; 4] = ["--event-window", "1m", "--history", "2m"];

#[test]
fn a_backlog_of_hours_goes_through_a_redis_that_holds_minutes_of_it() {
    let (count, limit) = if long() { (150_000, 40 * MIB) } else { (40_000, 12 * MIB) };
    let deployment = limited(limit, &BRIEF);
    send_backlog(&deployment.ns, count);

    let instance = deployment.start(&[]);

    let peak = peak_until(&deployment, "the backlog to complete", || completed(&instance) >= count);
    println!("{count} activities went through {:.1} MiB of Redis", peak as f64 / MIB as f64);
    check_backlog(&deployment.ns, count);
    assert!(peak < limit, "{peak}");
}

#[test]
fn such_a_backlog_also_goes_through_a_rebuild() {
    let deployment = limited(12 * MIB, &BRIEF);
    let ns = &deployment.ns;
    deployment.start(&[]).stop();
    deployment.redis.run("FLUSHALL");
    send_backlog(ns, 25_000);

    let _instance = deployment.start(&[]);

    check_backlog(ns, 25_000);
}

#[test]
fn a_flood_of_unmatched_events_waits_in_kafka_until_redis_has_room() {
    let limit = 16 * MIB;
    let deployment = limited(limit, &[]);
    let ns = &deployment.ns;
    let mut instance = deployment.start(&[]);
    // About five times what fits. Larger data would be left in Kafka.
    let unwanted = |n| {
        Record::event(event(&format!("Door/Opened/{n}")).with("data", noise(1000)))
            .partition(n % PARTITIONS)
    };
    ns.send_all((0..70_000).map(unwanted));

    let peak =
        peak_until(&deployment, "/readyz to fail", || instance.status("/readyz") == Some(503));
    instance.await_log(&["events paused: Redis is near its maxmemory", "event_window"]);
    // Held events are no reason to refuse a wait.
    let late = ns.command(register("late", &["Door/Opened/69999"]).with("lookback", "10m"));
    ns.await_applied(&late);
    let peak = peak.max(deployment.redis.info("used_memory").unwrap());
    assert!(peak < limit + limit / 10, "{peak}");
    assert!(instance.api().get("/v1/status")["lag"].as_i64() > Some(20_000));

    deployment.redis.run("CONFIG SET maxmemory 0");

    ns.satisfied("late");
    instance.await_ready();
    assert!(ns.all_dead_letters().is_empty());
}

fn filtered(n: usize) -> Value {
    let mut command = register(&format!("picky-{n}"), &["Price/Set/gold"])
        .with("context", json!({"least": 1000 + n}));
    command["events"][0]["where"] = json!("event.data.amount >= context.least");
    command
}

fn price(amount: usize) -> Record {
    Record::event(event("Price/Set/gold").with("data", json!({"amount": amount}))).partition(0)
}

/// While the owner is busy with the hot key, the status names it, other activities are served, and a
/// stop hands over. Each is done before that key is.
fn serves_others_meanwhile(deployment: &Deployment, instance: Instance) {
    let ns = &deployment.ns;
    let is_hot = |instance: &Instance| {
        instance.api().get("/v1/status")["hot_keys"] == json!(["Price/Set/gold"])
    };
    wait::until("the status to name the hot key", || is_hot(&instance));
    let began = now();
    ns.send_all(
        [Record::command(register("other", &["Pay/Done/1"])), Record::event(event("Pay/Done/1"))]
            .map(|r| r.partition(1).at(began - 10 * MINUTE)),
    );
    ns.satisfied("other");
    println!("another partition was served in {} ms", now() - began);
    assert_eq!(instance.status("/readyz"), Some(200));
    instance.stop();

    let next = deployment.start(&[]);
    next.await_log(&["Price", "has a hot key"]);
}

#[test]
fn events_that_fail_many_filters_on_one_key_do_not_hold_up_other_partitions_or_a_stop() {
    let deployment = limited(0, &[]);
    let (ns, instance) = (&deployment.ns, deployment.start(&[]));
    ns.send_all((0..10_000).map(|n| Record::command(filtered(n))));
    ns.settle();

    // Far more than the test has time for, so that they are still being read at its end.
    ns.send_all((0..30_000).map(|_| price(1)));

    serves_others_meanwhile(&deployment, instance);
}

#[test]
fn filters_that_look_back_over_many_events_do_not_hold_up_other_partitions_or_a_stop() {
    let deployment = limited(0, &[]);
    let (ns, instance) = (&deployment.ns, deployment.start(&[]));
    ns.send_all((0..10_000).map(|_| price(1)));
    ns.settle();

    ns.send_all(
        (0..20_000).map(|n| Record::command(filtered(n).with("lookback", "10m")).partition(0)),
    );

    serves_others_meanwhile(&deployment, instance);
}

#[test]
fn a_hot_key_that_is_read_in_small_steps_loses_no_event() {
    let deployment = limited(0, &[]);
    let (ns, instance) = (&deployment.ns, deployment.start(&[]));
    // Many times what one step has a budget for, so that the key is hot however the events are batched.
    let (waits, events) = if long() { (10_000, 3000) } else { (2000, 10_000) };
    ns.send_all((0..waits).map(|n| Record::command(filtered(n))));
    ns.settle();

    let began = now();
    ns.send_all((0..events).map(|_| price(1)).chain([price(1000 + waits)]));

    assert_eq!(ns.await_completions("picky-", waits).len(), waits);
    println!("{waits} filters saw {events} events in {} ms", now() - began);
    instance.await_log(&["Price", "has a hot key"]);
    assert!(!instance.process.stderr().contains("gold"));
}
