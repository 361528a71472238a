//! An event counts by its record's timestamp, whatever the order of reading.

use crate::support::*;

#[test]
fn an_event_counts_from_since_exactly_whichever_is_read_first() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let registered = now() - MINUTE;
    let forms = [
        ("default", Value::Null, registered),
        ("lookback", json!("1m 30s"), registered - 90 * SECOND),
        ("lookback", json!("PT2M"), registered - 2 * MINUTE),
        ("since", json!(rfc3339(registered - 5 * MINUTE)), registered - 5 * MINUTE),
        ("since", json!(rfc3339(registered + 10 * SECOND)), registered + 10 * SECOND),
    ];
    let (mut before, mut registrations, mut after) = (Vec::new(), Vec::new(), Vec::new());
    let mut in_time = Vec::new();
    for (form, (field, value, since)) in forms.into_iter().enumerate() {
        for (read, events) in [("before", &mut before), ("after", &mut after)] {
            for early in [0, 1] {
                let id = format!("form {form}, read {read}, {early} ms early");
                let name = format!("Pay/Done/{id}");
                let mut command = register(&id, &[&name]);
                if !value.is_null() {
                    command[field] = value.clone();
                }
                registrations.push(Record::command(command).at(registered));
                events.push(Record::event(event(&name)).at(since - early));
                if early == 0 {
                    in_time.push(id);
                }
            }
        }
    }

    for records in [before, registrations, after] {
        ns.send_all(records);
        ns.settle();
    }

    in_time.sort();
    assert_eq!(ns.completed_activities(), in_time);
    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
}

#[test]
fn a_completion_is_never_dated_before_its_registration() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let raised = ns.send(Record::event(event("Pay/Done/1")).at(now() - 10 * MINUTE));

    let registered = ns.command(register("found", &["Pay/Done/1"]).with("lookback", "30m"));
    ns.command(register("nothing", &[]).with("since", rfc3339(raised.time)));

    let found = ns.satisfied("found").json;
    assert_eq!(found["events"][0]["time"], rfc3339(raised.time));
    assert_eq!(found["completed_at"], rfc3339(registered.time));
    assert_eq!(found["next_since"], rfc3339(raised.time + 1));
    assert_eq!(ns.satisfied("nothing").json["next_since"], rfc3339(raised.time));
}

#[test]
fn the_default_lookback_applies_unless_the_registration_has_its_own() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--default-lookback", "5m"]);
    ns.send(Record::event(event("Pay/Done/old")).at(now() - 6 * MINUTE));
    ns.send(Record::event(event("Pay/Done/recent")).at(now() - 4 * MINUTE));

    ns.command(register("default", &["Pay/Done/old", "Pay/Done/recent"]));
    ns.command(register("own", &["Pay/Done/recent"]).with("lookback", "0s"));

    assert_eq!(ns.still_waits_for("default"), ["Pay/Done/old"]);
    assert_eq!(ns.still_waits_for("own"), ["Pay/Done/recent"]);
}

#[test]
fn a_loop_on_next_since_takes_each_event_once_even_between_rounds() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let start = now() - MINUTE;
    let ticks = [0, 10, 20].map(|n| Record::event(event("Loop/Tick/1")).at(start + n * SECOND));
    let ticks = ns.send_all(ticks);
    ns.settle();
    let round = |id: &str, since: &Value| {
        ns.command(register(id, &["Loop/Tick/1"]).with("need", "any").with("since", since.clone()))
    };

    let mut since = json!(rfc3339(start));
    for (n, tick) in ticks.iter().enumerate() {
        let id = format!("round-{n}");
        round(&id, &since);
        let completion = ns.satisfied(&id).json;
        assert_eq!(completion["events"][0]["source"], tick.source());
        since = completion["next_since"].clone();
    }

    round("last", &since);
    assert_eq!(ns.still_waits_for("last"), ["Loop/Tick/1"]);
}

#[test]
fn a_large_activity_takes_the_earliest_held_event_although_a_later_one_is_larger() {
    let ns = Namespace::new();
    let mut instance = ns.start(&[]);
    for data in ["small".to_owned(), "x".repeat(2000)] {
        ns.send(Record::event(event("Pay/Done/1").with("data", data)));
        ns.settle();
    }

    let command = register("order", &["Pay/Done/1"]).with("context", "c".repeat(2000));
    ns.command(command.with("lookback", "10m"));

    assert_eq!(ns.satisfied("order").json["events"][0]["data"], "small");
    assert!(!instance.process.has_exited());
}
