//! Event topics with formats of their own, listed or matched.

use crate::support::groups::Group;
use crate::support::process::{self, Process};
use crate::support::time::Ms;
use crate::support::{
    MINUTE, Namespace, Record, SECOND, With, event, json, now, rebuild, register, rfc3339, servers,
};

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

fn empty_redis_and_rebuild(ns: &Namespace, flags: &[&str]) {
    let mut redis = redis::Client::open(servers::redis()).unwrap().get_connection().unwrap();
    let keys: Vec<Vec<u8>> =
        redis::cmd("KEYS").arg(format!("{}:*", ns.name)).query(&mut redis).unwrap();
    redis::cmd("UNLINK").arg(keys).exec(&mut redis).unwrap();
    rebuild::run(ns, flags);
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
        let deadline = json!({"at": rfc3339(sent.time + 1)});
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

    empty_redis_and_rebuild(&ns, &["--config", &config]);

    let _instance = ns.start(&["--config", &config]);
    assert_eq!(ns.still_waits_for("order"), ["Task/Close/1"]);
}

const TIMED: &str = "[[sources]]\ntopics = 'NS.events'\ntime = { pointer = '/at' }\n";

/// A native event that has its time in `at`.
fn timed(name: &str, time: Ms) -> Record {
    Record::event(event(name).with("at", rfc3339(time))).partition(0)
}

#[test]
fn a_record_without_a_timestamp_is_refused_with_the_remedy() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let refused = ns.dead_letter(&ns.send(timed("A/B/1", now()).without_timestamp()));
    assert_eq!(refused.error(), "invalid");
    let message = refused.explanation();
    assert!(message.contains("no timestamp") && message.contains("time = {"), "{message}");
}

#[test]
fn the_time_in_the_content_decides_whatever_the_timestamp_is() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let (registered, due) = (now() - 10 * MINUTE, now() - 5 * MINUTE);
    let waiting = |id: &str| {
        let command = register(id, &[&format!("A/B/{id}")]);
        Record::command(command.with("deadline", json!({"at": rfc3339(due)}))).at(registered)
    };
    ns.send_all(["bare", "stamped-late", "happened-late"].map(waiting));
    let in_time = due - 10 * SECOND;
    ns.send(timed("A/B/bare", in_time).without_timestamp());
    ns.send(timed("A/B/stamped-late", in_time));
    ns.send(timed("A/B/happened-late", due + 1).at(in_time));
    let ahead = ns.send(timed("A/B/ahead", now() + 60 * MINUTE));

    let _instance = ns.start(&["--config", &settings(&ns, TIMED)]);

    for id in ["bare", "stamped-late"] {
        assert_eq!(ns.satisfied(id).json["completed_at"], rfc3339(in_time));
    }
    assert_eq!(ns.completion("happened-late").outcome(), "deadline");
    assert_eq!(ns.dead_letter(&ahead).error(), "limit-exceeded");
}

#[test]
fn large_data_is_not_left_to_a_topic_whose_timestamps_are_not_the_events_times() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--config", &settings(&ns, TIMED)]);
    let data = "x".repeat(2000);
    let large = event("A/B/1").with("at", rfc3339(now())).with("data", data.as_str());
    ns.send(Record::event(large).without_timestamp());
    ns.settle();
    ns.topics.delete_all_records(&ns.topic("events"));

    ns.command(register("later", &["A/B/1"]).with("lookback", "5m"));

    assert_eq!(ns.satisfied("later").json["events"][0]["data"], data);
}

#[test]
fn a_rebuild_holds_events_again_by_the_time_in_their_content() {
    let ns = Namespace::new();
    ns.create_input_topics();
    ns.send(timed("A/B/old", now() - 600 * MINUTE).without_timestamp());
    ns.command(register("order", &["A/B/1", "A/B/2"]));
    ns.send(timed("A/B/1", now()).without_timestamp());
    let instance = ns.start(&["--config", &settings(&ns, TIMED), "--history", "24s"]);
    ns.settle();
    instance.stop();

    // The journal has the source, so the settings need not.
    empty_redis_and_rebuild(&ns, &[]);

    let _instance = ns.start(&[]);
    ns.command(register("later", &["A/B/1", "A/B/old"]).with("lookback", "10m"));
    assert_eq!(ns.still_waits_for("order"), ["A/B/2"]);
    assert_eq!(ns.still_waits_for("later"), ["A/B/old"]);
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
        let remedy = if expected.contains("container") {
            "send each value bare"
        } else {
            "set schema_registry"
        };
        assert!(message.contains(expected) && message.contains(remedy), "{message}");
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

/// The output of `check` for one valid record of the topic `t`.
fn check_with(source: &str, value: &str, flags: &str) -> String {
    let files = tempfile::TempDir::new().unwrap();
    let [config, sample] = ["t.toml", "t.json"].map(|name| files.path().join(name));
    std::fs::write(&config, format!("[[sources]]\ntopics = 't'\n{source}")).unwrap();
    std::fs::write(&sample, value).unwrap();
    let (config, sample) = (config.display(), sample.display());
    let (code, output) = check(&format!("--config {config} --topic t {sample} {flags}"));
    assert_eq!(code, 0, "{output}");
    output
}

#[test]
fn check_says_when_a_later_alternative_was_there_and_not_used() {
    let mapped = |fields: &str| {
        let source = "format = 'mapping'\n[[sources.events]]\nevent_class = 'A'\nevent_type = 'B'";
        check_with(&format!("{source}\n{fields}"), r#"{"repo": "r", "number": 7, "n": "7"}"#, "")
    };
    let both = "[{ pointer = '/repo' }, { pointer = '/number' }]";
    for fields in [format!("match_key = {both}"), format!("match_key = 'r'\nid = {both}")] {
        let output = mapped(&fields);
        let expected = r#""/number" in the value has "7", which is not used"#;
        assert!(output.contains("event A/B/r") && output.contains(expected), "{output}");
    }
    assert!(
        mapped("match_key = ['repo', 'number']").contains(r#"has "number", which is not used"#)
    );
    for fallback in [
        "match_key = [{ pointer = '/absent' }, { pointer = '/number' }]".to_owned(),
        "match_key = [{ pointer = '/number' }, { pointer = '/n' }]".to_owned(),
        "match_key = [{ pointer = '/number' }, 'unknown']".to_owned(),
        format!("match_key = {both}\nwhen = {{ pointer = '/repo', equals = 'other' }}"),
    ] {
        assert!(mapped(&fallback).contains(" 0 warnings"), "{fallback}");
    }
}

#[test]
fn check_shows_the_time_that_a_source_finds() {
    let value = event("A/B/1").with("at", 1_772_359_200_123_i64).to_string();
    for flags in ["", "--json"] {
        let output = check_with("time = { pointer = '/at' }", &value, flags);
        assert!(output.contains("2026-03-01T10:00:00.123Z"), "{output}");
    }
}

#[test]
fn check_warns_of_quotes_that_stay_in_a_cloudevents_header() {
    let checked = |version: &str| {
        let headers = ["ce_type=A.B", "ce_id=1", "ce_source=s", r#"ce_subject="7""#, version];
        check_with("", "{}", &headers.map(|header| format!("--header {header}")).join(" "))
    };
    assert!(checked("ce_specversion=1.0").contains("the quotes are part of the subject"));
    assert!(checked(r#"ce_specversion="1.0""#).contains(" 0 warnings"));
}
