//! Deadlines, and how they compete with events by time.

use crate::support::time::{Ms, instant};
use crate::support::*;

fn with_deadline(activity: &str, waits: &[&str], deadline: Value) -> Record {
    Record::command(register(activity, waits).with("deadline", deadline))
}

fn raised(name: &str, time: Ms) -> Record {
    Record::event(event(name)).at(time)
}

#[test]
fn an_event_stamped_by_the_deadline_wins_after_an_outage_and_a_later_one_loses() {
    let ns = Namespace::new();
    ns.create_input_topics();
    // Longer ago than the event window, so the events must not be swept unread either.
    let registered = now() - 180 * MINUTE;
    let deadline = registered + 10 * MINUTE;
    let cases = [
        ("early", deadline - MINUTE, "satisfied"),
        ("on-the-dot", deadline, "satisfied"),
        ("just-late", deadline + 1, "deadline"),
        ("late", deadline + MINUTE, "deadline"),
    ];
    ns.send_all((0..2000).map(|n| raised(&format!("Other/Noise/{n}"), registered)));
    for (id, time, _) in cases {
        let name = format!("Case/Approve/{id}");
        let registration = with_deadline(id, &[&name], json!({"after": "10m"})).at(registered);
        ns.send_all([registration, raised(&name, time)]);
    }

    let _instance = ns.start(&[]);

    for (id, time, outcome) in cases {
        let completion = ns.completion(id);
        assert_eq!(completion.outcome(), outcome, "{completion:?}");
        assert_eq!(completion.json["completed_at"], rfc3339(time.min(deadline)));
        assert_eq!(completion.events().len(), usize::from(outcome == "satisfied"));
    }
    assert_eq!(ns.all_completions().len(), cases.len());
}

#[test]
fn a_deadline_ends_the_activity_at_its_time_and_never_before_its_registration() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let registered = now();
    let at = |offset| json!({"at": rfc3339(registered + offset)});
    let cases = [
        ("past", at(-5 * MINUTE), registered),
        ("after", json!({"after": "1500ms"}), registered + 1500),
        ("at", at(2 * SECOND), registered + 2 * SECOND),
    ];
    for (id, deadline, _) in &cases {
        ns.send(with_deadline(id, &["Pay/Done/1"], deadline.clone()).at(registered));
    }
    ns.send(with_deadline("distant", &["Pay/Done/1"], json!({"after": "1h"})));

    for (id, _, ends) in cases {
        let completion = ns.completion(id);
        assert!(now() >= ends, "it came early: {completion:?}");
        assert_eq!(completion.outcome(), "deadline");
        assert_eq!(completion.header("outcome"), Some("deadline"));
        assert_eq!(instant(&completion.json["completed_at"]), ends, "{completion:?}");
        assert_eq!(instant(&completion.json["next_since"]), registered, "{completion:?}");
        assert_eq!(completion.missing(), ["Pay/Done/1"]);
    }
    assert_eq!(ns.still_waits_for("distant"), ["Pay/Done/1"]);
}

#[test]
fn a_deadline_reports_the_events_that_came_in_time_and_next_since_follows_the_last() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 20 * MINUTE;
    let waits = ["Doc/Sign/a", "Doc/Sign/b", "Doc/Sign/c"];
    ns.send_all([
        with_deadline("contract", &waits, json!({"after": "5m"})).at(start),
        raised("Doc/Sign/b", start + MINUTE).partition(0),
        raised("Doc/Sign/a", start + 2 * MINUTE).partition(1),
        raised("Doc/Sign/c", start + 6 * MINUTE).partition(2),
    ]);

    let _instance = ns.start(&[]);

    let completion = ns.completion("contract");
    assert_eq!(completion.outcome(), "deadline");
    assert_eq!(completion.events(), ["Doc/Sign/b", "Doc/Sign/a"]);
    assert_eq!(completion.missing(), ["Doc/Sign/c"]);
    assert_eq!(completion.json["completed_at"], rfc3339(start + 5 * MINUTE));
    assert_eq!(completion.json["next_since"], rfc3339(start + 2 * MINUTE + 1));
}

#[test]
fn a_deadline_that_does_not_complete_gives_one_notice_and_the_activity_waits_on() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let deadline = json!({"after": "200ms", "complete": false});
    let command = register("claim", &["Claim/Approve/1"]).with("deadline", deadline);
    let registered = ns.command(command.with("context", json!({"step": 4}))).time;

    let notice = ns.notice("claim");
    assert_eq!(notice.json["type"], "deadline-passed");
    assert_eq!(notice.json["due_at"], rfc3339(registered + 200));
    assert_eq!(notice.json["context"], json!({"step": 4}));
    assert_eq!(notice.json.get("outcome"), None);
    assert_eq!(notice.missing(), ["Claim/Approve/1"]);

    let approved = ns.raise("Claim/Approve/1");
    assert_eq!(ns.satisfied("claim").json["completed_at"], rfc3339(approved.time));
    assert_eq!(ns.completed_activities(), ["claim"]);
    assert_eq!(ns.notices_so_far().len(), 1);
}

#[test]
fn after_an_outage_only_the_activity_that_was_late_gets_a_deadline_notice() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 20 * MINUTE;
    let deadline = json!({"after": "5m", "complete": false});
    for (id, minutes) in [("in-time", 4), ("late", 6)] {
        let name = format!("Claim/Approve/{id}");
        let registration = with_deadline(id, &[&name], deadline.clone()).at(start);
        ns.send_all([registration, raised(&name, start + minutes * MINUTE)]);
    }

    let _instance = ns.start(&[]);

    ns.satisfied("in-time");
    ns.satisfied("late");
    assert_eq!(ns.completed_activities(), ["in-time", "late"]);
    let notices = ns.notices_so_far();
    let [notice] = &notices[..] else { panic!("not one notice: {notices:?}") };
    assert_eq!((notice.activity(), &notice.json["type"]), ("late", &json!("deadline-passed")));
    assert_eq!(notice.missing(), ["Claim/Approve/late"], "as things stood at the deadline");
}
