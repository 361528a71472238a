//! Inline registrations, empty lists, and registering again.

use crate::support::*;

#[test]
fn need_says_how_many_distinct_wait_records_complete_an_activity() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let events = json!([
        {"event_class": "Pay", "event_type": "Done", "match_key": 1},
        {"event_class": "Pay", "event_type": "Done", "match_key": "1"},
        {"event_class": "Parcel", "event_type": "Sent", "match_keys": ["a", "b", "a"]},
    ]);
    let needs = [("any", json!("any"), 1), ("two", json!(2), 2), ("all", json!("all"), 3)];
    for (id, need, _) in &needs {
        ns.command(register(id, &[]).with("events", events.clone()).with("need", need.clone()));
    }

    let raised = ["Parcel/Sent/b", "Pay/Done/1", "Parcel/Sent/a"];
    for (name, (id, _, count)) in raised.iter().zip(needs) {
        ns.raise(name);
        let completion = ns.satisfied(id);
        assert_eq!(completion.events(), raised[..count]);
        assert_eq!(completion.json["satisfied"], count);
        assert_eq!(completion.json["total"], 3);
    }
}

#[test]
fn an_empty_list_adds_no_wait_records() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let no_parcels = json!({"event_class": "Parcel", "event_type": "Sent", "match_keys": []});
    let only_empty = |id| register(id, &[]).with("events", [no_parcels.clone()]);

    ns.command(only_empty("all"));
    ns.command(register("rest", &[]).with("events", [no_parcels.clone(), event("Pay/Done/1")]));
    let impossible = [
        ns.command(only_empty("any").with("need", "any")),
        ns.command(register("quorum", &["Pay/Done/1", "Pay/Done/1"]).with("need", 2)),
    ];

    assert_eq!(ns.satisfied("all").json["total"], 0);
    assert_eq!(ns.still_waits_for("rest"), ["Pay/Done/1"]);
    for refused in impossible {
        assert_eq!(ns.dead_letter(&refused).error(), "invalid");
    }
}

#[test]
fn the_same_command_again_does_nothing_however_it_is_written() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let command = register("order", &["Pay/Done/1", "Parcel/Sent/1"]).with("lookback", "90s");
    let respelt = r#"{
        "lookback": "1m 30s", "activityId": "order", "command": "register", "context": null,
        "events": [{"match-key": 1, "event-type": "Done", "event-class": "Pay"},
                   {"matchKey": "1", "eventType": "Sent", "eventClass": "Parcel"}]}"#;
    let repeat = || {
        ns.command(command.clone());
        ns.send_all((0..PARTITIONS).map(|n| Record::raw("commands", respelt).partition(n)));
        ns.settle();
    };
    let first = ns.command(command.clone());
    ns.raise("Pay/Done/1");
    ns.settle();

    repeat();
    ns.raise("Parcel/Sent/1");
    assert_eq!(ns.satisfied("order").json["registered_at"], rfc3339(first.time));
    repeat();

    assert_eq!(ns.completed_activities(), ["order"]);
    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
}

#[test]
fn a_different_command_under_the_same_id_is_a_conflict_and_changes_nothing() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let original = register("order", &["Pay/Done/1"]);
    ns.command(original.clone());
    let assert_others_conflict = || {
        for other in [
            register("order", &["Pay/Done/2"]),
            original.clone().with("context", 1),
            original.clone().with("lookback", "1m"),
        ] {
            assert_eq!(ns.dead_letter(&ns.command(other)).error(), "conflict");
        }
    };

    assert_others_conflict();
    ns.raise("Pay/Done/2");
    ns.raise("Pay/Done/1");
    let completion = ns.satisfied("order");
    assert_others_conflict();

    assert_eq!(completion.events(), ["Pay/Done/1"]);
    assert_eq!(completion.json["context"], Value::Null);
    assert_eq!(ns.notice("order").json["error"], "conflict");
    assert_eq!(ns.completed_activities(), ["order"]);
}

#[test]
fn an_id_is_free_after_the_history_period_and_its_next_completion_has_a_new_id() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--history", "2s", "--event-window", "2s"]);
    ns.command(register("order", &[]));
    let first = ns.satisfied("order");

    let mut completions = Vec::new();
    wait::until("the id to be free", || {
        ns.command(register("order", &[]));
        completions = ns.all_completions();
        completions.len() > 1
    });

    assert_eq!(completions[1].activity(), "order");
    assert_ne!(completions[1].json["id"], first.json["id"]);
}
