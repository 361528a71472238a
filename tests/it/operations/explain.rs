//! "Why is this still waiting?"

use super::column;
use crate::support::*;

#[test]
fn each_kind_of_near_miss_is_found_with_its_reason() {
    let ns = Namespace::new();
    let instances = ns.start_many::<2>(&[]);
    let start = now() - 10 * MINUTE;
    let cases = [
        ("Pay/Done/early", "Pay/Done/early", "before-since", "1m before"),
        ("Pay/Done/abc", "Pay/Done/ABC", "similar-key", r#""ABC", not "abc""#),
        ("Pay/Done/MIXED", "Pay/Done/MiXed", "similar-key", "MiXed"),
        ("Pay/Done/7", "Pay/Done/007", "similar-key", "007"),
        ("Pay/Done/08", "Pay/Done/8", "similar-key", "08"),
        ("Pay/Done/9", "Pay/Done/9 ", "similar-key", r#""9 ""#),
        ("Pay/Done/typed", "Pay/Settled/typed", "other-type", "another class or type"),
        ("Pay/Done/small", "Pay/Done/small", "filter-false", "false"),
        ("Pay/Done/broken", "Pay/Done/broken", "filter-error", "absent"),
    ];
    let mut entries: Vec<_> = cases.iter().map(|case| event(case.0)).collect();
    entries[7]["where"] = json!("event.data.amount > 10");
    entries[8]["where"] = json!("event.data.absent");
    entries.extend([event("Pay/Done/fine"), event("Pay/Done/never")]);
    ns.send(Record::command(register("stuck", &[]).with("events", entries)).at(start));
    let expiring = register("expired", &["Pay/Done/late"]).with("deadline", json!({"after": "1m"}));
    ns.send(Record::command(expiring).at(start));
    ns.settle();
    for name in cases.iter().map(|case| case.1).chain(["Pay/Done/fine", "Pay/Done/late"]) {
        let time = if name.ends_with("early") { start - MINUTE } else { start + 3 * MINUTE };
        ns.send(Record::event(event(name).with("data", json!({"amount": 5}))).at(time));
    }
    ns.settle();
    ns.completion("expired");

    for api in instances.each_ref().map(|instance| instance.api()) {
        let stuck = api.explain("stuck");
        assert_eq!(output::name(&stuck["activity"]["events"][0]), "Pay/Done/fine");
        assert_eq!(column(&stuck["near_misses"], "reason"), cases.map(|case| case.2), "{stuck}");
        for (miss, (waits, came, _, words)) in
            stuck["near_misses"].as_array().unwrap().iter().zip(cases)
        {
            assert_eq!(
                output::name(
                    &stuck["activity"]["missing"][miss["missing"].as_u64().unwrap() as usize]
                ),
                waits
            );
            assert_eq!(output::name(&miss["event"]), came);
            assert!(miss["message"].as_str().unwrap().contains(words), "{miss}");
        }
        assert_eq!(
            column(&api.explain("expired")["near_misses"], "message"),
            ["It came 2m after the deadline."]
        );
    }
}

#[test]
fn an_id_without_an_activity_is_explained_too() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    ns.command(register("refused", &[]).with("dealine", 1));
    ns.command(cancel("cancelled"));
    ns.settle();

    for (id, words) in [
        ("refused", "did you mean \"deadline\""),
        ("cancelled", "cancelled before"),
        ("unheard", "No activity"),
    ] {
        let explanation = instance.api().explain(id);
        assert!(
            explanation["summary"].as_str().unwrap().contains(words)
                && explanation["activity"].is_null(),
            "{explanation}"
        );
    }
    assert_eq!(column(&instance.api().explain("refused")["refusals"], "error"), ["invalid"]);
}

#[test]
fn an_overdue_activity_names_the_partition_that_holds_the_frontier_back() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let open = ns.transaction();
    open.send_all([Record::event(event("Other/Thing/1")).partition(2)]);
    ns.command(register("overdue", &["A/B/1"]).with("deadline", json!({"after": "1ms"})));

    let explanation = wait::until_some("the stall to show", || {
        Some(instance.api().explain("overdue"))
            .filter(|e| e["frontier"]["stalled"] == true && e["activity"].is_object())
    });
    let held = explanation["frontier"]["held_back_by"].as_array().unwrap();
    assert!(
        held.iter().any(|p| p["topic"] == ns.topic("events") && p["partition"] == 2),
        "{explanation}"
    );
    assert!(explanation["summary"].as_str().unwrap().contains("due to end"), "{explanation}");
    open.abort();
    assert_eq!(ns.completion("overdue").outcome(), "deadline");
}

#[test]
fn the_likeliest_cause_comes_first() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    ns.command(register("task", &["Task/Close/9042"]));
    let others =
        ["Audit/Log", "Case/Open", "Mail/Sent", "Task/Assign", "Task/Begin", "Task/Closed"];
    ns.send_all(others.map(|kind| Record::event(event(&format!("{kind}/9042")))));
    ns.raise("Task/Close/09042");
    ns.settle();

    let explanation = instance.api().explain("task");
    let found = explanation["near_misses"].as_array().unwrap().iter();
    let found = Vec::from_iter(found.map(|miss| output::name(&miss["event"])));
    assert_eq!(found[..3], ["Task/Close/09042", "Task/Closed/9042", "Task/Assign/9042"]);
    assert!(explanation["summary"].as_str().unwrap().contains("09042"));
}

#[test]
fn any_record_can_be_asked_about_and_what_was_not_checked_is_said() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let boxes =
        json!({"event_class": "Box", "event_type": "Packed", "match_keys": Vec::from_iter(1..=30)});
    ns.command(register("boxes", &[]).with("events", [boxes]));
    ns.raise("Box/Packed/022");
    ns.settle();

    let explain = |query| instance.api().get(&format!("/v1/activities/boxes/explain{query}"));
    let first = explain("");
    assert!(first["summary"].as_str().unwrap().contains("for 20 of its records, and not for 10"));
    assert_eq!((&first["unchecked"], &first["near_misses"]), (&json!(10), &json!([])));
    for (query, unchecked) in [("?skip=20", 20), ("?event_type=Packed&match_key=22", 29)] {
        let asked = explain(query);
        assert_eq!(
            (&asked["near_misses"][0]["missing"], &asked["unchecked"]),
            (&json!(21), &json!(unchecked))
        );
    }
}
