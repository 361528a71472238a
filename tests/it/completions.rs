//! What a completion says.

use crate::support::*;

#[test]
fn a_completion_has_the_documented_key_header_and_fields() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let context = json!({"case": 17, "tags": ["ä", null, true]});
    let waits = ["Pay/Done/42", "Parcel/Sent/a", "Parcel/Sent/b"];
    let registered =
        ns.command(register("order-9", &waits).with("need", 2).with("context", context.clone()));
    let parcel = ns.raise("Parcel/Sent/b");
    let payment = ns.send(Record::event(json!({
        "event_class": "Pay", "event_type": "Done", "match_key": 42,
        "id": "e-1", "raised_by": "mweber", "data": {"result": "ok"},
    })));

    let completion = ns.completion("order-9");

    assert_eq!(completion.key.as_deref(), Some(&b"order-9"[..]));
    assert_eq!(completion.header("outcome"), Some("satisfied"));
    let id = completion.json["id"].as_str().unwrap();
    let cursor = completion.json["next_cursor"].as_str().unwrap();
    assert!(!id.is_empty() && !cursor.is_empty());
    let expected = json!({
        "id": id,
        "next_cursor": cursor,
        "type": "activity-completed",
        "activity_id": "order-9",
        "outcome": "satisfied",
        "registered_at": rfc3339(registered.time),
        "completed_at": rfc3339(payment.time),
        "next_since": rfc3339(payment.time + 1),
        "satisfied": 2,
        "total": 3,
        "events": [
            {"event_class": "Parcel", "event_type": "Sent", "match_key": "b",
             "time": rfc3339(parcel.time), "source": parcel.source()},
            {"event_class": "Pay", "event_type": "Done", "match_key": "42",
             "time": rfc3339(payment.time), "source": payment.source(),
             "id": "e-1", "raised_by": "mweber", "data": {"result": "ok"}},
        ],
        "missing": [{"event_class": "Parcel", "event_type": "Sent", "match_key": "a"}],
        "context": context,
    });
    assert_eq!(completion.json, expected);
}

#[test]
fn numbers_in_data_and_context_come_out_digit_for_digit() {
    let numbers =
        ["123456789012345678901234567890", "0.10000000000000000001", "1.50", "-0.0", "1E+2"];
    let list = format!("[{}]", numbers.join(","));
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let with_list = |message: Value| message.to_string().replace(r#""LIST""#, &list);

    let registration = register("sums", &["Sum/Up/1"]).with("context", json!({"c": "LIST"}));
    ns.send(Record::raw("commands", with_list(registration)));
    ns.send(Record::raw("events", with_list(event("Sum/Up/1").with("data", json!({"d": "LIST"})))));

    let completion = ns.satisfied("sums");
    for field in ["c", "d"] {
        assert!(completion.text().contains(&format!(r#""{field}":{list}"#)), "{completion:?}");
    }
}
