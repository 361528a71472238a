use super::*;
use crate::domain::Limits;
use crate::wire::sources::Parts;

const MAPPING: &str = "topics = ['t']\nformat = 'mapping'\n";
const EVENT: &str = "[[sources.events]]\nevent_class = 'A'\nevent_type = 'B'\n";

fn parse(source: &str) -> Result<Sources, String> {
    read(&format!("[[sources]]\n{source}").parse::<toml::Table>().unwrap()["sources"])
}

/// The events of a record as `Class/Type/key`, and then its error.
fn map(source: &str, key: &str, value: &[u8]) -> Vec<String> {
    let headers = [("kind".to_owned(), Some(b"B".to_vec()))];
    let record = Parts { key: Some(key.as_bytes()), value: Some(value), headers: &headers };
    let (sources, mut events) = (parse(&format!("{MAPPING}{source}")).unwrap(), Vec::new());
    let error = sources.decoder("t").read(record, &Limits::default(), &mut events).err();
    events.iter().map(|event| event.key.to_string()).chain(error.map(|f| f.to_string())).collect()
}

#[test]
fn a_wrong_source_is_refused_with_its_name_and_the_remedy() {
    let event = |line: &str| format!("{MAPPING}{EVENT}{line}");
    for (source, expected) in [
        ("".into(), "source 1: add topics"),
        ("topic = 't'".into(), r#"did you mean "topics"?"#),
        ("topics = []".into(), "topics is an empty list"),
        ("topics = ['a.*']".into(), "or give a pattern"),
        ("topics = 't'\n[[sources]]\ntopics = 't'".into(), r#"source 2 ("t"): the topic t is"#),
        ("topics = 't'\nredis = 'redis://:secret@h'".into(), "above the first [[sources]]"),
        ("topics = 't'\npattern = 't'".into(), "both topics and pattern"),
        ("pattern = 'a)|(b'".into(), "not a regular expression (unopened group)"),
        ("topics = 't'\nformat = 'cloudevent'".into(), r#"did you mean "cloudevents"?"#),
        ("topics = 't'\nonly = ['Order']".into(), r#"only has "Order"; write"#),
        (format!("topics = 't'\n{EVENT}"), r#"set format = "mapping""#),
        (MAPPING.into(), "at least one [[sources.events]]"),
        (event(""), "event 1: it needs match_key"),
        (event("match_key = '/id'"), r#"match_key: "/id" would be a constant"#),
        (event("match_key = { pointer = 'a.id' }"), "not a JSON pointer"),
        (event("match_key = { pointer = '/a', key = true }"), "both pointer and key"),
        (event("match_key = 1.5"), "a string or an integer, not a TOML float"),
        (event("match_key = 1\nwhen = { pointer = '/a' }"), "when: say what must hold"),
        (event("match_key = 2020-01-01"), "a string or an integer, not a TOML datetime"),
        (
            event("match_key = { heder = 'a' }"),
            r#"match_key: the key "heder" is unknown here; did"#,
        ),
        (event("match_key = { header = ['secret'] }"), "header must be a string, not a TOML array"),
        (event("optional = 'secret, expected x'"), "must be true or false, not a TOML string"),
        (event("match_key = 1\nwhen = 'secret'"), "event 1: when must be a table, not a TOML"),
    ] {
        let error = parse(&source).unwrap_err();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn a_name_wins_over_patterns_which_match_whole_names_in_order() {
    let sources = "pattern = 'a|ab.'\nformat = 'cloudevents'\n[[sources]]\npattern = '.*'\n\
                   [[sources]]\ntopics = 'abc'";
    let sources = parse(sources).unwrap();
    let is_first = |topic| matches!(sources.decoder(topic).format, Format::CloudEvents);
    assert_eq!(["a", "abd", "abc", "abde", "xa"].map(is_first), [true, true, false, false, false]);
}

#[test]
fn a_key_is_read_whole_or_by_pointer_and_keeps_its_digits() {
    let big = "123456789012345678901234567890";
    let by =
        |flag, place| format!("kafka_connect = {flag}\n{EVENT}match_key = {{ key = {place} }}");
    let wrapped = format!(r#"{{"schema": {{}}, "payload": {{"id": {big}}}}}"#);
    assert_eq!(map(&by(true, "'/id'"), &wrapped, b"\0"), [format!("A/B/{big}")]);
    assert_eq!(map(&by(false, "'/payload/id'"), &wrapped, b"{}"), [format!("A/B/{big}")]);
    for key in ["1e3", r#""1e3""#, r#"{"schema": null, "payload": "1e3"}"#] {
        assert_eq!(map(&by(true, "true"), key, b"{}"), ["A/B/1e3"]);
    }
}

#[test]
fn an_invalid_event_leaves_the_others_and_a_repeated_one_counts_once() {
    let rules = ["/a", "/b", "/b"].map(|to| format!("{EVENT}match_key = {{ pointer = '{to}' }}\n"));
    let [event, error] = &map(&rules.concat(), "", br#"{"a": 1.5, "b": 2}"#)[..] else { panic!() };
    assert_eq!(event, "A/B/2");
    assert!(error.contains(r#"event 1 of the mapping: match_key, from "/a" in the value, is"#));
}

#[test]
fn conditions_compare_text_and_all_must_hold() {
    let rule = format!(
        "{EVENT}match_key = 1\nwhen = [{{ pointer = '/n', equals = [7, true] }}, \
         {{ pointer = '/s', not_equals = 'test' }}, {{ pointer = '/gone', exists = false }}]"
    );
    for (value, count) in [
        (r#"{"n": "7", "gone": null}"#, 1),
        (r#"{"n": true, "s": "live"}"#, 1),
        (r#"{"n": 7.0, "s": "test"}"#, 0),
        (r#"{"n": 7, "gone": {}}"#, 0),
        (r#"{"n": [7]}"#, 0),
    ] {
        assert_eq!(map(&rule, "", value.as_bytes()), vec!["A/B/1"; count], "{value}");
    }
}

#[test]
fn only_skips_by_header_without_reading_the_value() {
    let source = |only| {
        format!(
            "only = '{only}'\n[[sources.events]]\nevent_class = 'A'\n\
             event_type = {{ header = 'kind' }}\nmatch_key = {{ pointer = '/id' }}"
        )
    };
    assert_eq!(map(&source("A/C"), "", b"Obj\x01"), [""; 0]);
    assert!(map(&source("A/B"), "", b"Obj\x01")[0].starts_with("malformed: not JSON: it looks"));
}

#[test]
fn the_stored_json_of_sources_keeps_its_names_and_reads_back() {
    let sources = parse(
        r#"topics = "plain"
        [[sources]]
        topics = "cloud"
        format = "cloudevents"
        only = ["Order/*", "a/b/Paid"]
        [[sources]]
        pattern = 'shop\..*'
        format = "mapping"
        kafka_connect = true
        [[sources.events]]
        event_class = "Order"
        event_type = { header = "op", translate = { c = "Created" } }
        match_key = [{ key = "/a~1b" }, { key = true }]
        data = { pointer = "/after", parse_json = true }
        when = [{ key = true, equals = 7 }, { key = true, not_equals = "x" }, { key = true, exists = true }]
        optional = true"#,
    );
    let stored = r#"{
        "named": [
            ["plain", {"format": "auto", "only": null}],
            ["cloud", {"format": "cloudevents", "only": ["Order/*", "a/b/Paid"]}]],
        "patterns": [["shop\\..*", {
            "format": {"mapping": {"kafka_connect": true, "rules": [{
                "event_class": [
                    {"place": {"constant": "\"Order\""}, "parse_json": false, "translate": null}],
                "event_type": [
                    {"place": {"header": "op"}, "parse_json": false, "translate": {"c": "\"Created\""}}],
                "match_key": [
                    {"place": {"in_key": "/a~1b"}, "parse_json": false, "translate": null},
                    {"place": "key", "parse_json": false, "translate": null}],
                "id": [],
                "raised_by": [],
                "data": [{"place": {"value": "/after"}, "parse_json": true, "translate": null}],
                "when": [
                    {"selector": {"place": "key", "parse_json": false, "translate": null},
                     "test": {"equals": ["7"]}},
                    {"selector": {"place": "key", "parse_json": false, "translate": null},
                     "test": {"not_equals": ["x"]}},
                    {"selector": {"place": "key", "parse_json": false, "translate": null},
                     "test": {"exists": true}}],
                "optional": true}]}},
            "only": null}]]}"#;
    let sources = sources.unwrap();
    assert_eq!(serde_json::to_string(&sources).unwrap(), stored.replace([' ', '\n'], ""));

    let read_back: Sources = serde_json::from_str(stored).unwrap();
    assert_eq!(read_back, sources);
    let is_mapped = |topic| matches!(read_back.decoder(topic).format, Format::Mapping(_));
    assert_eq!(["shop.orders", "myshop.orders"].map(is_mapped), [true, false]);
}
