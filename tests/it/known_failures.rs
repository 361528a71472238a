//! Bugs reported in public against other systems that do this job, each with the right result.

use crate::support::*;

/// inngest/inngest#1433
#[test]
fn an_event_just_before_the_registration_is_found_by_lookback() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.send(Record::event(event("Pay/Done/7")).at(now() - SECOND));
    ns.settle();

    ns.command(register("order", &["Pay/Done/7"]).with("lookback", "30s"));

    assert_eq!(ns.satisfied("order").events(), ["Pay/Done/7"]);
}

/// camunda/camunda#3396
#[test]
fn an_event_older_than_the_lookback_does_not_count_though_it_is_still_held() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.send(Record::event(event("Pay/Done/7")).at(now() - 5 * SECOND));
    ns.settle();

    ns.command(register("short", &["Pay/Done/7"]).with("lookback", "1s"));
    ns.command(register("long", &["Pay/Done/7"]).with("lookback", "10m"));

    ns.satisfied("long");
    assert_eq!(ns.still_waits_for("short"), ["Pay/Done/7"]);
}

/// camunda/camunda#3334
#[test]
fn a_second_round_on_the_same_key_waits_for_a_new_event() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("round 1", &["Pay/Done/7"]));
    ns.raise("Pay/Done/7");
    let next_since = ns.satisfied("round 1").json["next_since"].clone();

    ns.command(register("round 2, plainly", &["Pay/Done/7"]));
    ns.command(register("round 2, since", &["Pay/Done/7"]).with("since", next_since));
    ns.settle();
    let new = ns.raise("Pay/Done/7");

    for id in ["round 2, plainly", "round 2, since"] {
        assert_eq!(ns.satisfied(id).json["events"][0]["source"], new.source());
    }
}

/// camunda/camunda#7995
#[test]
fn the_same_event_twice_does_not_make_a_quorum_of_two() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("vote", &["Vote/Cast/A", "Vote/Cast/B"]).with("need", 2));

    ns.raise("Vote/Cast/A");
    ns.raise("Vote/Cast/A");

    assert_eq!(ns.still_waits_for("vote"), ["Vote/Cast/B"]);
}

/// camunda/camunda#3012
#[test]
fn two_events_that_reach_different_instances_at_once_give_one_completion() {
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&[]);
    let owned = ns.await_shared_by(2);
    let ids: Vec<_> = (1000..2000).map(|n| n.to_string()).collect();
    let waits = |id: &str| [format!("Join/A/{id}"), format!("Join/B/{id}")];
    ns.send_all(
        ids.iter()
            .map(|id| Record::command(register(id, &waits(id).each_ref().map(String::as_str)))),
    );
    ns.settle();

    for burst in ids.chunks(10) {
        let pairs = burst.iter().flat_map(|id| waits(id).into_iter().zip(&owned));
        ns.send_all(pairs.map(|(name, owner)| Record::event(event(&name)).partition(owner[0])));
    }

    assert_eq!(ns.completed_activities(), ids);
}

/// camunda/camunda#1667
#[test]
fn a_key_with_a_leading_zero_is_another_key() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("order", &[]).with("events", [event("Pay/Done/_").with("match_key", 123)]));

    ns.raise("Pay/Done/0123");
    ns.settle();
    let right = ns.raise("Pay/Done/123");

    assert_eq!(ns.satisfied("order").json["events"][0]["source"], right.source());
}

/// sidekiq/sidekiq#2478
#[test]
fn integers_that_a_double_cannot_tell_apart_keep_every_digit() {
    const KEY: u64 = 9_007_199_254_740_993;
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let payment = |key: u64| event("Pay/Done/_").with("match_key", key);
    ns.command(register("order", &[]).with("events", [payment(KEY)]));

    ns.send(Record::event(payment(KEY - 1)));
    ns.settle();
    let right = ns.send(Record::event(payment(KEY).with("data", json!({"id": KEY}))));

    let reported = &ns.satisfied("order").json["events"][0];
    assert_eq!(reported["source"], right.source());
    assert_eq!(reported["match_key"], "9007199254740993");
    assert_eq!(reported["data"]["id"].as_u64(), Some(KEY));
}

/// argoproj/argo-events#2611
#[test]
fn adding_and_removing_an_instance_neither_loses_nor_repeats_a_completion() {
    let ns = Namespace::new();
    let _first = ns.start(&[]);
    let raise_everywhere =
        |name| ns.send_all((0..PARTITIONS).map(|n| Record::event(event(name)).partition(n)));
    ns.command(register("join", &["Join/A/1", "Join/B/1"]));
    ns.raise("Join/A/1");
    ns.settle();

    let second = ns.start(&[]);
    ns.await_shared_by(2);
    raise_everywhere("Join/B/1");
    ns.satisfied("join");
    second.stop();
    raise_everywhere("Join/B/1");

    assert_eq!(ns.completed_activities(), ["join"]);
}

/// camunda/connectors#2750
#[test]
fn bytes_that_are_not_json_do_not_hold_up_their_partition() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("order", &["Pay/Done/7"]));

    let bad = Record::raw("events", *b"\xff\x00not json");
    let sent = ns.send_all([bad, Record::event(event("Pay/Done/7"))].map(|r| r.partition(0)));

    assert_eq!(ns.dead_letter(&sent[0]).error(), "malformed");
    assert_eq!(ns.satisfied("order").json["events"][0]["source"], sent[1].source());
}

/// paed01/bpmn-elements#22
#[test]
fn all_over_an_empty_list_is_satisfied_at_once() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);

    let registered = ns.command(register("nothing", &[]));

    let completion = ns.satisfied("nothing");
    assert_eq!(completion.events(), [""; 0]);
    assert_eq!(completion.json["completed_at"], rfc3339(registered.time));
}
