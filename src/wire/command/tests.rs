use super::*;
use crate::base::{Code, EventKey, Timestamp};
use crate::rules::Need;

fn read(value: &str) -> Result<Command, ParseError> {
    read_command(value.as_bytes(), &Limits::default())
}

fn registration(fields: &str) -> String {
    format!(r#"{{"command": "register", "activity_id": "a-1", {fields}}}"#)
}

fn accepted(fields: &str) -> Register {
    match read(&registration(fields)) {
        Ok(Command::Register(register)) => *register,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_inline_registration_is_read_whole() {
    let register = accepted(
        r#""need": 2, "context": {"n": 1.50}, "lookback": "90s",
           "events": [{"event_class": "A", "event_type": "B", "match_keys": [1, "x"]}],
           "cancelOn": [{"event-class": "C", "eventType": "D", "match_key": 3.0}],
           "deadline": {"at": "1970-01-01T01:00:01+01:00", "complete": false, "reminders": ["1m"]}"#,
    );
    let records = ["1", "x"].map(|key| EventKey::new("A", "B", key).into()).to_vec();
    let expected = Register {
        activity_id: "a-1".into(),
        template: Template::Inline(Waits {
            need: Need::Quorum(2),
            records,
            nested: Vec::new(),
            reminders: vec![],
        }),
        labels: Default::default(),
        open: false,
        exact: false,
        context: Some(r#"{"n":1.50}"#.into()),
        since: Some(Since::Lookback(Millis(90_000))),
        deadline: Some(DeadlineSpec {
            due: Due::At(Timestamp(1000)),
            complete: false,
            reminders: vec![Millis(60_000)],
        }),
        cursor: None,
        cancel_on_nested: Vec::new(),
        cancel_on: vec![EventKey::new("C", "D", "3").into()],
        digest: register.digest,
    };
    assert_eq!(register, expected);
}

#[test]
fn a_definition_may_come_without_wdos() {
    let template = |wdos: &str| Template::Definition { name: "d".into(), wdos: wdos.into() };
    assert_eq!(accepted(r#""definition": "d""#).template, template("{}"));
    assert_eq!(
        accepted(r#""definition": "d", "wdos": {"L": [ ]}"#).template,
        template(r#"{"L":[]}"#)
    );
}

#[test]
fn a_cancel_has_an_optional_bounded_reason() {
    let cancel =
        |reason| read(&format!(r#"{{"command":"cancel","activityId":9,"reason":{reason}}}"#));
    let expected = |reason| Ok(Command::Cancel(Cancel { activity_id: "9".into(), reason }));
    assert_eq!(cancel("null".to_owned()), expected(None));
    let longest = "x".repeat(MAX_REASON_SIZE);
    assert_eq!(cancel(format!("\"{longest}\"")), expected(Some(longest.as_str().into())));
    assert_eq!(cancel(format!("\"{longest}x\"")).unwrap_err().refusal.code, Code::LimitExceeded);
}

#[test]
fn a_wrong_field_is_refused_at_its_place_with_the_cause_and_the_activity_id() {
    // `^` marks the place.
    for (fields, cause) in [
        (r#""events": [], ^"dealine": {}"#, r#"did you mean "deadline"?"#),
        (r#""events": [], ^"reason": "x""#, "its fields are command, activity_id"),
        (r#""events": [{^"wher": "true"}]"#, r#"did you mean "where""#),
        (r#""events": [{"where": ^true}]"#, "a string of CEL"),
        (r#""events": [{"where": ^"event.data = 1"}]"#, "not usable CEL: at line 1"),
        (r#""events": [], "cancel_on": [], ^"cancelOn": []"#, "given twice"),
        (r#""definition": "d", "events": ^[]"#, "both definition and events"),
        (r#""definition": "d", "need": ^"any""#, "wait-on-all-events"),
        (r#""definition": "d", "wdos": ^[]"#, "must be an object"),
        (r#""events": [], "wdos": ^{}"#, "goes with a definition"),
        (r#""events": ^{}"#, "must be an array"),
        (r#""events": [^{"event_class": "A", "event_type": "B"}]"#, "needs match_key"),
        (r#""events": [{"event_class": "A", "event_type": "B", "match_keys": [^null]}]"#, "null"),
        (r#""events": [], "need": ^0"#, "from 1"),
        (r#""events": [], "need": ^1e999999999"#, "from 1"),
        (r#""events": [], "lookback": ^30"#, "with a unit"),
        (r#""events": [], "lookback": ^"P1M""#, "months"),
        (r#""events": [], "since": ^"2026-03-01T10:00:00""#, "with an offset"),
        (r#""events": [], "lookback": "1s", "since": ^"x""#, "both lookback and since"),
        (r#""events": [], "deadline": ^"2h""#, r#"{"after": "2h"}"#),
        (r#""events": [], "deadline": ^{}"#, "needs after"),
        (r#""events": [], "deadline": {"after": "1s", "complete": ^"no"}"#, "true or false"),
    ] {
        let marked = registration(fields);
        let error = read(&marked.replace('^', "")).unwrap_err();
        assert_eq!(error.refusal.code, Code::Invalid, "{fields}");
        assert_eq!(Some(error.at), marked.find('^'), "{fields}");
        assert_eq!(error.activity_id.as_deref(), Some("a-1"));
        assert!(error.refusal.message.contains(cause), "{error}");
    }
}

#[test]
fn input_past_a_limit_is_refused_with_its_name() {
    let keys = "1,".repeat(200_000);
    for (fields, limit) in [
        (format!(r#""events": [], "context": "{}""#, "x".repeat(65_535)), "max_context_size"),
        (format!(r#""context": {}{}"#, "[".repeat(64), "]".repeat(64)), "max_nesting"),
        (format!(r#""definition": "{}""#, "x".repeat(513)), "max_id_size"),
        (
            format!(
                r#""events": [{{"event_class": 1, "event_type": 1, "match_keys": [{keys}1]}}]"#
            ),
            "max_wait_records",
        ),
        (
            format!(
                r#""events": [], "deadline": {{"after": "1h", "reminders": {:?}}}"#,
                ["1s"; MAX_REMINDERS + 1]
            ),
            "100 reminders",
        ),
    ] {
        let error = read(&registration(&fields)).unwrap_err();
        assert_eq!(error.refusal.code, Code::LimitExceeded);
        assert_eq!(error.activity_id.as_deref(), Some("a-1"));
        assert!(error.refusal.message.contains(limit), "{error}");
    }
}

#[test]
fn white_space_does_not_count_against_the_context_limit() {
    let fields = format!(r#""events": [], "context": [{}1]"#, " ".repeat(70_000));
    assert_eq!(accepted(&fields).context.unwrap(), "[1]");
}

#[test]
fn an_activity_id_that_is_not_certain_is_not_reported() {
    for value in [
        r#"{"command": "cancel", "activity_id": "a", "activityId": "b"}"#.to_owned(),
        format!(r#"{{"command": "cancel", "activity_id": "{}"}}"#, "x".repeat(513)),
        r#"{"command": "cancel", "activity_id": "a""#.to_owned(),
    ] {
        assert_eq!(read(&value).unwrap_err().activity_id, None);
    }
    assert_eq!(read(r#"{"activity_id": "a"}"#).unwrap_err().activity_id.unwrap(), "a");
}

#[test]
fn an_event_with_a_field_of_a_command_is_still_an_event() {
    assert!(!is_command(br#"{"matchKey": 1, "activity_id": "a", "command": "ship"}"#));
    assert!(is_command(br#"{"match_key": 1, "command": "register"}"#));
    assert!(is_command(br#"{"activityId": "a"}"#));
}
