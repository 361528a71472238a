//! Conditions that are not flat, and loops, on a live service.

use crate::support::api::activity_path;
use crate::support::process::{Process, eventwait};
use crate::support::*;

fn printed(args: &[&str]) -> String {
    let mut process = Process::spawn(eventwait().args(args));
    assert!(process.await_exit().success());
    process.stdout()
}

#[test]
fn a_tree_shows_what_is_met_what_is_next_and_when_a_quiet_period_ends() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let approved = event("Case/Approved/4").with("count", 2).with("distinct", "event.raised_by");
    let steps = json!([event("Case/Submitted/4"), approved, {"quiet": "2d", "events": [event("Case/Objection/4")]}]);
    let members = json!([{"name": "approved", "need": "sequence", "events": steps}, event("Case/Override/4").with("name", "overridden")]);
    let command = register("case", &[]).with("need", "any").with("events", members);
    let command = command.with("cancel_on", [event("Case/Withdrawn/4").with("count", 2)]);
    let start = now() - MINUTE;
    ns.send(Record::command(command.clone()).at(start));
    let raise = |name, by, second: i64| {
        ns.send(Record::event(event(name).with("raised_by", by)).at(start + second * SECOND))
    };
    raise("Case/Approved/4", "early", 1);
    raise("Case/Submitted/4", "clerk", 2);
    raise("Case/Approved/4", "ann", 3);
    ns.settle();

    let explanation = instance.api().explain("case");
    assert!(
        explanation["summary"]
            .as_str()
            .unwrap()
            .starts_with("It waits for Case/Approved/4, Case/Override/4.")
    );
    assert_eq!(explanation["near_misses"][0]["reason"], "out-of-turn");
    assert_eq!(explanation["activity"]["missing"][0]["seen"], 1);
    let show = || printed(&["activity", "show", "case", "--url", &instance.api().url]);
    let expected = format!(
        "waiting  any of 2
waiting    approved: in sequence
met          Case/Submitted/4  (at {}, by clerk)
waiting      Case/Approved/4 count 2 distinct event.raised_by  (1 seen, by ann)
later        2d without Case/Objection/4
waiting    overridden: Case/Override/4

Cancelled by:
waiting  all of 1
waiting    Case/Withdrawn/4 count 2  (0 seen)
",
        rfc3339(start + 2 * SECOND)
    );
    assert!(show().ends_with(&expected), "{}", show());
    let checked = printed(&["check", &ns.file("case.json", command.to_string())]);
    assert!(checked.contains("approved: in sequence\n      Case/Submitted/4\n"), "{checked}");

    raise("Case/Approved/4", "ben", 4);
    ns.settle();
    let ends_at = rfc3339(start + 4 * SECOND + 2 * 24 * 60 * MINUTE);
    assert!(
        show().contains(&format!("waiting      2d without Case/Objection/4  (ends at {ends_at})"))
    );
    instance.api().call("PUT", &activity_path("case"), command).expect(200);

    ns.raise("Case/Override/4");
    let completion = ns.satisfied("case");
    assert_eq!(
        (completion.events(), &completion.json["met"]),
        (vec!["Case/Override/4".into()], &json!(["overridden"]))
    );
}

#[test]
fn a_quiet_period_does_not_end_over_unread_input() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let open = ns.transaction();
    let start = now();
    open.send_all([Record::event(event("Pump/Beat/1")).at(start + 50).partition(1)]);
    let quiet = json!({"quiet": "100ms", "events": [event("Pump/Beat/1")]});
    ns.send(Record::command(register("pump", &[]).with("events", [quiet])).at(start));

    instance.await_stalled_by(&ns.topic("events"), 1);
    open.commit();

    assert_eq!(ns.satisfied("pump").json["completed_at"], rfc3339(start + 150));
}

#[test]
fn a_loop_on_its_cursor_takes_every_event_of_one_timestamp_once() {
    let ns = Namespace::new();
    let instance = ns.start(&[]);
    let round = |n: usize, cursor: &Value| {
        register(&format!("round {n}"), &["Form/Sent/1"]).with("cursor", cursor.clone())
    };
    let time = ns.command(round(0, &Value::Null)).time;
    let sent = ns.send_all(
        [2, 1, 0].map(|n| Record::event(event("Form/Sent/1").with("id", n)).at(time).partition(n)),
    );

    let (mut ids, mut cursor) = (Vec::new(), Value::Null);
    for n in 0..sent.len() {
        let completion = ns.satisfied(&format!("round {n}")).json;
        ids.push(completion["events"][0]["id"].as_str().unwrap().to_owned());
        cursor = completion["next_cursor"].clone();
        ns.command(round(n + 1, &cursor));
    }

    ids.sort();
    assert_eq!(ids, ["0", "1", "2"]);
    assert_eq!(ns.still_waits_for("round 3"), ["Form/Sent/1"]);
    let cut = json!(cursor.as_str().unwrap()[1..]);
    assert_eq!(
        instance.api().call("PUT", &activity_path("round 4"), round(4, &cut)).problem(),
        (400, "invalid")
    );
}
