//! Quorums, `cancel_on`, `where`, and events that are sent twice.

use crate::support::input::noise;
use crate::support::time::instant;
use crate::support::*;

fn filtered(activity: &str, name: &str, filter: &str) -> Value {
    register(activity, &[]).with("events", json!([event(name).with("where", filter)]))
}

fn with_data(name: &str, data: Value) -> Record {
    Record::event(event(name).with("data", data))
}

#[test]
fn a_quorum_reports_exactly_the_earliest_events_that_make_it() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 10 * MINUTE;
    let votes = ["Vote/Cast/a", "Vote/Cast/b", "Vote/Cast/c", "Vote/Cast/d"];
    ns.send(Record::command(register("vote", &votes).with("need", 2)).at(start));
    for (name, minute) in [(votes[0], 4), (votes[1], 3), (votes[2], 1), (votes[2], 2)] {
        ns.send(Record::event(event(name)).at(start + minute * MINUTE));
    }
    let _instance = ns.start(&[]);

    let completion = ns.satisfied("vote");
    assert_eq!(completion.events(), [votes[2], votes[1]]);
    assert_eq!(completion.missing(), [votes[0], votes[3]]);
    assert_eq!(instant(&completion.json["completed_at"]), start + 3 * MINUTE);
}

#[test]
fn cancel_on_competes_by_time_and_names_the_event_that_cancelled() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 10 * MINUTE;
    for (id, failed_at) in [("early", 1), ("late", 3)] {
        let (paid, failed) = (format!("Pay/Done/{id}"), format!("Pay/Failed/{id}"));
        let command = register(id, &[&paid]).with("cancel_on", json!([event(&failed)]));
        ns.send(Record::command(command).at(start));
        ns.send(Record::event(event(&paid)).partition(0).at(start + 2 * MINUTE));
        ns.send(with_data(&failed, json!("no funds")).partition(1).at(start + failed_at * MINUTE));
    }
    let _instance = ns.start(&[]);

    let early = ns.completion("early");
    assert_eq!(
        (early.outcome(), early.missing()),
        ("cancelled", vec!["Pay/Done/early".to_owned()])
    );
    assert_eq!(output::name(&early.json["cancelled_by"]), "Pay/Failed/early");
    assert_eq!(early.json["cancelled_by"]["data"], "no funds");
    assert_eq!(instant(&early.json["completed_at"]), start + MINUTE);
    assert_eq!(ns.satisfied("late").json.get("cancelled_by"), None);
}

#[test]
fn an_event_that_both_satisfies_and_cancels_cancels_however_many_wait_on_its_key() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let both = |n| {
        register(&format!("a{n}"), &["Case/Closed/1"])
            .with("cancel_on", json!([event("Case/Closed/1")]))
    };
    ns.send_all((0..5000).map(both).map(Record::command));
    ns.settle();

    ns.raise("Case/Closed/1");

    let completions = ns.all_completions();
    assert_eq!(completions.iter().filter(|c| c.outcome() == "cancelled").count(), 5000);
}

#[test]
fn a_filter_decides_which_live_events_count_and_is_part_of_the_wait_record() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let entry = |filter: &str| event("Pay/Done/1").with("where", filter);
    let (small, large) = ("event.data.amount < 10", "event.data.amount > context.limit");
    let twice =
        register("twice", &[]).with("events", json!([entry(small), entry(large), entry(small)]));
    ns.command(twice.with("context", json!({"limit": 100})));
    ns.command(
        register("guarded", &["Other/Never/1"])
            .with("cancel_on", json!([entry("event.data.amount == 7")])),
    );
    ns.command(filtered("failing", "Pay/Done/1", "event.data.absent"));
    ns.settle();

    for data in
        [json!("no amount"), json!({"amount": 50}), json!({"amount": 120}), json!({"amount": 7})]
    {
        ns.send(with_data("Pay/Done/1", data));
        ns.settle();
    }

    let twice = ns.satisfied("twice");
    let amounts: Vec<_> =
        twice.list("events").iter().map(|event| &event["data"]["amount"]).collect();
    assert_eq!((amounts, &twice.json["total"]), (vec![&json!(120), &json!(7)], &json!(2)));
    assert_eq!(ns.completion("guarded").json["cancelled_by"]["data"]["amount"], 7);
    assert_eq!(ns.still_waits_for("failing"), ["Pay/Done/1"]);
    assert_eq!(ns.completion("failing").json["missing"][0]["where"], "event.data.absent");
}

#[test]
fn a_filter_sees_held_events_and_data_too_large_to_report() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let time = now();
    ns.send_all((0..300).map(|n| with_data("Tick/Came/1", json!({"n": n})).at(time)));
    ns.send(with_data("Doc/Filed/1", json!({"body": noise(200_000), "signed": true})));
    ns.settle();

    let context = json!({"padding": noise(5000), "wanted": 250});
    let held =
        filtered("held", "Tick/Came/1", "event.data.n == context.wanted").with("context", context);
    ns.command(held.with("lookback", "5m"));
    ns.command(filtered("large", "Doc/Filed/1", "event.data.signed").with("lookback", "5m"));

    assert_eq!(ns.satisfied("held").json["events"][0]["data"]["n"], 250);
    assert_eq!(ns.satisfied("large").json["events"][0]["data_omitted"], true);
}

#[test]
fn a_filter_that_cannot_work_is_refused_and_one_that_costs_too_much_is_false() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let many: Vec<_> =
        (0..257).map(|n| event("A/B/1").with("where", format!("event.data == {n}"))).collect();
    for (command, error, cause) in [
        (filtered("typo", "A/B/1", "event.data.x = 1"), "invalid", "column 14"),
        (filtered("deep", "A/B/1", &format!("1{}", "+1".repeat(1000))), "invalid", "CEL"),
        (filtered("long", "A/B/1", &format!("'{}' == ''", noise(3000))), "limit-exceeded", "2048"),
        (register("many", &[]).with("events", many), "limit-exceeded", "256"),
    ] {
        let dead_letter = ns.dead_letter(&ns.command(command));
        assert!(
            dead_letter.error() == error && dead_letter.explanation().contains(cause),
            "{dead_letter:?}"
        );
    }

    ns.command(filtered(
        "costly",
        "A/B/1",
        "event.data.all(a, event.data.all(b, event.data.all(c, true)))",
    ));
    ns.command(register("plain", &["A/B/1"]));
    ns.send(with_data("A/B/1", (0..5000).collect()));
    ns.satisfied("plain");
    assert_eq!(ns.still_waits_for("costly"), ["A/B/1"]);
}

#[test]
fn an_event_sent_again_with_its_id_does_not_satisfy_the_next_round() {
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&[]);
    let approval = |name: &str, id: &str| Record::event(event(name).with("id", id));
    ns.command(register("round 1", &["Doc/Approve/1"]));
    ns.send(approval("Doc/Approve/1", "e-1").partition(0));
    let since = ns.satisfied("round 1").json["next_since"].clone();
    ns.settle();

    for round in ["round 2", "round 2 again"] {
        ns.command(register(round, &["Doc/Approve/1"]).with("since", since.clone()));
    }
    ns.command(register("other key", &["Doc/Approve/2"]));
    ns.send_all(
        (0..PARTITIONS).map(|partition| approval("Doc/Approve/1", "e-1").partition(partition)),
    );
    ns.send(approval("Doc/Approve/2", "e-1"));

    ns.satisfied("other key");
    assert_eq!(ns.still_waits_for("round 2"), ["Doc/Approve/1"]);
    ns.send(approval("Doc/Approve/1", "e-2"));
    assert_eq!(ns.satisfied("round 2 again").json["events"][0]["id"], "e-2");
}
