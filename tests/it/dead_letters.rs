//! Bad input gets a dead letter that names the cause, and nothing else is lost or held up.

use crate::support::input::{noise, register_from};
use crate::support::*;

#[test]
fn each_kind_of_bad_input_gets_its_code_and_a_message_that_names_the_cause() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let keyed = |key: Value| Record::event(event("Pay/Done/1").with("match_key", key));
    let good = register("bad", &["Pay/Done/1"]);
    let command = |field: &str, value: Value| Record::command(good.clone().with(field, value));
    let since_too = good.clone().with("lookback", "1s").with("since", rfc3339(now()));
    let cases = [
        (Record::raw("events", ""), "malformed", ""),
        (Record::raw("events", r#"{"match_key": "#), "malformed", "JSON"),
        (Record::raw("events", *b"{\"match_key\": \"\xff\"}").key("Pay/Done"), "malformed", ""),
        (
            Record::raw("events", r#"{"match_key": 1} and more"#).key("Pay/Done"),
            "malformed",
            "JSON",
        ),
        (Record::raw("events", "[1]"), "invalid", "object"),
        (Record::raw("events", r#"{"match_key": 1}"#), "invalid", "event_class"),
        (keyed(Value::Null), "invalid", "match_key"),
        (keyed(json!("")), "invalid", "match_key"),
        (keyed(json!(1.5)), "invalid", "match_key"),
        (keyed(json!(true)), "invalid", "match_key"),
        (keyed(json!([1])), "invalid", "match_key"),
        (keyed(json!({"id": 1})), "invalid", "match_key"),
        (Record::raw("commands", "register bad"), "malformed", "JSON"),
        (command("command", json!("regsiter")), "invalid", "regsiter"),
        (command("command", Value::Null), "invalid", "command"),
        (command("activity_id", Value::Null), "invalid", "activity_id"),
        (command("activity_id", json!("")), "invalid", "activity_id"),
        (command("events", Value::Null), "invalid", "events"),
        (command("lookbak", json!("1s")), "invalid", "lookbak"),
        (command("events", json!([event("A/B/1").with("wehre", "x")])), "invalid", "wehre"),
        (command("lookback", json!(30)), "invalid", "lookback"),
        (command("lookback", json!("30")), "invalid", "lookback"),
        (command("lookback", json!("P1M")), "invalid", "lookback"),
        (command("since", json!("2026-03-01T10:00:00")), "invalid", "since"),
        (Record::command(since_too), "invalid", "since"),
        (command("need", json!("most")), "invalid", "need"),
        (command("need", json!(-1)), "invalid", "need"),
        (command("definition", json!("approvals")), "invalid", "definition"),
        (Record::command(cancel("bad").with("raeson", "x")), "invalid", "raeson"),
        (
            Record::command(register_from("bad", "nosuch", json!({}))),
            "unknown-definition",
            "nosuch",
        ),
    ];

    let sent = ns.send_all(cases.iter().map(|(record, _, _)| record.clone().partition(0)));
    ns.send(Record::command(good.clone()).partition(0));
    ns.send(Record::event(event("Pay/Done/1")).partition(0));

    for ((_, code, cause), sent) in cases.iter().zip(&sent) {
        let dead_letter = ns.dead_letter(sent);
        assert_eq!(dead_letter.error(), *code, "{dead_letter:?}");
        assert!(
            dead_letter.explanation().contains(cause),
            "{cause:?} is not named in {dead_letter:?}"
        );
        assert_ne!(dead_letter.explanation(), "");
    }
    // A refused command leaves no trace under its id.
    ns.satisfied("bad");
}

#[test]
fn a_dead_letter_keeps_the_key_value_and_headers_unchanged() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let record = Record::raw("events", *b"\x00\x01\xfe\xff")
        .key(*b"\xc3\x28 key")
        .header("trace", *b"\x80abc")
        .header("hop", "1")
        .header("hop", "2");

    let dead_letter = ns.dead_letter(&ns.send(record.clone()));
    let keyless = ns.dead_letter(&ns.send(Record::raw("commands", "?")));

    let (mut added, kept): (Vec<_>, Vec<_>) =
        dead_letter.headers.into_iter().partition(|(name, _)| name.starts_with("eventwait-"));
    added.sort();
    assert_eq!(
        (dead_letter.key, Some(dead_letter.value), kept),
        (record.key, record.value, record.headers)
    );
    let added: Vec<_> = added.into_iter().map(|(name, _)| name).collect();
    assert_eq!(
        added,
        ["eventwait-error", "eventwait-message", "eventwait-source", "eventwait-time"]
    );
    assert_eq!(keyless.key, None);
}

#[test]
fn a_refused_command_gives_a_notice_if_its_activity_id_can_be_read() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.send(Record::raw("commands", "not json"));
    ns.send(Record::event(json!({"activity_id": "an event"})));

    let refused =
        ns.send(Record::raw("commands", register("typo", &[]).with("ned", 1).to_string()));

    let notice = ns.notice("typo");
    assert_eq!(notice.key.as_deref(), Some(&b"typo"[..]));
    assert_eq!(notice.json["type"], "command-refused");
    assert_eq!(notice.json["error"], "invalid");
    assert_eq!(notice.json["message"], ns.dead_letter(&refused).explanation());
    ns.settle();
    assert!(ns.notices_so_far().iter().all(|notice| notice.activity() == "typo"));
}

#[test]
fn a_record_with_a_null_value_is_skipped() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("order", &["Pay/Done/1"]));

    ns.send(Record::null("commands").key("order"));
    ns.send(Record::null("events").key("Pay/Done"));

    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
    assert_eq!(ns.still_waits_for("order"), ["Pay/Done/1"]);
}

#[test]
fn a_dead_letter_too_large_for_its_topic_is_cut_and_marked() {
    let ns = Namespace::new();
    ns.topics.create(&ns.topic("dead-letters"), 1, &[("max.message.bytes", "20000")]);
    let _instance = ns.start(&[]);
    let (large, small) = (noise(100_000), noise(9000));
    let oversized = [
        Record::raw("events", &*large),
        Record::raw("events", "?").key(&*large),
        Record::raw("events", "?").header("large", &*large),
    ];

    let oversized = ns.send_all(oversized);
    // Each fits, but a batch of them would not.
    let fitting = ns.send_all(vec![Record::raw("events", &*small); 10]);

    for sent in &oversized {
        let dead_letter = ns.dead_letter(sent);
        assert_eq!(dead_letter.error(), "malformed");
        assert!(dead_letter.header("eventwait-truncated").is_some(), "{dead_letter:?}");
    }
    let cut = ns.dead_letter(&oversized[0]).value;
    assert!(!cut.is_empty() && large.as_bytes().starts_with(&cut));
    for sent in &fitting {
        let dead_letter = ns.dead_letter(sent);
        assert_eq!(
            (dead_letter.text(), dead_letter.header("eventwait-truncated")),
            (&*small, None)
        );
    }
}
