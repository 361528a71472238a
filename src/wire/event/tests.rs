use super::*;
use crate::base::Code;
use crate::wire::sources::{Parts, Sources};

fn read_event(key: Option<&[u8]>, value: &[u8], limits: &Limits) -> Result<Event, ParseError> {
    let mut events = Vec::new();
    let record = Parts { key, value: Some(value), headers: &[] };
    Sources::default().reader("t").read(record, &Default::default(), limits, &mut events)?;
    Ok(events.remove(0))
}

fn read(key: &str, value: &str) -> Result<Event, ParseError> {
    read_event(Some(key.as_bytes()), value.as_bytes(), &Limits::default())
}

fn match_key(json: &str) -> Result<Text, Code> {
    let event = read("A/B", &format!(r#"{{"match_key": {json}}}"#));
    event.map(|event| event.key.match_key).map_err(|error| error.refusal.code)
}

#[test]
fn every_spelling_gives_the_same_event() {
    let expected = Event {
        origin: None,
        item: 0,
        key: EventKey::new("Task", "Close", "42"),
        id: Some("7".into()),
        raised_by: Some("mü".into()),
        data: Some(r#"{"a":"x y"}"#.into()),
        time: None,
    };
    for value in [
        r#"{"event_class": "Task", "event_type": "Close", "match_key": 42, "id": "7",
            "raised_by": "mü", "data": {"a": "x y"}, "unknown": [{"match_key": 1}]}"#,
        r#"{"event-class": "Task", "event-type": "Close", "match-key": "42", "id": 7,
            "raised-by": "m\u00fc", "d\u0061ta": { "a" : "x y" }}"#,
        r#"{"eventClass": "Task", "eventType": "Close", "matchKey": null, "id": 7,
            "primaryEventData": 42.0, "raisedBy": "mü", "secondaryEventData": {"a":"x y"}}"#,
    ] {
        assert_eq!(read("", value), Ok(expected.clone()), "{value}");
        assert_eq!(read("", &format!("\u{feff}{value}\n")), Ok(expected.clone()));
    }
}

#[test]
fn the_record_key_supplies_only_what_the_value_lacks() {
    let key = |key, value| read(key, value).unwrap().key;
    assert_eq!(key("A/B/C", r#"{"match_key": 1}"#), EventKey::new("A", "B/C", "1"));
    assert_eq!(key("A/B", r#"{"match_key": 1, "event_type": "X"}"#), EventKey::new("A", "X", "1"));
    for record_key in ["", "A", "A/", "/B"] {
        let error = read(record_key, r#"{"match_key": 1}"#).unwrap_err();
        assert!(error.refusal.message.contains("Class/Type"), "{error}");
    }
    let whole = br#"{"event_class": "A", "event_type": "B", "match_key": 1}"#;
    let event = read_event(Some(b"\xff\0/"), whole, &Limits::default()).unwrap();
    assert_eq!(event.key, EventKey::new("A", "B", "1"));
}

#[test]
fn text_keys_are_exact() {
    assert_eq!(match_key("123"), match_key(r#""123""#));
    assert_eq!(match_key(r#""0123""#).unwrap(), "0123");
    assert_eq!(match_key(r#"" 42.0""#).unwrap(), " 42.0");
}

#[test]
fn numbers_past_double_precision_keep_every_digit() {
    assert_eq!(match_key("9007199254740992").unwrap(), "9007199254740992");
    let value = r#"{"match_key": 9007199254740993, "data": [9007199254740993, 1.10, 1E400, -0]}"#;
    let event = read("A/B", value).unwrap();
    assert_eq!(event.key.match_key, "9007199254740993");
    assert_eq!(event.data.unwrap(), "[9007199254740993,1.10,1E400,-0]");
}

#[test]
fn what_cannot_be_a_key_is_refused() {
    for json in ["1.5", "true", "[1]", "{}", r#""""#, "null", r#""\ud800""#] {
        assert_eq!(match_key(json), Err(Code::Invalid), "{json}");
    }
}

#[test]
fn identifiers_are_bounded_in_bytes() {
    assert_eq!(match_key(&format!("\"{}\"", "ü".repeat(256))).unwrap().len(), 512);
    for json in [format!("\"{}x\"", "ü".repeat(256)), "9".repeat(513), "1e999999999".into()] {
        assert_eq!(match_key(&json), Err(Code::LimitExceeded));
    }
    let error = read(&format!("A/{}", "b".repeat(513)), r#"{"match_key": 1}"#).unwrap_err();
    assert!(error.refusal.message.contains("max_id_size"), "{error}");
}

#[test]
fn a_field_given_twice_is_ambiguous() {
    for second in ["match_key", "matchKey", "primaryEventData"] {
        let error = read("A/B", &format!(r#"{{"match_key": 1, "{second}": 2}}"#)).unwrap_err();
        assert!(error.refusal.message.ends_with("keep one"), "{error}");
    }
}

#[test]
fn an_empty_id_identifies_nothing() {
    let event =
        read("A/B", r#"{"match_key": 1, "id": "", "raised_by": "", "data": null}"#).unwrap();
    assert_eq!((event.id, event.raised_by, event.data), (None, None, None));
}

#[test]
fn a_misspelt_required_field_is_pointed_out() {
    let error = read("A/B", r#"{"id": 1, "MatchKey": 1}"#).unwrap_err();
    assert_eq!(error.at, 10);
    assert!(error.refusal.message.ends_with(r#""MatchKey"; did you mean "match_key"?"#));
}

#[test]
fn only_what_is_not_json_is_malformed() {
    let code = |value| read("A/B", value).unwrap_err().refusal.code;
    assert_eq!(["", "{", "{} {}", "hello"].map(code), [Code::Malformed; 4]);
    assert_eq!(["[]", "42", "null", "{}"].map(code), [Code::Invalid; 4]);
}
