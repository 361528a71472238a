//! The generator reaches the cases that are easy to leave out by accident.

use serde_json::Value;

use super::generator::{History, Mix, generate};
use super::model::{self, Input, NEVER, is_completion};
use super::*;

/// Requires that one history in twenty or more has the case.
#[track_caller]
fn assert_common(mix: Mix, has_case: impl Fn(&History) -> bool) {
    let count = (0..200).filter(|&seed| has_case(&generate(seed, mix, "", 0))).count();
    assert!(count >= 10, "only {count} of 200 histories have it");
}

fn completions(history: &History) -> Vec<Value> {
    let inputs = Vec::from_iter((0..).zip(history.clone()).map(|(offset, (time, json))| Input {
        time,
        topic: "all".into(),
        partition: 0,
        offset,
        json,
    }));
    model::messages(&inputs, SHORT, NEVER).into_iter().filter(is_completion).collect()
}

#[test]
fn triggers_start_flat_activities_that_are_satisfied() {
    let is_case = |one: &Value| {
        one["trigger"] == "once" && one["met"].is_null() && one["outcome"] == "satisfied"
    };
    assert_common(EVERYTHING, |history| completions(history).iter().any(is_case));
}

#[test]
fn an_id_is_used_again_after_the_history_period() {
    assert_common(LONG, |history| {
        completions(history).iter().filter(|one| one["activity_id"] == "a").count() > 1
    });
}

#[test]
fn an_event_is_repeated_twice() {
    assert_common(EVERYTHING, |history| {
        let events = history.iter().map(|(_, json)| json).filter(|json| json["command"].is_null());
        let ids = Vec::from_iter(events.filter_map(|event| event["id"].as_str()));
        ids.iter().any(|id| ids.iter().filter(|other| *other == id).count() > 2)
    });
}

#[test]
fn some_registrations_are_exact() {
    assert_common(EXACT, |history| history.iter().any(|(_, json)| json["exact"] == true));
}
