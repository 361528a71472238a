//! Which activities and answers wait for the tolerance, and which do not.

use super::{EXAMPLE_TRIGGERS, register_tree};
use crate::support::namespace::SHARDS;
use crate::support::*;

/// Longer than a test waits for anything, so whatever does arrive has not waited for it.
const LONG_TOLERANCE: [&str; 2] = ["--tolerance", "3m"];

/// Raises the events that satisfy every registration in this file.
fn vote(ns: &Namespace) {
    for (name, voter) in [("Vote/Cast/a", "ann"), ("Vote/Cast/a", "bob"), ("Vote/Cast/b", "cy")] {
        ns.send(Record::event(event(name).with("raised_by", voter)));
    }
}

#[track_caller]
fn assert_satisfied_at_once(ns: &Namespace, registrations: &[Value]) {
    ns.send_all(registrations.iter().cloned().map(Record::command));
    vote(ns);
    for registration in registrations {
        ns.satisfied(registration["activity_id"].as_str().unwrap());
    }
}

#[test]
fn an_activity_that_needs_all_its_members_ends_at_once() {
    let ns = Namespace::new();
    let _instance = ns.start(&LONG_TOLERANCE);
    let (a, b) = (|| event("Vote/Cast/a"), || event("Vote/Cast/b"));
    let inner = json!({"name": "inner", "need": "all", "events": [b().with("name", "b")]});

    assert_satisfied_at_once(
        &ns,
        &[
            register_tree("flat", [a(), b()]),
            register_tree("filter", [a().with("where", "event.raised_by == 'bob'")]),
            register_tree("groups", [json!({"name": "outer", "events": [a(), inner]})]),
            register_tree("count", [a().with("count", 2)]),
            register_tree("distinct", [a().with("count", 2).with("distinct", "event.raised_by")]),
        ],
    );
}

#[test]
fn a_flat_activity_with_any_a_number_or_cancel_on_ends_at_once() {
    let ns = Namespace::new();
    let _instance = ns.start(&LONG_TOLERANCE);
    let votes = ["Vote/Cast/a", "Vote/Cast/b", "Vote/Cast/c"];
    ns.command(register("vetoed", &votes).with("cancel_on", [event("Vote/Cast/b")]));

    assert_satisfied_at_once(
        &ns,
        &[
            register("any", &votes).with("need", "any"),
            register("number", &votes).with("need", 2),
            register("not vetoed", &votes[..2]).with("cancel_on", [event("Vote/Veto/a")]),
        ],
    );

    assert_eq!(ns.completion("vetoed").outcome(), "cancelled");
}

#[test]
fn a_trigger_with_rearm_delays_no_other_activity() {
    let ns = Namespace::new();
    let _instance = ns.start(&[LONG_TOLERANCE, ["--config", EXAMPLE_TRIGGERS]].concat());
    ns.command(register("amended", &["Vote/Cast/a", "Vote/Cast/c"]));
    ns.command(amend("amended", "absent").with("waive", [event("Vote/Cast/c")]));

    assert_satisfied_at_once(&ns, &[register("plain", &["Vote/Cast/b"])]);

    ns.satisfied("amended");
}

/// Starts one activity of each kind that waits for the tolerance, and sends all that it needs.
/// Gives their ids.
fn meet_those_that_wait(ns: &Namespace) -> Vec<String> {
    ns.command(register("loop", &["Form/Sent/1"]));
    ns.raise("Form/Sent/1");
    let cursor = ns.satisfied("loop").json["next_cursor"].clone();
    let (a, b) = (|| event("Vote/Cast/a"), || event("Vote/Cast/b"));
    let registrations = [
        register_tree("sequence", [a(), b()]).with("need", "sequence"),
        register_tree("sum", [a().with("sum", "1").with("at_least", 2)]),
        register_tree("latest", [a().with("latest", true).with("where", "has(event.raised_by)")]),
        register_tree("inner any", [json!({"need": "any", "events": [a(), b()]}), b()]),
        register_tree("count with cancel_on", [a().with("count", 2)])
            .with("cancel_on", [event("Vote/Veto/a")]),
        register_tree("cursor", [a()]).with("cursor", cursor),
        register_tree("exact", [a()]).with("exact", true),
        register_tree("exact any", [a(), b()]).with("need", "any").with("exact", true),
    ];
    ns.send_all(registrations.iter().cloned().map(Record::command));
    vote(ns);
    let refused = ns.all_dead_letters();
    assert!(refused.is_empty(), "{refused:?}");
    let ids = registrations.iter().map(|command| command["activity_id"].as_str().unwrap());
    ids.chain(["round"]).map(str::to_owned).collect()
}

const ROUND: &str = r#"
    [[triggers]]
    name = "round"
    on = "Vote/Cast"
    where = "event.match_key == 'b'"
    rearm = true
    register = '''{"activity_id": "round", "events": [
      {"event_class": "Vote", "event_type": "Cast", "match_key": "b"}]}'''"#;

#[test]
fn other_trees_rounds_cursors_and_exact_have_not_ended_when_later_flat_activities_have() {
    // There are enough that each shard has one, and so has published all that it ended before.
    const SENTINELS: usize = 16 * SHARDS;
    let ns = Namespace::new();
    let settings = ns.file("settings.toml", ROUND);
    let _instance = ns.start(&[LONG_TOLERANCE, ["--config", &settings]].concat());
    let waiting = meet_those_that_wait(&ns);

    let sentinel = |n| register(&format!("sentinel/{n}"), &["Sentinel/Go/1"]);
    ns.send_all((0..SENTINELS).map(sentinel).map(Record::command));
    ns.raise("Sentinel/Go/1");
    ns.await_completions("sentinel/", SENTINELS);

    let mut early = ns.records("completions");
    early.retain(|completion| waiting.iter().any(|id| id == completion.activity()));
    assert!(early.is_empty(), "{early:?}");
}

#[test]
fn other_trees_rounds_cursors_and_exact_end_once_the_tolerance_has_passed() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--config", &ns.file("settings.toml", ROUND)]);

    for id in meet_those_that_wait(&ns) {
        ns.satisfied(&id);
    }
}

#[test]
fn show_explain_and_patch_answer_from_all_that_is_read_without_waiting_for_the_tolerance() {
    let ns = Namespace::new();
    let instance = ns.start(&[LONG_TOLERANCE, ["--config", EXAMPLE_TRIGGERS]].concat());
    let api = instance.api();
    let steps = ["Form/Sent/1", "Form/Signed/1", "Form/Filed/1"].map(event);
    ns.command(register_tree("form", [json!({"need": "sequence", "events": steps})]));
    ns.raise("Form/Sent/1");
    ns.raise("Form/Signed/1");

    wait::until("show to have both steps", || {
        api.call("GET", "/v1/activities/form", "").json["satisfied"] == 2
    });
    let explained = api.explain("form")["activity"].take();
    let add = json!({"add": [event("Fee/Paid/1")]});
    let patched = api.call("PATCH", "/v1/activities/form", add).expect(200);
    let refused = api.call("PATCH", "/v1/activities/form", json!({"remove": [event("No/Such/1")]}));

    assert_eq!([&explained["satisfied"], &explained["total"]], [2, 3]);
    assert_eq!([&patched["satisfied"], &patched["total"]], [2, 4]);
    assert_eq!(refused.problem(), (400, "invalid"));
}
