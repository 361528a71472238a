//! Which events satisfy which wait records.

use crate::support::*;

#[test]
fn an_event_satisfies_every_activity_that_waits_for_it_and_is_not_used_up() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let ids: Vec<_> = (100..300).map(|n| format!("waiter-{n}")).collect();
    ns.send_all(ids.iter().map(|id| Record::command(register(id, &["Door/Open/1"]))));

    let raised = ns.raise("Door/Open/1");

    for id in &ids {
        assert_eq!(ns.satisfied(id).json["events"][0]["source"], raised.source());
    }
    ns.command(register("latecomer", &["Door/Open/1"]).with("lookback", "10m"));
    assert_eq!(ns.satisfied("latecomer").json["events"][0]["source"], raised.source());
    assert_eq!(ns.all_completions().len(), ids.len() + 1);
}

#[test]
fn class_type_and_match_key_compare_as_exact_text() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("exact", &["Task/Close/k\u{e9}y"]));
    for near in [
        "task/Close/k\u{e9}y",
        "Task/CLOSE/k\u{e9}y",
        "Task/Close/K\u{e9}y",
        "Task/Close/k\u{e9}y ",
        "Task/Close/ke\u{301}y",
        "Task/Close/k\u{e9}",
        "Close/Task/k\u{e9}y",
        "TaskC/lose/k\u{e9}y",
    ] {
        ns.raise(near);
    }
    assert_eq!(ns.still_waits_for("exact"), ["Task/Close/k\u{e9}y"]);

    // No separator may let one part run into the next.
    let parts = |class: &str, kind: &str, key: &str| json!({"event_class": class, "event_type": kind, "match_key": key});
    let separators = ["/", ":", ".", "|", "\0", "\u{1f}"];
    let waits = separators.map(|s| parts(&format!("a{s}b"), "c", "d"));
    ns.command(register("parts", &[]).with("events", waits).with("need", "any"));
    for s in separators {
        ns.send(Record::event(parts("a", &format!("b{s}c"), "d")));
        ns.send(Record::event(parts("a", "b", &format!("c{s}d"))));
    }
    assert_eq!(ns.still_waits_for("parts").len(), separators.len());
}

#[test]
fn an_event_is_understood_in_each_documented_form() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let long = "123456789012345678901234567890123456789012";
    let long_event = format!(r#"{{"match_key": {long}}}"#);
    let forms = [
        ("1", "Task/Close", r#"{"match_key": 1}"#),
        ("2", "Task/Close", r#"{"match_key": 2.0}"#),
        ("-3", "Task/Close", r#"{"match_key": -3}"#),
        (long, "Task/Close", &long_event),
        ("4", "Other/Key", r#"{"event_class": "Task", "event_type": "Close", "match_key": "4"}"#),
        ("5", "", r#"{"event-class": "Task", "event-type": "Close", "match-key": "5"}"#),
        ("6", "", r#"{"eventClass": "Task", "eventType": "Close", "matchKey": "6"}"#),
        ("7", "Task/Close", r#"{"primaryEventData": 7, "secondaryEventData": 70}"#),
        ("8", "Task/Close", r#"{"match_key": 8, "event_class": null, "id": null, "extra": [1]}"#),
    ];
    for (key, _, _) in forms {
        ns.command(register(key, &[&format!("Task/Close/{key}")]));
    }
    let slashed = json!({"event_class": "Task", "event_type": "Close/Late", "match_key": 9});
    ns.command(register("slashed", &[]).with("events", [slashed]));

    for (_, record_key, value) in forms {
        let record = Record::raw("events", value);
        ns.send(if record_key.is_empty() { record } else { record.key(record_key) });
    }
    ns.send(Record::raw("events", r#"{"match_key": "9"}"#).key("Task/Close/Late"));

    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
    for (key, _, _) in forms {
        assert_eq!(ns.satisfied(key).events(), [format!("Task/Close/{key}")]);
    }
    assert_eq!(ns.satisfied("7").json["events"][0]["data"], 70);
    assert_eq!(ns.satisfied("slashed").json["events"][0]["event_type"], "Close/Late");
}

#[test]
fn ids_that_look_like_syntax_stay_text() {
    let texts = [
        "{a}",
        "}{",
        "{}",
        "*",
        "a*",
        "?",
        "[a]",
        "a",
        "a\0b",
        "a\0c",
        "\0",
        "line\r\nbreak",
        "\"",
        "'",
        "\\",
        "]]--",
        "%s",
        "$1",
        "a:b",
        " ",
        "null",
        "😀",
        "\u{202e}",
    ];
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let named = |text: &str| json!({"event_class": text, "event_type": text, "match_key": text});
    ns.send_all(
        texts.map(|text| Record::command(register(text, &[]).with("events", [named(text)]))),
    );

    let raised = ns.send_all(texts.map(|text| Record::event(named(text).with("id", text))));

    assert_eq!(format!("{:?}", ns.all_dead_letters()), "[]");
    for (text, raised) in texts.iter().zip(raised) {
        let completion = ns.satisfied(text);
        assert_eq!(completion.key.as_deref(), Some(text.as_bytes()));
        assert_eq!(completion.events(), [[*text; 3].join("/")]);
        assert_eq!(completion.json["events"][0]["id"], *text);
        assert_eq!(completion.json["events"][0]["source"], raised.source());
    }
    assert_eq!(ns.all_completions().len(), texts.len());
}

#[test]
fn namespaces_on_the_same_servers_do_not_see_each_other() {
    let (ours, theirs) = (Namespace::new(), Namespace::new());
    let _instances = [ours.start(&[]), theirs.start(&[])];
    ours.command(register("order", &["Pay/Done/1"]));
    theirs.command(register("order", &["Pay/Done/1"]).with("context", "different"));

    theirs.raise("Pay/Done/1");

    assert_eq!(theirs.satisfied("order").json["context"], "different");
    assert_eq!(ours.still_waits_for("order"), ["Pay/Done/1"]);
}
