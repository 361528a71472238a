use super::*;
use crate::base::{Event, Timestamp};
use crate::rules::Limits;
use crate::wire::sources::Parts;

const MAPPING: &str = "topics = ['t']\nformat = 'mapping'\n";
const EVENT: &str = "[[sources.events]]\nevent_class = 'A'\nevent_type = 'B'\n";

fn parse(source: &str) -> Result<Sources, String> {
    read(
        &format!("[[sources]]\n{source}").parse::<toml::Table>().unwrap()["sources"],
        Path::new("settings.toml"),
    )
}

/// The events of a record as `Class/Type/key`, and then its error.
fn map(source: &str, key: &str, value: &[u8]) -> Vec<String> {
    let headers = [("kind".into(), Some(b"B".to_vec()))];
    let record = Parts { key: Some(key.as_bytes()), value: Some(value), headers: &headers };
    let (sources, mut events) = (parse(&format!("{MAPPING}{source}")).unwrap(), Vec::new());
    let error = sources
        .reader("t")
        .read(record, &Default::default(), &Limits::default(), &mut events)
        .err();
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
        ("topics = 't'\neach = ''".into(), r#"each belongs to a mapping; set format"#),
        (event("match_key = 1\neach = ''"), "each belongs to the source; move it above"),
        (format!("{MAPPING}each = 'items'"), "not a JSON pointer"),
        ("topics = 't'\nkey_format = 'Long'".into(), r#"did you mean "long"?"#),
        ("topics = 't'\nsignature = { scheme = 'github' }".into(), "signature: write it like"),
        ("topics = 't'\nsignature = 'secret'".into(), "must be a table"),
        (
            "topics = 't'\nsignature = { scheme = 'svix', secret_file = 'f' }".into(),
            "one of github, stripe",
        ),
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
        (event("match_key = 1\ntime = 'time'"), "time must say where in the record it is"),
        ("topics = 't'\ntime = true".into(), "time must say where in the record it is"),
        ("topics = 't'\ntime = '/time'".into(), "time must say where in the record it is"),
        ("topics = 't'\nmatch_key = 'partitionkey'".into(), "match_key must say where in the"),
        (format!("{MAPPING}time = {{ key = true }}"), "move time into each [[sources.events]]"),
        (event("match_key = 1\nwhen = 'secret'"), "event 1: when must be a table, not a TOML"),
    ] {
        let error = parse(&source).unwrap_err();
        let shows_secret = error.replace("secret_file", "").contains("secret");
        assert!(error.contains(expected) && !shows_secret, "{error}");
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

/// The one event of a record on the topic `t`, whose key is `k-1`.
fn event_of(source: &str, headers: &[(&str, &str)], value: &str) -> Result<Event, String> {
    let headers: Vec<_> = headers.iter().map(|&(n, v)| (n.into(), Some(v.into()))).collect();
    let record = Parts { key: Some(b"k-1"), value: Some(value.as_bytes()), headers: &headers };
    let (sources, mut events) = (parse(source).unwrap(), Vec::new());
    let result =
        sources.reader("t").read(record, &Default::default(), &Limits::default(), &mut events);
    result.map(|()| events.remove(0)).map_err(|error| error.to_string())
}

/// What a source makes of a CloudEvent without a subject, which must be the same in every mode.
fn cloudevent_of(keys: &str) -> [Result<Event, String>; 4] {
    let attributes = [
        ("specversion", "1.0"),
        ("type", "A.B"),
        ("source", "/shop"),
        ("id", "e-1"),
        ("partitionkey", "p-1"),
        ("time", "2026-03-01T11:00:00.123456+01:00"),
    ];
    let (source, data) = (format!("topics = 't'\n{keys}"), r#"{"order": {"id": 7}}"#);
    let binary = |header: fn(&(&str, &str)) -> (String, String)| {
        let headers = attributes.each_ref().map(header);
        event_of(&source, &headers.each_ref().map(|(n, v)| (n.as_str(), v.as_str())), data)
    };
    let members = attributes.map(|(name, value)| format!("{name:?}: {value:?}")).join(",");
    let structured = |data: &str| event_of(&source, &[], &format!("{{{members}, {data}}}"));
    [
        binary(|(name, value)| (format!("ce_{name}"), value.to_string())),
        binary(|(name, value)| (format!("ce-{name}"), format!("{value:?}"))),
        structured(&format!(r#""data": {data}"#)),
        structured(r#""data_base64": "eyJvcmRlciI6eyJpZCI6N319""#),
    ]
}

#[test]
fn a_source_names_the_match_key_of_cloudevents_alike_for_both_modes() {
    for (place, expected) in [
        ("{ pointer = '/partitionkey' }", "p-1"),
        ("{ pointer = '/data/order/id' }", "7"),
        ("[{ pointer = '/subject' }, { key = true }]", "k-1"),
    ] {
        for format in ["auto", "cloudevents"] {
            for event in cloudevent_of(&format!("format = '{format}'\nmatch_key = {place}")) {
                let event = event.unwrap();
                assert_eq!(event.key.to_string(), format!("A/B/{expected}"));
                assert_eq!((event.origin.unwrap(), event.time), ("/shop".into(), None));
            }
        }
    }
    for (keys, expected) in [
        ("", r#"match_key = { pointer = "/partitionkey" }"#),
        ("match_key = { pointer = '/order/id' }", r#"begins with "/data""#),
    ] {
        for error in cloudevent_of(keys).map(Result::unwrap_err) {
            assert!(error.contains(expected), "{error}");
        }
    }
    let native = r#"{"event_class": "A", "event_type": "B", "match_key": 1}"#;
    let event = event_of("topics = 't'\nmatch_key = { key = true }", &[], native);
    assert_eq!(event.unwrap().key.match_key, "1");
}

#[test]
fn the_time_comes_from_the_content_on_every_kind_of_source() {
    let expected = Some(Timestamp(1_772_359_200_123));
    for event in cloudevent_of("match_key = { key = true }\ntime = { pointer = '/time' }") {
        assert_eq!(event.unwrap().time, expected);
    }
    let mapping = format!("{MAPPING}{EVENT}match_key = 1\n");
    for source in [mapping.as_str(), "topics = 't'\n"] {
        let source = format!("{source}time = [{{ pointer = '/at' }}, {{ header = 'at' }}]");
        let time = |headers: &[_], at: &str| {
            let native = r#""event_class": "A", "event_type": "B", "match_key": 1"#;
            event_of(&source, headers, &format!(r#"{{{native}, "at": {at}}}"#)).map(|e| e.time)
        };
        for at in [
            "1772359200123",
            "1.772359200123E12",
            r#""1772359200123""#,
            r#""2026-03-01T10:00:00.123Z""#,
            r#""2026-03-01 11:00:00.123999+0100""#,
            r#""2026-03-01T11:00:00.123+01:00[Europe/Berlin]""#,
        ] {
            assert_eq!(time(&[], at), Ok(expected), "{at}");
            assert_eq!(time(&[("at", at)], "null"), Ok(expected), "{at}");
        }
        for (at, cause) in [
            ("null", "which is absent, null or empty"),
            (r#""""#, "which is absent, null or empty"),
            ("1772359200", "not seconds or microseconds"),
            ("1772359200123456", "not seconds or microseconds"),
            (r#""0001-01-01T00:00:00Z""#, "before 1974"),
            ("1772359200.123", "RFC 3339 instant with an offset"),
            (r#""2026-03-01T10:00:00""#, "RFC 3339 instant with an offset"),
            ("{}", "RFC 3339 instant with an offset"),
        ] {
            let error = time(&[], at).unwrap_err();
            assert!(error.starts_with("invalid") && error.contains(cause), "{error}");
        }
    }
}

#[test]
fn a_time_and_a_match_key_are_stored_under_their_names() {
    let time = "time = { header = 'at' }";
    let sources = parse(&format!(
        "topics = 'c'\nmatch_key = {{ key = true }}\n{time}\n\
         [[sources]]\n{MAPPING}{EVENT}match_key = 1\n{time}"
    ));
    let stored = serde_json::to_value(sources.as_ref().unwrap()).unwrap();
    for (pointer, place) in [
        ("/named/0/1/match_key/0/place", "key"),
        ("/named/0/1/time/0/place/header", "at"),
        ("/named/1/1/format/mapping/rules/0/time/0/place/header", "at"),
    ] {
        assert_eq!(stored.pointer(pointer).unwrap(), place);
    }
    assert_eq!(serde_json::from_value::<Sources>(stored).unwrap(), sources.unwrap());
}

#[test]
fn the_stored_json_of_sources_keeps_its_names_and_reads_back() {
    let sources = parse(
        r#"topics = "plain"
        [[sources]]
        topics = "cloud"
        format = "cloudevents"
        only = ["Order/*", "/a%2Fb/Paid"]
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

#[test]
fn an_expression_computes_a_field_from_the_value_the_key_and_the_headers() {
    let value = br#"{"repo": {"name": "a/b"}, "number": 12345678901234567890, "price": 1.50, "none": null}"#;
    for (expression, key, expected) in [
        ("value.repo.name + '#' + string(value.number)", "", "/A/B/a%2Fb%2312345678901234567890"),
        ("headers['kind'] + key", "7", "A/B/B7"),
        ("key.id + 1", r#"{"id": 7}"#, "A/B/8"),
        ("decimal(value.price) * 2", "", "A/B/3"),
        ("value.repo.exists(key, key == 'name') ? 1 : 2", "", "A/B/1"),
        ("value.absent + 'x'", "", "A/B/default"),
        ("value.none", "", "A/B/default"),
        ("value.repo.name + 1", "", "failed: `+` cannot take string and int"),
        ("[value, value]", "", "must be a non-empty string or an integer, not an array"),
    ] {
        let found = map(
            &format!("{EVENT}match_key = [{{ cel = \"{expression}\" }}, 'default']"),
            key,
            value,
        );
        assert!(found[0].contains(expected), "{expression}: {found:?}");
    }
}

#[test]
fn an_expression_or_a_schema_that_cannot_work_is_refused() {
    let computed = |source: &str| format!("{MAPPING}{EVENT}match_key = {{ cel = '{source}' }}");
    for (source, expected) in [
        (computed("valeu.id"), r#"nothing is named "valeu"; did you mean "value"?"#),
        (computed("event.data.id"), "begin with value, key, headers or schema"),
        (computed("value.id +"), "at line 1"),
        ("topics = 't'\nmatch_key = { cel = 'key' }".into(), "cel belongs to a mapping"),
        ("topics = 't'\nschema = 'a.proto'".into(), "needs message"),
        ("topics = 't'\nmessage = 'M'".into(), "message needs a schema"),
        (
            "topics = 't'\nschema = 'absent.avsc'".into(),
            "absent.avsc cannot be used: it cannot be read",
        ),
    ] {
        let refusal = parse(&source).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}
