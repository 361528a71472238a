//! Against a mock of Confluent's registry, which answers as its API reference says.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::{await_stall, registry_warnings};
use crate::support::avro::{EVENT_SCHEMA, framed, strings};
use crate::support::http_server::HttpServer;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

const EVENTS_PROTO: &str = r#"syntax = "proto3"; import "shop/money.proto";
    message Other {}
    message Outer { message Event {
        string event_class = 1; string event_type = 2; string match_key = 3; shop.Money data = 4; } }"#;
const MONEY_PROTO: &str = r#"syntax = "proto3"; package shop; import "confluent/type/decimal.proto";
    message Money { confluent.type.Decimal amount = 1; bool refunded = 2; }"#;

struct MockRegistry {
    server: HttpServer,
    /// Unless this is 200, every request gets it.
    status: Arc<AtomicU16>,
}

fn entry(path: &str) -> Option<Value> {
    let money = json!([{"name": "shop/money.proto", "subject": "shop/money", "version": 3}]);
    Some(match path {
        "/schemas/ids/1" => json!({"schema": EVENT_SCHEMA}),
        "/schemas/ids/2" => {
            json!({"schemaType": "PROTOBUF", "schema": EVENTS_PROTO, "references": money})
        }
        "/subjects/shop%2Fmoney/versions/3?deleted=true" => {
            json!({"schemaType": "PROTOBUF", "schema": MONEY_PROTO})
        }
        "/schemas/ids/3" => json!({"schemaType": "JSON", "schema": r#"{"type": "object"}"#}),
        "/schemas/ids/4" => json!({"schema": r#""string""#}),
        "/schemas/ids/5" => json!({"schema": r#"{"type": "nonsense"}"#}),
        // A later version of the first.
        "/schemas/ids/6" => {
            json!({"schema": EVENT_SCHEMA.replace(r#""string"}]}"#, r#""string"}, {"name": "note", "type": "string"}]}"#)})
        }
        _ => return None,
    })
}

impl MockRegistry {
    fn start() -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let shared = status.clone();
        let server = HttpServer::start(None, move |request| {
            Some(match (shared.load(Relaxed), entry(request.path())) {
                (200, Some(entry)) => (200, entry.to_string()),
                (200, None) => {
                    (404, json!({"error_code": 40403, "message": "not found"}).to_string())
                }
                (status, _) => (status, json!({"error_code": status}).to_string()),
            })
        });
        Self { server, status }
    }

    fn flags(&self) -> [&str; 2] {
        ["--schema-registry", &self.server.url]
    }
}

fn avro_event(key: &str, result: &str) -> Record {
    Record::raw("events", framed(1, &strings(&["Order", "Paid", key, result])))
}

#[test]
fn each_kind_of_schema_is_read_and_fetched_once() {
    let (ns, registry) = (Namespace::new(), MockRegistry::start());
    let _instance = ns.start(&registry.flags());
    let names = ["avro", "again", "later", "pb", "json", "keyed", "plain", "cloud"];
    let waits = names.map(|key| format!("Order/Paid/{key}"));
    ns.command(register("all", &waits.each_ref().map(String::as_str)));
    // The indexes 1 and 0, three strings, and 12050 with a scale of 2.
    let protobuf =
        b"\x04\x02\x00\x0a\x05Order\x12\x04Paid\x1a\x02pb\x22\x08\x0a\x06\x0a\x02\x2f\x12\x18\x02";
    let mut cloud = Record::raw("events", framed(4, &strings(&["text"])));
    for (name, value) in [
        ("specversion", "1.0"),
        ("type", "Order.Paid"),
        ("subject", "cloud"),
        ("source", "/"),
        ("id", "1"),
    ] {
        cloud = cloud.header(&format!("ce_{name}"), value);
    }
    for record in [
        avro_event("avro", "Köln \"7\""),
        avro_event("again", "ok"),
        Record::raw("events", framed(6, &strings(&["Order", "Paid", "later", "ok", "new"]))),
        Record::raw("events", framed(2, protobuf)),
        Record::raw("events", framed(3, event("Order/Paid/json").to_string().as_bytes())),
        Record::raw("events", framed(3, br#"{"match_key": "keyed"}"#))
            .key(framed(4, &strings(&["Order/Paid"]))),
        Record::event(event("Order/Paid/plain")).key(u64::pow(2, 30).to_be_bytes()),
        cloud.header("content-type", "application/avro"),
    ] {
        ns.send(record);
    }

    let completion = ns.satisfied("all");
    let data = Vec::from_iter(completion.list("events").iter().map(|event| &event["data"]));
    assert_eq!(*data[0], json!({"result": "Köln \"7\""}));
    assert_eq!(*data[2], json!({"result": "ok", "note": "new"}));
    assert!(completion.text().contains(r#"{"amount":120.50,"refunded":false}"#), "{completion:?}");
    assert_eq!(data[7], "text");
    assert_eq!(registry.server.requests().len(), 6);
}

#[test]
fn a_record_that_cannot_be_decoded_is_a_dead_letter_that_says_why() {
    let (ns, registry) = (Namespace::new(), MockRegistry::start());
    let _instance = ns.start(&registry.flags());
    for (value, cause) in [
        (framed(77, b"x"), "the schema id 77, which the registry does not have"),
        (framed(5, b"x"), "the schema id 5, which cannot be used"),
        (framed(1, b"\x0aOr"), r#"with the id 1: it ends too soon, in the field "event_class""#),
        (framed(2, b"\x02\x0e"), "name no message of the schema"),
    ] {
        let letter = ns.dead_letter(&ns.send(Record::raw("events", value.clone())));
        assert_eq!((letter.error(), &letter.value), ("malformed", &value));
        assert!(letter.explanation().contains(cause), "{letter:?}");
    }
}

#[test]
fn while_the_registry_fails_only_records_that_need_it_wait_and_no_deadline_fires_over_them() {
    let (ns, registry) = (Namespace::new(), MockRegistry::start());
    registry.status.store(401, Relaxed);
    let instance = ns.start(&registry.flags());
    let registered =
        ns.command(register("order", &["Order/Paid/7"]).with("deadline", json!({"after": "1s"})));
    ns.send(avro_event("7", "ok").partition(0).at(registered.time + 1));
    await_stall(&instance, "refused the credentials (401");
    // A server that is no registry does not show that the schema is missing.
    registry.status.store(404, Relaxed);
    await_stall(&instance, "not as a registry does");
    instance.await_stalled_by(&ns.topic("events"), 0);

    time::await_clock(registered.time + 3 * SECOND);
    ns.command(register("other", &["Order/Paid/8"]));
    ns.send(Record::event(event("Order/Paid/8")).partition(1));
    ns.satisfied("other");
    registry.status.store(200, Relaxed);

    ns.satisfied("order");
    wait::until("the warning to go", || registry_warnings(&instance) == 0.0);
    assert!(ns.all_dead_letters().is_empty());
}

#[test]
fn a_rebuild_and_a_lookback_to_large_data_need_no_registry() {
    let (ns, registry, redis) = (Namespace::new(), MockRegistry::start(), PrivateRedis::start(&[]));
    let url = redis.url(None);
    let flags = [&registry.flags()[..], &["--redis", &url]].concat();
    let (instance, large) = (ns.start(&flags), input::noise(5000));
    ns.command(register("both", &["Order/Paid/1", "Order/Paid/2"]));
    ns.send_all([avro_event("1", "ok"), avro_event("3", &large)]);
    ns.settle();
    instance.stop();
    registry.status.store(503, Relaxed);
    redis.run("FLUSHALL");

    let _instance = ns.start(&flags);
    ns.send(avro_event("2", "ok"));
    ns.command(register("back", &["Order/Paid/3"]).with("lookback", "10m"));

    assert_eq!(ns.satisfied("both").events(), ["Order/Paid/1", "Order/Paid/2"]);
    assert_eq!(ns.satisfied("back").json["events"][0]["data"]["result"], large);
    assert_eq!(registry.server.requests().len(), 1);
}

#[test]
fn check_asks_the_registry() {
    let (ns, registry) = (Namespace::new(), MockRegistry::start());
    let settings = ns.file("settings.toml", format!("schema_registry = '{}'", registry.server.url));
    let record = ns.file("record.bin", avro_event("7", "ok").value.unwrap());
    let mut check = process::eventwait();
    let output = check
        .args(["check", "--config", &settings, "--topic", "eventwait.events", &record])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("event Order/Paid/7"), "{output:?}");
}
