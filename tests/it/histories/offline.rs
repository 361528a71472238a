//! The histories as scenarios of `eventwait test`.

use std::collections::BTreeMap;

use super::comparison::{assert_varied, difference};
use super::generator::{History, Mix, generate};
use super::model::{self, Input, Periods};
use super::*;
use crate::support::checking::Checking;
use crate::support::time::Ms;
use crate::support::{Value, json, rfc3339};

const START: Ms = 1_800_000_000_000;
/// After every deadline and quiet period.
const END: Ms = START + 5 * MINUTE;

fn scenario(history: &History) -> String {
    let step = |(time, json): &(Ms, Value)| {
        let mut fields = json.as_object().unwrap().clone();
        let mut take = |name| fields.remove(name).map(|text| text.as_str().unwrap().to_owned());
        let words = match (take("command"), take("activity_id")) {
            (Some(verb), Some(id)) => format!("{verb} {id}"),
            (Some(_), None) => {
                let labels = fields.remove("labels").unwrap();
                format!("cancel-labelled team={}", labels["team"].as_str().unwrap())
            }
            (None, _) => {
                let key =
                    ["event_class", "event_type", "match_key"].map(|name| take(name).unwrap());
                format!("raise {}", key.join("/"))
            }
        };
        format!("{}ms {words} {}\n", time - START, Value::from(fields))
    };
    let last = format!("{0}ms cancel end\n{0}ms expect-nothing end\n", END - START);
    String::from_iter(history.iter().map(step)) + &last
}

/// A scenario has one partition of each topic, and those share their offsets.
fn expected(history: &History, periods: Periods) -> Vec<Value> {
    let input = |(offset, (time, json)): (i64, &(Ms, Value))| {
        let topic =
            if json["command"].is_null() { "eventwait.events" } else { "eventwait.commands" };
        Input { time: *time, topic: topic.into(), partition: 0, offset, json: json.clone() }
    };
    model::messages(&Vec::from_iter((0..).zip(history).map(input)), periods, END)
}

/// The messages of each history.
fn run(histories: &[History], settings: &str) -> Vec<Vec<Value>> {
    let checking = Checking::settings(settings);
    for (number, history) in histories.iter().enumerate() {
        checking.file(&format!("all/{number:09}.scenario"), scenario(history));
    }
    let (_, printed) = checking.run(&["test", "--json", "--start", &rfc3339(START), "all"], &[]);
    assert_eq!(printed.lines().count(), histories.len());
    let messages = |(line, history): (&str, &History)| {
        let result: Value = serde_json::from_str(line).unwrap();
        let sent = result["records"].as_array().unwrap().len();
        assert_eq!(sent, history.len() + 1, "{}", result["failures"]);
        result["messages"].as_array().unwrap().clone()
    };
    printed.lines().zip(histories).map(messages).collect()
}

/// Those that differ from the model, each with an account of that.
fn failing(
    histories: Vec<History>,
    found: Vec<Vec<Value>>,
    periods: Periods,
) -> Vec<(History, String)> {
    let check =
        |(history, found)| difference(found, expected(&history, periods)).map(|how| (history, how));
    histories.into_iter().zip(found).filter_map(check).collect()
}

/// Leaves out records for as long as some difference remains.
fn shrink((history, how): (History, String), periods: Periods, settings: &str) -> String {
    let without = |place: usize| [&history[..place], &history[place + 1..]].concat();
    let shorter = Vec::from_iter((0..history.len()).map(without));
    let found = run(&shorter, settings);
    match failing(shorter, found, periods).pop() {
        Some(next) => shrink(next, periods, settings),
        None => format!("\n{}{how}", scenario(&history)),
    }
}

#[track_caller]
fn assert_agrees(periods: Periods, mix: Mix) {
    let settings = settings(periods, mix);
    let histories = Vec::from_iter(seeds().map(|seed| generate(seed, mix, "", START)));
    let found = run(&histories, &settings);
    assert_varied(found.iter().flatten());
    let failed = failing(histories, found, periods);
    let kinds = BTreeMap::from_iter(failed.iter().map(|one| (one.1.lines().next(), one)));
    let shown = kinds.into_values().take(4).map(|one| shrink(one.clone(), periods, &settings));
    assert!(
        failed.is_empty(),
        "{} of {} differ, such as:{}",
        failed.len(),
        seeds().end,
        String::from_iter(shown)
    );
}

#[test]
fn flat_activities_end_as_the_model_says() {
    assert_agrees(DEFAULTS, FLAT);
}

#[test]
fn trees_end_as_the_model_says() {
    assert_agrees(DEFAULTS, TREES);
}

#[test]
fn amended_flat_activities_end_as_the_model_says() {
    assert_agrees(DEFAULTS, AMENDED);
}

#[test]
fn triggers_and_rounds_end_as_the_model_says() {
    assert_agrees(DEFAULTS, TRIGGERED);
    assert_agrees(DEFAULTS, TRIGGERED_TREES);
}

#[test]
fn all_features_together_end_as_the_model_says() {
    assert_agrees(DEFAULTS, EVERYTHING);
}

#[test]
fn ids_and_events_that_come_again_later_end_as_the_model_says() {
    assert_agrees(SHORT, LONG);
}

#[test]
fn exact_activities_end_as_the_model_says() {
    assert_agrees(DEFAULTS, EXACT);
}

#[test]
fn crowded_histories_end_as_the_model_says() {
    assert_agrees(SERVED, CROWDED);
}

#[test]
fn members_that_one_waiver_means_are_listed_in_the_order_in_which_they_joined() {
    let record = |key| json!({"event_class": "Step", "event_type": "Done", "match_key": key});
    let mut filtered = record("2");
    filtered["where"] = "event.data.amount >= 4".into();
    let group = json!({"name": "inner", "events": [record("1")]});
    let commands = [
        json!({"command": "register", "events": [group], "deadline": {"after": "1000ms"}}),
        json!({"command": "amend", "id": "first", "add": [filtered]}),
        json!({"command": "amend", "id": "second", "add": [record("2")], "into": "inner"}),
        json!({"command": "amend", "id": "third", "waive": [record("2")]}),
    ];
    let mut history = Vec::from_iter((START..).zip(commands));
    history.iter_mut().for_each(|(_, command)| command["activity_id"] = "a".into());

    let found = run(std::slice::from_ref(&history), &settings(DEFAULTS, AMENDED)).remove(0);

    let has_filter = |place: usize| found[0]["waived"][place].get("where").is_some();
    assert_eq!([0, 1].map(has_filter), [true, false]);
    assert_eq!(difference(found, expected(&history, DEFAULTS)), None);
}
