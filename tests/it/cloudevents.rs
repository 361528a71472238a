//! CloudEvents, in and out, against the official Python SDK.

use crate::support::{Namespace, Record, Value, json, python, register, servers};

fn sdk(action: &str, topic: &str) -> String {
    python::run("tests/python/cloudevents_sdk.py", &[action, &servers::kafka(), topic])
}

/// In binary mode, with a null value.
fn paid(source: &str, id: &str) -> Record {
    (Record::null("events").partition(0).header("ce_specversion", "1.0"))
        .header("ce_type", "Order.Paid")
        .header("ce_subject", "7")
        .header("ce_source", source)
        .header("ce_id", id)
}

#[test]
fn events_of_the_sdk_are_read_in_both_modes_with_any_data() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let names = |kind| ["binary", "structured"].map(|mode| format!("{mode}-{kind}"));
    for name in ["json", "text", "bytes", "none"].into_iter().flat_map(names) {
        ns.command(register(&name, &[&format!("com.shop.Order/Paid/{name}")]));
    }
    sdk("send", &ns.topic("events"));

    for name in names("json") {
        let completion = ns.satisfied(&name);
        assert!(completion.text().contains(r#""total":12345678901234567890123"#), "{completion:?}");
        assert_eq!(completion.json["events"][0]["data"]["city"], "Köln");
    }
    for (kind, data) in
        [("text", json!("paid in Köln")), ("bytes", json!("AP8Q")), ("none", json!(null))]
    {
        for name in names(kind) {
            let event = &ns.satisfied(&name).json["events"][0];
            assert_eq!((&event["id"], &event["data"]), (&json!(format!("id-{name}")), &data));
        }
    }
    assert!(ns.all_dead_letters().is_empty());
}

#[test]
fn the_sdk_reads_a_completion() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    ns.send(Record::command(register("Köln 7", &["Order/Paid/7"])).header("traceparent", trace));
    ns.send(paid("/shop", "e-1"));
    let completion = ns.satisfied("Köln 7");

    let read: Value = serde_json::from_str(&sdk("read", &ns.topic("completions"))).unwrap();
    assert_eq!(read["data"], completion.json);
    assert_eq!(read["id"], completion.json["id"]);
    assert_eq!(read["type"], "eventwait.activity-completed");
    assert_eq!(read["source"], format!("/eventwait/{}", ns.name));
    assert_eq!(read["subject"], "Köln 7");
    assert_eq!(read["traceparent"], trace);
}

#[test]
fn source_and_id_together_identify_an_event() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.send(paid("/shop", "e-1"));
    ns.command(register("later", &["Order/Paid/7"]));
    ns.send(paid("/shop", "e-1"));
    ns.settle();
    let other = ns.send(paid("/till", "e-1"));
    assert_eq!(ns.satisfied("later").json["events"][0]["source"]["offset"], other.offset);
}

#[test]
fn events_as_bridges_write_them_complete_a_wait() {
    let ns = Namespace::new();
    let source = format!(
        "[[sources]]\ntopics = '{}'\nmatch_key = [{{ pointer = '/subject' }}, {{ key = true }}]",
        ns.topic("events")
    );
    let _instance = ns.start(&["--config", &ns.file("settings.toml", source)]);
    ns.command(register("all", &["Order/Paid/http", "Order/Paid/quoted", "Order/Paid/keyed"]));
    let sent = |prefix: &str, quote: &str, subject: Option<&str>| {
        let attributes = [("specversion", "1.0"), ("type", "Order.Paid"), ("source", "/shop")];
        let all =
            attributes.into_iter().chain([("id", "1")]).chain(subject.map(|s| ("subject", s)));
        all.fold(Record::raw("events", "{}").key("keyed"), |record, (name, value)| {
            record.header(&format!("{prefix}{name}"), format!("{quote}{value}{quote}"))
        })
    };
    ns.send_all([
        sent("Ce-", "", Some("http")),
        sent("ce_", "\"", Some("quoted")),
        sent("ce_", "", None),
    ]);
    assert_eq!(ns.satisfied("all").events().len(), 3);
}
