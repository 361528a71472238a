//! Event topics with formats of their own, listed or matched.

use crate::support::groups::Group;
use crate::support::process::{self, Process};
use crate::support::{Namespace, Record, With, event, json, register, servers};

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/examples/sources/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

/// Writes a settings file. Its topics and patterns are moved into the namespace.
fn settings(ns: &Namespace, toml: &str) -> String {
    let toml = toml.replace("pattern = '", &format!(r"pattern = '{}\.", ns.name));
    ns.file("settings.toml", toml.replace("NS", &ns.name))
}

fn raise_on(ns: &Namespace, topic: &str, name: &str) {
    ns.send(Record::raw(topic, event(name).to_string()));
}

/// Waits until all input so far has been applied, that of one more topic too.
fn settle(ns: &Namespace, topic: &str) {
    let (group, topic) = (Group::new(&servers::kafka(), ns.topic("events")), ns.topic(topic));
    group.await_committed(&topic, &ns.topics.end_offsets(&topic));
    ns.settle();
}

#[test]
fn listed_topics_are_read_in_their_own_formats_beside_the_default_one() {
    let ns = Namespace::new();
    let toml = "[[sources]]\ntopics = ['NS.a', 'NS.b']\n\
                [[sources]]\ntopics = ['NS.strict']\nformat = 'cloudevents'";
    let _instance = ns.start(&["--config", &settings(&ns, toml)]);
    ns.command(register("all", &["A/B/1", "A/B/2", "A/B/3", "A/B/4"]));
    ns.raise("A/B/1");
    raise_on(&ns, "a", "A/B/2");
    raise_on(&ns, "b", "A/B/3");
    let native = ns.send(Record::raw("strict", event("A/B/4").to_string()));
    assert!(ns.dead_letter(&native).explanation().contains("a CloudEvent needs specversion"));

    let cloud =
        json!({"specversion": "1.0", "type": "A.B", "subject": "4", "source": "s", "id": "i"});
    ns.send(Record::raw("strict", cloud.to_string()));
    assert_eq!(ns.satisfied("all").events(), ["A/B/1", "A/B/2", "A/B/3", "A/B/4"]);
}

#[test]
fn a_pattern_follows_topics_that_come_and_go_and_never_reads_the_output() {
    for protocol in ["classic", "consumer"] {
        let ns = Namespace::new();
        let config = settings(&ns, "[[sources]]\npattern = '.*'");
        let _instance = ns.start(&["--config", &config, "--group-protocol", protocol]);

        // Both times are past, so only the frontier keeps the deadline from beating the event.
        ns.topics.create(&ns.topic("new"), 2, &[]);
        let sent = ns.send(Record::raw("new", event("A/B/1").to_string()));
        let deadline = json!({"at": crate::support::rfc3339(sent.time + 1)});
        ns.command(register("new", &["A/B/1"]).with("lookback", "1m").with("deadline", deadline));
        assert_eq!(ns.satisfied("new").json["events"][0]["source"]["topic"], ns.topic("new"));

        // An open transaction leaves the topic unread when it goes.
        let open = ns.transaction();
        open.send_all([Record::raw("new", event("A/B/2").to_string())]);
        ns.topics.delete_starting_with(&ns.topic("new"));
        ns.command(register("gone", &["A/B/2"]).with("deadline", json!({"after": "1ms"})));
        assert_eq!(ns.completion("gone").outcome(), "deadline");
        assert!(ns.all_dead_letters().is_empty());
    }
}

#[test]
fn a_debezium_change_is_an_event_for_the_order_and_one_for_the_customer() {
    for created in ["order-created.json", "order-created-with-schema.json"] {
        let (ns, topic) = (Namespace::new(), "shop.public.orders");
        ns.topics.create(&ns.topic(topic), 1, &[]);
        let _instance = ns.start(&["--config", &settings(&ns, &example("debezium-changes.toml"))]);
        ns.command(register("order", &["Order/Created/1042", "Order/Deleted/1042"]));
        ns.command(register("customer", &["Customer/Ordered/77"]));
        let snapshot = example(created).replace(r#""op": "c""#, r#""op": "r""#);
        ns.send(Record::raw(topic, snapshot));
        let sent = ns.send(Record::raw(topic, example(created)));
        ns.send(Record::raw(topic, example("order-deleted.json")));
        ns.send(Record::null(topic).key(r#"{"id": 1042}"#));

        let events = &ns.satisfied("order").json["events"];
        assert_eq!(events[0]["id"], "24023128");
        assert_eq!(events[0]["raised_by"], "shop");
        assert_eq!(events[1]["data"]["status"], "withdrawn");
        assert_eq!(ns.satisfied("customer").json["events"][0]["source"]["offset"], sent.offset);
        settle(&ns, topic);
        assert!(ns.all_dead_letters().is_empty());
    }
}

#[test]
fn a_debezium_outbox_record_is_an_event_with_its_payload_as_data() {
    let (ns, topic) = (Namespace::new(), "outbox.event.order");
    ns.topics.create(&ns.topic(topic), 1, &[]);
    let _instance = ns.start(&["--config", &settings(&ns, &example("debezium-outbox.toml"))]);
    let payload = r#"{"orderId":1042,"carrier":"DHL","weight":2.50}"#;
    for (order, key, value) in [
        ("1", r#""1""#, example("outbox-shipped.json")),
        ("2", r#"{"schema":{},"payload":"2"}"#, example("outbox-shipped-with-schema.json")),
        ("3", "3", payload.to_owned()),
    ] {
        ns.command(register(order, &[&format!("Order/OrderShipped/{order}")]));
        let record = Record::raw(topic, value).key(key);
        ns.send(record.header("id", "row-1").header("eventType", "OrderShipped"));
        let completion = ns.satisfied(order);
        assert!(completion.text().contains(&format!(r#""data":{payload}"#)), "{completion:?}");
        assert_eq!(completion.json["events"][0]["id"], "row-1");
    }
}

#[test]
fn a_faulty_event_gives_one_dead_letter_and_its_siblings_count_also_in_a_rebuild() {
    let (ns, topic) = (Namespace::new(), "shop.public.orders");
    ns.topics.create(&ns.topic(topic), 1, &[]);
    let config = settings(&ns, &example("debezium-changes.toml"));
    let instance = ns.start(&["--config", &config]);
    ns.command(register("order", &["Order/Created/1042", "Task/Close/1"]));
    let sent =
        ns.send(Record::raw(topic, example("order-created.json").replace(": 77,", ": 7.7,")));
    assert!(ns.dead_letter(&sent).explanation().starts_with("event 2 of the mapping: match_key"));
    settle(&ns, topic);
    assert_eq!(ns.all_dead_letters().len(), 1);
    instance.stop();

    let mut redis = redis::Client::open(servers::redis()).unwrap().get_connection().unwrap();
    let keys: Vec<Vec<u8>> =
        redis::cmd("KEYS").arg(format!("{}:*", ns.name)).query(&mut redis).unwrap();
    redis::cmd("UNLINK").arg(keys).exec(&mut redis).unwrap();
    let serve = ns.serve(&["--config", &config]);
    let mut rebuild =
        Process::spawn(process::eventwait().arg("rebuild").args(serve.get_args().skip(1)));
    assert!(rebuild.await_exit().success());

    let _instance = ns.start(&["--config", &config]);
    assert_eq!(ns.still_waits_for("order"), ["Task/Close/1"]);
}

#[test]
fn only_leaves_the_rest_of_a_shared_topic_neither_held_nor_refused() {
    let ns = Namespace::new();
    let toml = "[[sources]]\ntopics = ['NS.events']\nonly = ['Order/*', 'Payment/Settled']";
    let instance = ns.start(&["--config", &settings(&ns, toml)]);
    ns.raise("Order/Placed/1");
    ns.raise("Payment/Settled/1");
    ns.raise("Payment/Failed/1");
    ns.send(Record::raw("events", r#"{"clicked": "basket"}"#));
    ns.send(Record::raw("events", *b"\0\0\0\0\x07\x02a").key("Audit/Logged"));
    let faulty = ns.send(Record::raw("events", "{}").key("Order/Placed"));
    let waits = ["Order/Placed/1", "Payment/Settled/1", "Payment/Failed/1"];
    ns.command(register("order", &waits).with("lookback", "5m"));

    assert_eq!(ns.still_waits_for("order"), ["Payment/Failed/1"]);
    assert_eq!(ns.dead_letter(&faulty).error(), "invalid");
    assert_eq!(ns.all_dead_letters().len(), 1);
    let skipped = (r#"{result="skipped"}"#.to_owned(), 3.0);
    assert!(instance.metric("eventwait_events_total").contains(&skipped));
}

#[test]
fn avro_and_protobuf_get_dead_letters_that_say_so() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    for (record, expected) in [
        (Record::raw("events", *b"\0\0\0\0\x2a\x06abc"), "framing, with the schema id 42"),
        (Record::raw("events", *b"Obj\x01\x02\x14avro.codec"), "an Avro container file"),
        (Record::raw("events", *b"\x08\x96\x01\x12\x02ok"), "looks like Protobuf"),
        (
            Record::raw("events", "x").header("content-type", "application/x-protobuf"),
            "Protobuf, by",
        ),
    ] {
        let dead_letter = ns.dead_letter(&ns.send(record));
        assert_eq!(dead_letter.error(), "malformed");
        let message = dead_letter.explanation();
        assert!(message.contains(expected) && message.contains("publish a JSON copy"), "{message}");
    }
}

/// The exit code and all output of `check` with these arguments, run among the examples.
fn check(args: &str) -> (i32, String) {
    let mut command = process::eventwait();
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sources"));
    let mut process = Process::spawn(command.arg("check").args(args.split_whitespace()));
    (process.await_exit().code().unwrap(), process.output())
}

#[test]
fn check_shows_what_a_source_makes_of_a_sample() {
    let changes = "--config debezium-changes.toml order-created.json --topic";
    let (code, output) = check(&format!("{changes} shop.public.orders"));
    assert_eq!(code, 0, "{output}");
    assert!(output.contains("event Order/Created/1042\n  id \"24023128\"\n"), "{output}");
    assert!(output.contains("event Customer/Ordered/77\n"), "{output}");
    let (code, output) = check(&format!("{changes} shop.public.orders2"));
    assert!(code == 2 && output.contains("no source reads the topic"), "{output}");

    let outbox = "--config debezium-outbox.toml --topic outbox.event.order outbox-shipped.json";
    let (code, output) = check(&format!("{outbox} --key 9 --header eventType=OrderShipped --json"));
    assert!(code == 0 && output.contains(r#""weight":2.50}"#), "{output}");
    let (code, output) = check(&format!("{outbox} --header eventType=OrderPacked"));
    assert!(code == 0 && output.contains("skipped"), "{output}");
    let (code, output) = check(&format!("{outbox} --header eventType=OrderShipped"));
    assert!(code == 1 && output.contains("match_key is to come from the record key"), "{output}");
    let (code, output) = check("--topic eventwait.events -");
    assert!(code == 1 && output.contains("has no message"), "{output}");
}
