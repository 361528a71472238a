//! Reminders before a deadline, from the registration and from a definition.

use crate::support::input::register_from;
use crate::support::time::{Ms, instant};
use crate::support::*;

const CLAIM: &str = r#"<event-wait wait-on-all-events="true">
  <events>
    <event identifier="1" event-class="Claim" event-type="Approve">
      <event-match-attribute wdo-name="Claim" name="id"/>
    </event>
  </events>
  <reminders>
    <reminder id="fixed"><delivery-time><seconds>3600</seconds></delivery-time></reminder>
    <reminder id="mapped">
      <delivery-time>
        <mapped-delivery-time><wdo-attribute wdo-name="Claim" name="warn"/></mapped-delivery-time>
      </delivery-time>
    </reminder>
  </reminders>
</event-wait>"#;

fn reminding(activity: &str, after: &str, reminders: &[&str]) -> Record {
    let command = register(activity, &[&format!("Claim/Approve/{activity}")]);
    Record::command(command.with("deadline", json!({"after": after, "reminders": reminders})))
}

/// The `reminder` and `due_at` of every notice about the activity. Call `all_completions` first.
fn sent_to(ns: &Namespace, activity: &str) -> Vec<(Value, Ms)> {
    let notices = ns.notices_so_far().into_iter().filter(|notice| notice.activity() == activity);
    notices.map(|n| (n.json["reminder"].clone(), instant(&n.json["due_at"]))).collect()
}

#[test]
fn reminders_that_fall_due_apart_are_each_sent_once_and_say_what_is_missing() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    assert!(ns.all_completions().is_empty(), "the frontier has reached the present");
    // This keeps the second reminder from falling due with the first, however slow the machine.
    let gate = ns.hold_back("events", 0);
    let second = now();
    let deadline = json!({"after": "1h", "reminders": ["50m", "55m", "1m"]});
    let command = register("claim", &["Claim/Approve/1"]).with("deadline", deadline);
    ns.send(Record::command(command.with("context", "step 4")).at(second - 10 * MINUTE));

    let first = ns.notice("claim");
    assert_eq!(first.json["type"], "reminder");
    assert_eq!(first.key.as_deref(), Some(&b"claim"[..]));
    assert_eq!(first.json["deadline"], rfc3339(second + 50 * MINUTE));
    assert_eq!(first.json["context"], "step 4");
    assert_eq!(first.json.get("outcome"), None);
    assert_eq!(first.missing(), ["Claim/Approve/1"]);
    gate.commit();

    assert!(ns.all_completions().is_empty());
    assert_eq!(
        sent_to(&ns, "claim"),
        [(json!({"before": "55m"}), second - 5 * MINUTE), (json!({"before": "50m"}), second)]
    );
    assert_ne!(ns.notices_so_far()[1].json["id"], first.json["id"]);
}

#[test]
fn a_definition_reminds_by_fixed_and_mapped_seconds_beside_the_registrations_own_reminders() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 10 * MINUTE;
    let claim = |id: &str, warn: i64, deadline: Value| {
        let command = register_from(id, "claim", json!({"Claim": {"id": id, "warn": warn}}));
        Record::command(command.with("deadline", deadline)).at(start)
    };
    ns.send_all([
        claim("fixed", 60, json!({"after": "65m"})),
        claim("mapped", 7200, json!({"after": "126m"})),
        claim("own", 60, json!({"after": "187m", "reminders": ["3h"]})),
        claim("no-deadline", 60, Value::Null),
    ]);

    let _instance = ns.start(&["--definitions", &ns.file("claim.xml", CLAIM)]);

    assert!(ns.all_completions().is_empty());
    let one = |reminder, minutes| [(reminder, start + minutes * MINUTE)];
    assert_eq!(sent_to(&ns, "fixed"), one(json!({"before": "1h", "id": "fixed"}), 5));
    assert_eq!(sent_to(&ns, "mapped"), one(json!({"before": "2h", "id": "mapped"}), 6));
    assert_eq!(sent_to(&ns, "own"), one(json!({"before": "3h"}), 7));
    assert_eq!(sent_to(&ns, "no-deadline"), []);
}

#[test]
fn a_backlog_sends_each_reminder_that_was_due_and_none_that_is_not_after_the_registration() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 10 * MINUTE;
    ns.send_all([
        reminding("together", "1h", &["58m", "55m", "59m", "5m"]).at(start),
        reminding("too-early", "1h", &["1h", "2h"]).at(start),
    ]);

    let _instance = ns.start(&[]);

    assert!(ns.all_completions().is_empty());
    let due =
        |minutes: i64| (json!({"before": format!("{}m", 60 - minutes)}), start + minutes * MINUTE);
    assert_eq!(sent_to(&ns, "together"), [1, 2, 5].map(due));
    assert_eq!(sent_to(&ns, "too-early"), []);
}

#[test]
fn no_reminder_follows_the_completion_even_if_what_completes_it_is_read_late() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - 10 * MINUTE;
    let ids = ["approved", "cancelled", "waiting"];
    let registrations = ns.send_all(ids.map(|id| reminding(id, "1h", &["55m"]).at(start)));
    ns.send(Record::command(cancel("cancelled")).at(start + MINUTE));
    let gate = ns.hold_back("events", 0);
    ns.send(Record::event(event("Claim/Approve/approved")).partition(0).at(start + MINUTE));

    let instance = ns.start(&[]);
    registrations.iter().for_each(|sent| ns.await_applied(sent));
    instance.await_stalled_by(&ns.topic("events"), 0);
    gate.commit();

    assert_eq!(ns.completed_activities(), ["approved", "cancelled"]);
    let notices = ns.notices_so_far();
    assert_eq!(notices.iter().map(|notice| notice.activity()).collect::<Vec<_>>(), ["waiting"]);
}
