use super::{APPROVALS, REVIEW, clean};
use crate::base::{Code, Millis, Refusal};
use crate::rules::{Limits, Need, Reminder, Waits};

const WDOS: &str = r#"{"Context_Task": {"taskID": 42}, "Context_Loop": {"loopCount": 1},
    "ParentList": [{"identifier": 500}, {"identifier": 501}],
    "ChildDetails": [{"identifier": 900}, {"identifier": "901"}]}"#;
const CHILDREN: &str = r#"[{"identifier": 900}, {"identifier": "901"}]"#;

fn resolve(xml: &str, wdos: &str) -> Result<Waits, Refusal> {
    clean(xml)[0].resolve(wdos, &Limits::default())
}

fn keys(waits: &Waits) -> Vec<String> {
    waits.records.iter().map(|record| record.key.to_string()).collect()
}

#[test]
fn the_approval_example_waits_for_a_task_one_parent_and_every_child() {
    let waits = resolve(APPROVALS, WDOS).unwrap();
    assert_eq!(waits.need, Need::All);
    assert_eq!(
        keys(&waits),
        ["Task/Close/42", "Parent/Approve/501", "Child/Approve/900", "Child/Approve/901"]
    );
}

#[test]
fn a_literal_index_counts_from_zero_and_an_empty_list_adds_nothing() {
    let xml = APPROVALS.replace("Context_Loop.loopCount", "0");
    let waits = resolve(&xml, &WDOS.replace(CHILDREN, "[]")).unwrap();
    assert_eq!(keys(&waits), ["Task/Close/42", "Parent/Approve/500"]);
}

#[test]
fn constants_and_reminders_are_filled_in() {
    let wdos = r#"{"Claim": {"claimID": 9007199254740993, "office": "other", "warnSeconds": "90"},
                   "Reviewers": []}"#;
    let waits = resolve(REVIEW, wdos).unwrap();
    assert_eq!(keys(&waits), ["Prüfung/Done/9007199254740993", "/Office/Open/Köln%20%26%20Bonn"]);
    let reminder =
        |seconds, id: &str| Reminder { before: Millis::seconds(seconds), id: Some(id.into()) };
    assert_eq!(waits.reminders, [reminder(3600, "1"), reminder(90, "2")]);
    assert_eq!(resolve(REVIEW, &wdos.replace("\"90\"", "-1")).unwrap_err().code, Code::Invalid);
}

#[test]
fn an_integer_constant_stands_for_its_digits() {
    let xml = REVIEW.replace("<constant-value/>", "<constant-value>007</constant-value>");
    let waits = resolve(&xml, r#"{"Claim": {"warnSeconds": 1}, "Reviewers": []}"#).unwrap();
    assert_eq!(keys(&waits)[0], "Prüfung/Done/7");
}

#[test]
fn data_that_is_absent_or_wrong_is_refused_by_its_path() {
    use Code::{Invalid, LimitExceeded, MissingData};
    let padding = format!(r#"{{"padding": "{}", "#, "x".repeat(1000));
    for (from, to, code, cause) in [
        ("Context_Task", "Other", MissingData, r#""Context_Task" in wdos"#),
        ("taskID", "taskId", MissingData, r#"is "taskId" a misspelling"#),
        ("42", "null", MissingData, "Context_Task.taskID"),
        (CHILDREN, "null", MissingData, "as [] if it is an empty list"),
        (CHILDREN, "[null]", MissingData, "ChildDetails[0]"),
        (r#""901""#, "null", MissingData, "ChildDetails[1].identifier"),
        (": 1}", ": 2}", MissingData, "has 2 items, and the definition reads item 2"),
        (": 1}", ": -1}", MissingData, "reads item -1"),
        (": 1}", ": 0.5}", Invalid, "gives an index"),
        (CHILDREN, "{}", Invalid, "must be an array"),
        (CHILDREN, "[900]", Invalid, "must be an object"),
        ("42", "true", Invalid, "string or an integer"),
        ("42", r#"42, "taskID": 43"#, Invalid, "given twice"),
        ("42", "1e999999999", LimitExceeded, "max_id_size"),
    ] {
        // Large objects are indexed rather than searched, and must answer alike.
        for wdos in [
            WDOS.replace(from, to),
            WDOS.replace(from, to).replace("{\"", &(padding.clone() + "\"")),
        ] {
            let refusal = resolve(APPROVALS, &wdos).unwrap_err();
            assert_eq!(refusal.code, code, "{refusal}");
            assert!(refusal.message.contains(cause), "{refusal}");
        }
    }
}

#[test]
fn a_list_far_past_the_limit_is_refused_before_its_end() {
    let children = format!("[{}null]", r#"{"identifier": 1},"#.repeat(100));
    let limits = Limits { wait_records: 10, ..Limits::default() };
    let refusal = clean(APPROVALS)[0].resolve(&WDOS.replace(CHILDREN, &children), &limits);
    assert!(refusal.unwrap_err().message.contains("max_wait_records is 10"));
}
