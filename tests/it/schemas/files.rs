//! Bare Avro and Protobuf, with the schema in a file.

use crate::support::avro::{EVENT_SCHEMA, strings};
use crate::support::*;

const PAYMENT: &[u8] = b"\x08\x07\x12\x05\x0a\x03EUR";

/// The Protobuf file imports another by its path from the root, and both are as Windows saves them.
fn settings(ns: &Namespace) -> String {
    let saved = |text: &str| format!("\u{feff}syntax = \"proto3\";\r\npackage shop;\r\n{text}\r\n");
    ns.file("event.avsc", format!("\u{feff}{EVENT_SCHEMA}"));
    ns.file("shop/money.proto", saved("message Money { string currency = 1; int64 cents = 2; }"));
    ns.file(
        "shop/payment.proto",
        saved(r#"import "shop/money.proto"; message Payment { int64 id = 1; Money sum = 2; }"#),
    );
    let (orders, payments) = (ns.topic("orders"), ns.topic("payments"));
    let text = format!(
        "[[sources]]\ntopics = '{orders}'\nschema = 'event.avsc'\n\
         [[sources]]\ntopics = '{payments}'\nschema = 'shop/payment.proto'\nmessage = 'Payment'\n\
         format = 'mapping'\n[[sources.events]]\nevent_class = 'Payment'\nevent_type = 'Settled'\n\
         match_key = {{ cel = \"value.sum.currency + '/' + string(value.id)\" }}\n\
         data = {{ pointer = '/sum' }}"
    );
    ns.file("settings.toml", text)
}

#[test]
fn bare_values_complete_a_wait_with_a_filter() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--config", &settings(&ns)]);
    let free = event("Payment/Settled/EUR/7").with("where", "event.data.cents == 0");
    ns.command(register("order", &[]).with("events", json!([event("Order/Paid/7"), free])));
    let misfit = ns.send(Record::raw("payments", b"\x12\x7f"));
    ns.send_all([
        Record::raw("orders", strings(&["Order", "Paid", "7", "ok"])),
        Record::raw("payments", PAYMENT),
    ]);

    ns.satisfied("order");
    assert!(ns.dead_letter(&misfit).explanation().contains("does not fit its source's schema"));
}

#[test]
fn check_takes_a_value_as_it_is_sent_or_as_its_json() {
    let ns = Namespace::new();
    let (settings, topic) = (settings(&ns), ns.topic("payments"));
    for sample in [PAYMENT, br#"{"id": 7, "sum": {"currency": "EUR", "cents": 0}}"#] {
        let (mut check, file) = (process::eventwait(), ns.file("sample", sample));
        let output = check
            .args(["check", "--config", &settings, "--topic", &topic, &file])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("Payment/Settled/EUR/7"), "{output:?}");
        assert!(printed.contains(r#"{"currency":"EUR","cents":0}"#), "{output:?}");
    }
}
