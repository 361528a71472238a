use serde_json::{Value, json};

use crate::rules::fixture::*;
use crate::rules::*;
use crate::wire::read_command;

const SECOND: i64 = 1000;

/// These tests count in seconds. The activity is registered at second 10.
impl Case {
    /// Its id is its second, unless it has one.
    fn amend(self, second: i64, mut fields: Value) -> Self {
        fields["id"] = fields.get("id").cloned().unwrap_or(json!(second));
        self.give(amendment(second * SECOND, fields))
    }

    fn raise_with(self, second: i64, name: &str, data: &str) -> Self {
        self.show(name, &[event_with(second * SECOND, data)])
    }

    fn raise(self, second: i64, name: &str) -> Self {
        self.raise_with(second, name, "null")
    }

    fn read_to(self, second: i64) -> Self {
        self.through(second * SECOND)
    }

    /// The outcome and its second, and then the second of each refused amendment with its code.
    fn result(self) -> String {
        let case = self.settled();
        let ended = case.outcome().map(|(how, time)| format!("{} {}", how.as_str(), time / SECOND));
        let add = |all, (time, code)| format!("{all}, {} {code}", time / SECOND);
        case.refusals().into_iter().fold(ended.unwrap_or("waits".into()), add)
    }
}

fn all_of(names: &[&str]) -> Case {
    Case::of(json!({"events": Value::from_iter(names.iter().map(|name| plain(name)))}))
}

fn add(name: &str) -> Value {
    json!({"add": [plain(name)]})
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
    assert_eq!(case(json!({"add": [plain("b")], "lookback": "15s"})), "satisfied 30");
    assert_eq!(
        case(json!({"add": [plain("b")], "lookback": "2h"})),
        "satisfied 30, 20 limit-exceeded"
    );
}

#[test]
fn adding_what_is_there_changes_nothing_unless_it_is_also_removed() {
    let case =
        |fields| all_of(&["a", "b"]).raise(15, "a").amend(20, fields).raise(30, "b").result();
    assert_eq!(case(add("a")), "satisfied 30");
    assert_eq!(case(json!({"add": [plain("a")], "remove": [plain("a")]})), "waits");
}

#[test]
fn amendments_apply_in_order_of_time_however_they_are_read() {
    let case = all_of(&["a"]).amend(30, json!({"waive": [plain("b")]})).amend(20, add("b"));
    assert_eq!(case.raise(25, "a").result(), "satisfied 30");
}

#[test]
fn an_amendment_takes_effect_whole_or_not_at_all() {
    let fields =
        json!({"waive": [plain("a")], "remove": [plain("x")], "deadline": {"after": "1s"}});
    assert_eq!(all_of(&["a"]).amend(20, fields).result(), "waits, 20 invalid");
}

#[test]
fn any_of_one_stays_any_and_cannot_lose_its_last_member() {
    let any = || Case::of(json!({"need": "any", "events": [plain("a")]}));
    assert_eq!(any().amend(20, add("b")).raise(30, "b").result(), "satisfied 30");
    assert_eq!(any().amend(20, json!({"remove": [plain("a")]})).result(), "waits, 20 invalid");
}

#[test]
fn a_deadline_that_is_moved_in_time_does_not_fire_and_events_after_it_count() {
    let case =
        || Case::of(json!({"events": [plain("a")], "deadline": {"after": "10s"}})).raise(25, "a");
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
    let case = Case::of(json!({"events": [plain("a")], "deadline": deadline}));
    let case = case.amend(25, json!({"deadline": deadline})).read_to(40);
    let about = |report: &Report| (report.time.0, report.head.until().0);
    assert_eq!(
        Vec::from_iter(case.reports().iter().map(about)),
        [(15_000, 30_000), (30_000, 45_000)]
    );
}

#[test]
fn an_open_activity_waits_for_its_seal() {
    let open = |need: Value| {
        Case::of(json!({"open": true, "need": need, "events": []}))
            .amend(20, add("a"))
            .raise(25, "a")
    };
    assert_eq!(open(json!("all")).result(), "waits");
    assert_eq!(open(json!("any")).amend(30, json!({"seal": true})).result(), "satisfied 30");
    assert_eq!(open(json!(2)).amend(30, json!({"seal": true})).result(), "waits, 30 invalid");
}

#[test]
fn a_repeated_id_does_nothing_even_after_the_end_unless_it_was_refused() {
    let remove = json!({"id": "x", "remove": [plain("b")]});
    let case =
        all_of(&["a", "b"]).amend(20, remove.clone()).amend(25, remove.clone()).raise(30, "a");
    assert_eq!(case.read_to(40).amend(50, remove.clone()).result(), "satisfied 30");
    let case = all_of(&["a"]).amend(20, remove.clone()).amend(25, add("b")).amend(30, remove);
    assert_eq!(case.raise(40, "a").result(), "satisfied 40, 20 invalid");
}

#[test]
fn an_amendment_waits_for_its_registration_if_that_is_at_most_a_tolerance_later() {
    let waive = || json!({"waive": [plain("a")]});
    let case = |second| {
        Case::default().amend(second, waive()).give(registration(all(&["a"]).activity())).result()
    };
    assert_eq!([20, 8, 7].map(case), ["satisfied 20", "satisfied 10", "waits, 7 not-found"]);
    assert_eq!(Case::default().amend(20, waive()).result(), "waits, 20 not-found");
}

#[test]
fn removing_a_member_does_not_bring_back_a_check_that_was_green_before() {
    let mut check = plain("check");
    (check["latest"], check["where"]) = (json!(true), json!("event.data"));
    let case = Case::of(json!({"events": [check, plain("review")]}));
    let case = case.raise_with(12, "check", "true").raise_with(14, "check", "false");
    let case = case.amend(20, json!({"remove": [plain("review")]})).raise_with(30, "check", "true");
    assert_eq!(case.result(), "satisfied 30");
}

#[test]
fn a_waived_step_lets_the_next_begin_and_a_step_that_is_over_takes_no_more() {
    let steps = json!([{"name": "first", "events": [plain("a")]}, {"quiet": "10s"}]);
    let case = || Case::of(json!({"need": "sequence", "events": steps}));
    assert_eq!(case().amend(20, json!({"waive": [{"name": "first"}]})).result(), "satisfied 30");
    let into = json!({"add": [plain("b")], "into": "first"});
    assert_eq!(case().raise(15, "a").amend(20, into.clone()).result(), "satisfied 25, 20 invalid");
    assert_eq!(case().raise(25, "a").amend(20, into).raise(40, "b").result(), "satisfied 50");
}

#[test]
fn a_group_that_is_waived_after_it_was_met_keeps_its_event_and_misses_nothing() {
    let either = json!({"name": "either", "need": "any", "events": [plain("a"), plain("b")]});
    let case = Case::of(json!({"events": [either, plain("c")]})).raise(15, "a");
    let case = case.amend(20, json!({"waive": [{"name": "either"}]})).raise(30, "c");
    let case = case.read_to(40);
    let report = case.activity().report("a", &MessageKind::Completion);
    assert_eq!((report.events.len(), report.missing.len()), (2, 0));
}

#[test]
fn a_latest_record_keeps_the_event_from_before_its_waiver_and_not_one_of_the_same_millisecond() {
    let latest = record("a", json!({"name": "check", "latest": true}));
    let case = Case::of(json!({"events": [latest, plain("c")]})).raise(15, "a").raise(20, "a");
    let case = case.amend(20, json!({"waive": [{"name": "check"}]})).raise(30, "c").read_to(40);
    let report = case.activity().report("a", &MessageKind::Completion);
    assert_eq!(Vec::from_iter(report.events.iter().map(|(_, one)| one.time.0)), [15_000, 30_000]);
}

#[test]
fn a_waived_group_that_needs_one_member_reports_the_events_of_one_that_is_half_met() {
    let either = json!({"name": "either", "need": "any", "events": [{"events": [plain("a"), plain("b")]}, plain("c")]});
    let case = Case::of(json!({"events": [either]})).raise(15, "a");
    let case = case.amend(20, json!({"waive": [{"name": "either"}]})).read_to(40);
    assert_eq!(case.completion().events.len(), 1);
}

#[test]
fn a_sequence_in_a_step_that_is_over_is_met_once_the_step_that_it_lacks_is_removed() {
    let steps = json!({"name": "steps", "need": "sequence", "events": [plain("a"), plain("b")]});
    let first = json!({"need": "any", "events": [steps, plain("c")]});
    let case = Case::of(json!({"need": "sequence", "events": [first, plain("d")]}));
    let case = case.raise(15, "a").raise(16, "c").amend(20, json!({"remove": [plain("b")]}));
    assert_eq!(case.raise(30, "d").read_to(40).completion().met, Some(vec!["steps".into()]));
}

#[test]
fn a_refused_amendment_leaves_no_slot_filter_or_subscription() {
    let fields = json!({"add": [record("b", json!({"where": "true"}))], "remove": [plain("x")]});
    let (before, case) = (all_of(&["a"]).settled(), all_of(&["a"]).amend(20, fields).settled());
    let [before, after] = [&before, &case].map(Case::activity);
    assert_eq!((&after.slots, &after.filters), (&before.slots, &before.filters));
    assert_eq!((after.head.slots, after.head.need, after.head.filtered), (1, 1, false));
    let place = CommandPlace { partition: 0, offset: 20_000 };
    assert!(case.effects.contains(&Effect::Released(place, vec![key("b")])));
}

#[test]
fn a_member_may_look_back_to_before_the_added_group_that_it_joins() {
    let group = json!({"add": [{"name": "group", "events": [plain("b")]}]});
    let member = json!({"add": [plain("c")], "into": "group", "lookback": "15s"});
    let case = all_of(&["a"]).amend(30, group).amend(40, member).raise(27, "c");
    let case = case.raise(45, "a").raise(50, "b").read_to(60);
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
    let mut case = all_of(&["a"]).amend(20, json!({"seal": true})).read_to(20);
    case.timeline.entry.waiting().unwrap().head.amendments.as_mut().unwrap().count = 19_999;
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
