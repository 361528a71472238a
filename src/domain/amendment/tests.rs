use serde_json::{Value, json};

use crate::domain::fixture::*;
use crate::domain::*;
use crate::wire::read_command;

const SECOND: i64 = 1000;

fn record(name: &str) -> Value {
    json!({"event_class": "Order", "event_type": "Paid", "match_key": name})
}

fn parse(verb: &str, mut fields: Value) -> Result<Command, Refusal> {
    (fields["command"], fields["activity_id"]) = (json!(verb), json!("a"));
    read_command(fields.to_string().as_bytes(), &Limits::default()).map_err(|error| error.refusal)
}

/// One id, registered at second 10. Its input is read in the order of the calls, whatever its times.
#[derive(Default)]
struct Case {
    entry: Entry,
    refused: Vec<RefusedCommand>,
    reports: Vec<(MessageKind, Option<Timestamp>)>,
}

impl Case {
    fn new(fields: Value) -> Self {
        Self::default().register(fields)
    }

    fn register(mut self, fields: Value) -> Self {
        let Ok(Command::Register(register)) = parse("register", fields) else { panic!() };
        let Template::Inline(waits) = &register.template else { panic!() };
        let rules = &Rules::default();
        let create = || Activity::new(&register, waits, REGISTRATION, REGISTERED, rules);
        self.entry.register(
            REGISTRATION,
            register.digest,
            REGISTERED,
            rules,
            create,
            &mut self.refused,
        );
        self.activity().head.state = State::Open;
        self
    }

    fn activity(&mut self) -> &mut Activity {
        let Entry::Activity(activity) = &mut self.entry else { panic!() };
        activity
    }

    /// Its id is its second, unless it has one.
    fn amend(mut self, second: i64, mut fields: Value) -> Self {
        fields["id"] = fields.get("id").cloned().unwrap_or(json!(second));
        let Ok(Command::Amend(amend)) = parse("amend", fields) else { panic!() };
        let (time, place) =
            (Timestamp(second * SECOND), CommandPlace { partition: 1, offset: second });
        match self.entry.amend(
            &ReadAmendment { amend: *amend, time, place },
            |_| true,
            &Rules::default(),
        ) {
            Staging::Subscribe(_) => {
                self.activity().has_subscribed((time, place), &Lookup::EveryPage)
            }
            Staging::Refused(refused) => self.refused.push(refused),
            Staging::Nothing => {}
        }
        self
    }

    fn raise_with(mut self, second: i64, name: &str, data: &str) -> Self {
        let (activity, event) = (self.activity(), event_with(second * SECOND, data));
        let slots = activity.slots().filter(|(_, slot)| slot.key == key(name));
        for slot in Vec::from_iter(slots.map(|(number, _)| number)) {
            mark(activity, slot, std::slice::from_ref(&event));
        }
        self
    }

    fn raise(self, second: i64, name: &str) -> Self {
        self.raise_with(second, name, "null")
    }

    fn read_to(mut self, second: i64) -> Self {
        loop {
            let (mut messages, progress) = (Messages::default(), read_to(second * SECOND));
            self.entry.expire(progress, &Rules::default(), &mut messages);
            if let Entry::Activity(activity) = &mut self.entry {
                activity.advance(progress, &Rules::default(), &mut messages);
                let deadline = activity.head.deadline.as_ref().map(|deadline| deadline.at);
                self.reports.extend(messages.reports.iter().map(|kind| (kind.clone(), deadline)));
            }
            if messages.is_empty() {
                return self;
            }
            self.refused.append(&mut messages.refusals);
        }
    }

    /// The outcome and its second, and then each refused amendment with its code.
    fn result(self) -> String {
        let mut case = self.read_to(800);
        let ended = match &mut case.entry {
            Entry::Activity(Activity {
                head: Head { state: State::Closed { outcome, decided_at, .. }, .. },
                ..
            }) => {
                format!("{} {}", outcome.as_str(), decided_at.0 / SECOND)
            }
            _ => "waits".to_owned(),
        };
        case.refused.iter().fold(ended, |all, one| {
            format!("{all}, {} {}", one.amendment_id.as_ref().unwrap(), one.refusal.code)
        })
    }
}

fn all_of(names: &[&str]) -> Case {
    Case::new(json!({"events": Value::from_iter(names.iter().map(|name| record(name)))}))
}

fn add(name: &str) -> Value {
    json!({"add": [record(name)]})
}

#[test]
fn an_amendment_competes_with_events_by_time_and_comes_first_in_a_tie() {
    assert_eq!(all_of(&["a"]).raise(30, "a").amend(20, add("b")).result(), "waits");
    assert_eq!(
        all_of(&["a"]).raise(20, "a").amend(20, add("b")).raise(40, "b").result(),
        "satisfied 40"
    );
    let late = all_of(&["a"]).amend(30, add("b")).raise(20, "a");
    assert_eq!(late.result(), "satisfied 20, 30 already-completed");
}

#[test]
fn an_added_record_starts_at_its_amendment_less_its_lookback() {
    let case = |fields| all_of(&["a"]).amend(20, fields).raise(5, "b").raise(30, "a").result();
    assert_eq!(case(add("b")), "waits");
    assert_eq!(case(json!({"add": [record("b")], "lookback": "15s"})), "satisfied 30");
    assert_eq!(
        case(json!({"add": [record("b")], "lookback": "2h"})),
        "satisfied 30, 20 limit-exceeded"
    );
}

#[test]
fn adding_what_is_there_changes_nothing_unless_it_is_also_removed() {
    let case =
        |fields| all_of(&["a", "b"]).raise(15, "a").amend(20, fields).raise(30, "b").result();
    assert_eq!(case(add("a")), "satisfied 30");
    assert_eq!(case(json!({"add": [record("a")], "remove": [record("a")]})), "waits");
}

#[test]
fn amendments_apply_in_order_of_time_however_they_are_read() {
    let case = all_of(&["a"]).amend(30, json!({"waive": [record("b")]})).amend(20, add("b"));
    assert_eq!(case.raise(25, "a").result(), "satisfied 30");
}

#[test]
fn an_amendment_takes_effect_whole_or_not_at_all() {
    let fields =
        json!({"waive": [record("a")], "remove": [record("x")], "deadline": {"after": "1s"}});
    assert_eq!(all_of(&["a"]).amend(20, fields).result(), "waits, 20 invalid");
}

#[test]
fn any_of_one_stays_any_and_cannot_lose_its_last_member() {
    let any = || Case::new(json!({"need": "any", "events": [record("a")]}));
    assert_eq!(any().amend(20, add("b")).raise(30, "b").result(), "satisfied 30");
    assert_eq!(any().amend(20, json!({"remove": [record("a")]})).result(), "waits, 20 invalid");
}

#[test]
fn a_deadline_that_is_moved_in_time_does_not_fire_and_events_after_it_count() {
    let case =
        || Case::new(json!({"events": [record("a")], "deadline": {"after": "10s"}})).raise(25, "a");
    assert_eq!(case().result(), "deadline 20");
    assert_eq!(case().amend(20, json!({"deadline": {"after": "9s"}})).result(), "satisfied 25");
    assert_eq!(case().amend(19, json!({"deadline": false})).result(), "satisfied 25");
    assert_eq!(
        case().amend(21, json!({"deadline": false})).result(),
        "deadline 20, 21 already-completed"
    );
    assert_eq!(
        case().amend(15, json!({"deadline": {"at": "1970-01-01T00:00:01Z"}})).result(),
        "deadline 15"
    );
}

#[test]
fn a_reminder_is_about_the_deadline_of_its_own_time() {
    let deadline = json!({"after": "20s", "reminders": ["15s"]});
    let case = Case::new(json!({"events": [record("a")], "deadline": deadline}));
    let reports = case.amend(25, json!({"deadline": deadline})).read_to(40).reports;
    let reminded =
        |at| (MessageKind::Reminder(reminder(15 * SECOND)), Some(Timestamp(at * SECOND)));
    assert_eq!(reports, [reminded(30), reminded(45)]);
}

#[test]
fn an_open_activity_waits_for_its_seal() {
    let open = |need: Value| {
        Case::new(json!({"open": true, "need": need, "events": []}))
            .amend(20, add("a"))
            .raise(25, "a")
    };
    assert_eq!(open(json!("all")).result(), "waits");
    assert_eq!(open(json!("any")).amend(30, json!({"seal": true})).result(), "satisfied 30");
    assert_eq!(open(json!(2)).amend(30, json!({"seal": true})).result(), "waits, 30 invalid");
}

#[test]
fn a_repeated_id_does_nothing_even_after_the_end_unless_it_was_refused() {
    let remove = json!({"id": "x", "remove": [record("b")]});
    let case =
        all_of(&["a", "b"]).amend(20, remove.clone()).amend(25, remove.clone()).raise(30, "a");
    assert_eq!(case.read_to(40).amend(50, remove.clone()).result(), "satisfied 30");
    let case = all_of(&["a"]).amend(20, remove.clone()).amend(25, add("b")).amend(30, remove);
    assert_eq!(case.raise(40, "a").result(), "satisfied 40, x invalid");
}

#[test]
fn an_amendment_waits_for_its_registration_if_that_is_at_most_a_tolerance_later() {
    let waive = || json!({"waive": [record("a")]});
    let case = |second| {
        Case::default().amend(second, waive()).register(json!({"events": [record("a")]})).result()
    };
    assert_eq!([20, 8, 7].map(case), ["satisfied 20", "satisfied 10", "waits, 7 not-found"]);
    assert_eq!(Case::default().amend(20, waive()).result(), "waits, 20 not-found");
}

#[test]
fn removing_a_member_does_not_bring_back_a_check_that_was_green_before() {
    let mut check = record("check");
    (check["latest"], check["where"]) = (json!(true), json!("event.data"));
    let case = Case::new(json!({"events": [check, record("review")]}));
    let case = case.raise_with(12, "check", "true").raise_with(14, "check", "false");
    let case =
        case.amend(20, json!({"remove": [record("review")]})).raise_with(30, "check", "true");
    assert_eq!(case.result(), "satisfied 30");
}

#[test]
fn a_waived_step_lets_the_next_begin_and_a_step_that_is_over_takes_no_more() {
    let steps = json!([{"name": "first", "events": [record("a")]}, {"quiet": "10s"}]);
    let case = || Case::new(json!({"need": "sequence", "events": steps}));
    assert_eq!(case().amend(20, json!({"waive": [{"name": "first"}]})).result(), "satisfied 30");
    let into = json!({"add": [record("b")], "into": "first"});
    assert_eq!(case().raise(15, "a").amend(20, into.clone()).result(), "satisfied 25, 20 invalid");
    assert_eq!(case().raise(25, "a").amend(20, into).raise(40, "b").result(), "satisfied 50");
}

#[test]
fn a_group_that_is_waived_after_it_was_met_keeps_its_event_and_misses_nothing() {
    let either = json!({"name": "either", "need": "any", "events": [record("a"), record("b")]});
    let case = Case::new(json!({"events": [either, record("c")]})).raise(15, "a");
    let case = case.amend(20, json!({"waive": [{"name": "either"}]})).raise(30, "c");
    let mut case = case.read_to(40);
    let report = case.activity().report("a", &MessageKind::Completion);
    assert_eq!((report.events.len(), report.missing.len()), (2, 0));
}

#[test]
fn a_subscription_from_another_order_of_reading_stands_for_the_added_slots_with_its_key() {
    let mut case = all_of(&["a"]).amend(20, add("b")).amend(30, add("c"));
    for stored in [1, 2, 3] {
        assert_eq!(case.activity().subscribed_slots(stored, &key("c"))[..], [2]);
    }
}

#[test]
fn a_member_may_look_back_to_before_the_added_group_that_it_joins() {
    let group = json!({"add": [{"name": "group", "events": [record("b")]}]});
    let member = json!({"add": [record("c")], "into": "group", "lookback": "15s"});
    let case = all_of(&["a"]).amend(30, group).amend(40, member).raise(27, "c");
    let mut case = case.raise(45, "a").raise(50, "b").read_to(60);
    assert_eq!(case.activity().report("a", &MessageKind::Completion).events.len(), 3);
    assert_eq!(case.result(), "satisfied 50");
}

#[test]
fn a_flat_activity_becomes_a_tree_and_keeps_its_marks() {
    let case = all_of(&["a", "b"]).raise(15, "a").amend(20, json!({"add": [{"quiet": "30s"}]}));
    assert_eq!(case.raise(25, "b").result(), "satisfied 50");
}

#[test]
fn an_activity_takes_only_so_many_amendments() {
    let mut case = all_of(&["a"]).amend(20, json!({"seal": true}));
    case.activity().head.amendments.as_mut().unwrap().count = 19_999;
    let case = case.amend(21, add("b")).amend(22, add("c")).raise(30, "a").raise(31, "b");
    assert_eq!(case.result(), "satisfied 31, 22 limit-exceeded");
}

#[test]
fn a_faulty_amendment_or_label_is_refused_with_its_cause() {
    for (verb, fields, words) in [
        ("amend", json!({"seal": true}), "needs id"),
        ("amend", json!({"id": 1, "reason": "r"}), "changes nothing"),
        ("amend", json!({"id": 1, "seal": true, "into": "g"}), "go with add"),
        ("amend", json!({"id": 1, "waive": [{"events": []}]}), "only by its name"),
        ("amend", json!({"id": 1, "deadline": true}), "deadline must be an object"),
        ("cancel", json!({"labels": {"a": 1}}), "both activity_id and labels"),
        ("register", json!({"events": [], "labels": {"a": [1]}}), "a string or a number"),
        ("register", json!({"events": [], "labels": {"a": "x".repeat(257)}}), "too long"),
    ] {
        let message = parse(verb, fields).unwrap_err().message;
        assert!(message.contains(words), "{message}");
    }
    for labels in ["{}", r#"{"a": 1, "b": null}"#] {
        let cancel = format!(r#"{{"command": "cancel", "labels": {labels}}}"#);
        assert!(read_command(cancel.as_bytes(), &Limits::default()).is_err());
    }
}
