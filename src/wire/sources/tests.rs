use super::*;
use crate::base::{Code, Event, EventKey};
use crate::rules::Limits;
use crate::wire::ParseError;

const BINARY: [(&str, &str); 5] = [
    ("ce_specversion", "1.0"),
    ("ce_type", "com.shop.Order.Paid"),
    ("ce_subject", "7"),
    ("ce_source", "/shop"),
    ("ce_id", "e-1"),
];
const STRUCTURED: &str = r#"{"specversion": "1.0", "type": "com.shop.Order.Paid", "subject": "7",
    "source": "/shop", "id": "e-1", "data": {"n": 1.50}}"#;
const AVRO: &[u8] = b"\0\0\0\x01\x2c\x06abc";

fn read(
    decoder: &Decoder,
    key: &str,
    headers: &[(&str, &str)],
    value: Option<&[u8]>,
) -> Result<Option<Event>, ParseError> {
    let headers: Vec<_> = headers.iter().map(|&(n, v)| (n.into(), Some(v.into()))).collect();
    let mut events = Vec::new();
    let record = Parts { key: Some(key.as_bytes()), value, headers: &headers };
    let sources = Sources { named: vec![("t".into(), decoder.clone())], ..Sources::default() };
    let result =
        sources.reader("t").read(record, &Default::default(), &Limits::default(), &mut events);
    result.map(|()| events.pop())
}

fn auto(headers: &[(&str, &str)], value: impl AsRef<[u8]>) -> Result<Option<Event>, ParseError> {
    read(&Decoder::AUTO, "", headers, Some(value.as_ref()))
}

fn refusal(result: Result<Option<Event>, ParseError>) -> String {
    result.unwrap_err().refusal.to_string()
}

#[test]
fn each_mode_of_cloudevents_gives_the_same_event() {
    let expected = Ok(Some(Event {
        key: EventKey::new("com.shop.Order", "Paid", "7"),
        origin: Some("/shop".into()),
        id: Some("e-1".into()),
        raised_by: None,
        data: Some(r#"{"n":1.50}"#.into()),
        time: None,
        item: 0,
    }));
    assert_eq!(auto(&BINARY, r#"{"n": 1.50}"#), expected);
    assert_eq!(auto(&[], STRUCTURED), expected);
    let declared = ("Content-Type", "Application/CloudEvents+JSON; charset=UTF-8");
    assert_eq!(auto(&[declared, ("ce_specversion", "1.0")], STRUCTURED), expected);
    let encoded =
        STRUCTURED.replace(r#""data": {"n": 1.50}"#, r#""data_base64": "eyJuIjoxLjUwfQ==""#);
    assert_eq!(auto(&[], encoded), expected);
}

/// [`BINARY`] with each name and each value rewritten.
fn respelt(name: fn(&str) -> String, value: fn(&str) -> String) -> Vec<(String, String)> {
    BINARY.iter().map(|(n, v)| (name(n), value(v))).collect()
}

fn borrowed(headers: &[(String, String)]) -> Vec<(&str, &str)> {
    headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

#[test]
fn headers_are_read_in_the_http_spelling_and_in_any_case() {
    let only = Only::of_setting("only", &["com.shop.Order/Paid".to_owned()]).ok();
    let spellings: [fn(&str) -> String; 3] = [
        |name| name.replace('_', "-"),
        |name| name.replace("ce_", "Ce-").to_uppercase(),
        |name| name.replace("ce_s", "ce-s"),
    ];
    for spelling in spellings {
        let headers = respelt(spelling, str::to_owned);
        for decoder in [Decoder::AUTO, Decoder { only: only.clone(), ..Decoder::AUTO }] {
            for value in [Some(&b"{}"[..]), Some(b"[1]"), Some(AVRO), None] {
                let expected = read(&decoder, "", &BINARY, value);
                assert!(matches!(expected, Ok(Some(_))));
                assert_eq!(read(&decoder, "a/b", &borrowed(&headers), value), expected);
            }
        }
        assert!(refusal(auto(&borrowed(&headers[..4]), "{}")).contains("needs the header ce_id"));
    }
}

#[test]
fn header_values_in_json_quotes_are_read_without_them() {
    let expected = auto(&BINARY, "42");
    let all = respelt(str::to_owned, |value| format!("{value:?}").replace('/', r"\/"));
    let content_type = ("content-type", r#""application/json; charset=utf-8""#);
    assert_eq!(auto(&[&borrowed(&all)[..], &[content_type]].concat(), "42"), expected);
    assert_eq!(auto(&[&BINARY[1..], &[("ce-specversion", r#""1.0""#)]].concat(), "42"), expected);

    let only = Only::of_setting("only", &["com.shop.Order/Paid".to_owned()]).ok();
    assert_eq!(
        read(&Decoder { only, ..Decoder::AUTO }, "", &borrowed(&all), Some(b"42")),
        expected
    );
    let declared = ("content-type", r#""application/cloudevents+json""#);
    let structured = auto(&[&borrowed(&all)[..], &[declared]].concat(), STRUCTURED);
    assert_eq!(structured, auto(&[], STRUCTURED));
}

#[test]
fn other_spellings_do_not_change_a_record_that_is_an_event_without_them() {
    let http = respelt(|name| name.replace('_', "-"), str::to_owned);
    let native = r#"{"event_class": "A", "event_type": "B", "match_key": 1}"#;
    for value in [native, STRUCTURED] {
        assert_eq!(auto(&borrowed(&http), value), auto(&[], value));
    }
    let quoted_subject = [&BINARY[..], &[("ce_subject", r#""7""#)]].concat();
    assert_eq!(auto(&quoted_subject, "{}").unwrap().unwrap().key.match_key, r#""7""#);
}

#[test]
fn a_native_event_may_have_a_field_named_specversion() {
    let value = br#"{"specversion": "1.0", "match_key": 1}"#;
    let event = read(&Decoder::AUTO, "A/B", &[], Some(value)).unwrap().unwrap();
    assert_eq!(event.key, EventKey::new("A", "B", "1"));
    let strict = Decoder { format: Format::CloudEvents, ..Decoder::AUTO };
    assert!(
        refusal(read(&strict, "A/B", &[], Some(br#"{"match_key": 1}"#))).contains("specversion")
    );
}

#[test]
fn data_that_is_not_json_becomes_a_string() {
    let data = |content_type, value: Option<&[u8]>| {
        let headers = [&BINARY[..], &[("content-type", content_type)]].concat();
        read(&Decoder::AUTO, "", &headers, value).unwrap().unwrap().data
    };
    assert_eq!(data("text/plain", Some(b"42")).unwrap(), r#""42""#);
    assert_eq!(data("application/vnd.shop+json", Some(b"42")).unwrap(), "42");
    assert_eq!(data("application/json", Some(b"a \"b\"")).unwrap(), r#""a \"b\"""#);
    assert_eq!(data("application/avro", Some(b"\0\x01\x02")).unwrap(), r#""AAEC""#);
    assert_eq!(data("application/json", None), None);
}

#[test]
fn an_invalid_cloudevent_is_refused_with_its_cause() {
    for (place, (name, _)) in BINARY.iter().enumerate().skip(1) {
        let mut headers = BINARY.to_vec();
        headers.remove(place);
        assert!(refusal(auto(&headers, "{}")).contains(&format!("needs the header {name}")));
    }
    assert!(refusal(auto(&[], STRUCTURED.replace("1.0", "0.3"))).contains(r#"is "0.3""#));
    assert!(refusal(auto(&[], STRUCTURED.replace("com.shop.Order.", ""))).contains("no dot"));
    assert!(refusal(auto(&[], format!("[{STRUCTURED}]"))).contains("batch"));
    let batch = [("content-type", "application/cloudevents-batch+json")];
    assert!(refusal(auto(&batch, "[]")).contains("batch"));
}

#[test]
fn binary_formats_are_named() {
    for (value, expected) in [
        (AVRO, "Avro or Protobuf in a schema registry's framing, with the schema id 300"),
        (b"\0\0\0\0\x07\0\x08\x96\x01", "like Protobuf in a schema registry's framing"),
        (b"\0\0\0\0\x07{}", "JSON Schema"),
        (b"Obj\x01\x04\x14avro.codec", "an Avro container"),
        (b"\x0a\x03abc\x10\x96\x01", "like Protobuf;"),
        (b"\x06abc\x02", "binary data"),
        (b"\x03\x00a UUID, 16 bytes\x02", "AWS Glue"),
        (b"payload=%7B%7D", "a web form; set the sender's content type to application/json"),
        (b"\0{\0}", "write each message as one JSON object"),
        (b"hi", "write each message as one JSON object"),
    ] {
        let refusal = auto(&[], value).unwrap_err().refusal;
        assert_eq!(refusal.code, Code::Malformed);
        assert!(refusal.message.contains(expected), "{refusal}");
    }
    let declared = [("content-type", "application/cloudevents+avro")];
    assert!(refusal(auto(&declared, "abc")).contains("Avro, by its content-type"));
}

#[test]
fn only_skips_what_is_recognisably_something_else_before_validating_it() {
    let only = Only::of_setting("only", &["Order/*".to_owned(), "Payment/Settled".to_owned()]).ok();
    let decoder = Decoder { only, ..Decoder::AUTO };
    let read = |key, headers: &[_], value: &[u8]| read(&decoder, key, headers, Some(value));
    let deep = format!(
        r#"{{"event_class": "Audit", "id": 1, "id": {}{}}}"#,
        "[".repeat(99),
        "]".repeat(99)
    );
    for (key, headers, value) in [
        ("Payment/Failed", &[][..], AVRO),
        ("Order/Paid", &[], deep.as_bytes()),
        ("", &[], br#"{"click": 1}"#),
        ("", &[], b"[1, 2]"),
        ("Order/Paid", &[], STRUCTURED.as_bytes()),
        ("", &BINARY[..2], AVRO),
    ] {
        assert_eq!(read(key, headers, value), Ok(None), "{key} {value:?}");
    }
    let wanted = br#"{"event_class": "Payment", "event_type": "Settled", "match_key": 1}"#;
    assert!(read("Other/Key", &[], wanted).unwrap().is_some());
    assert!(refusal(read("Order/Paid", &[], b"{}")).contains("needs match_key"));
    assert!(refusal(read("", &[], br#"{"event_class": "Order"}"#)).contains("needs event_type"));
    assert!(refusal(read("", &[], AVRO)).contains("Avro"));
}

#[test]
fn a_pointer_follows_escapes_indexes_and_json_in_strings() {
    let root =
        crate::wire::json::parse(br#"{"a/b": [0, {"~": 1.0}], "s": "{\"x\": 2}", "n": null}"#);
    let find = |text: &str| Pointer::try_from(text.to_owned()).unwrap().find(root.clone().unwrap());
    assert_eq!(find("/a~1b/1/~0").unwrap(), "1.0");
    assert_eq!(find("/s/x").unwrap(), "2");
    assert_eq!([find("/n"), find("/n/x"), find("/a~1b/2"), find("/s/y")], [const { None }; 4]);
    assert!(["a.b", "/a~"].iter().all(|&text| Pointer::try_from(text.to_owned()).is_err()));
}

#[test]
fn names_in_the_journal_are_read_as_they_were_written() {
    let journaled = r#"["Order/Placed, Order/Paid","a/b/*",["Check","ci/build"]]"#;
    let only: Only = serde_json::from_str(journaled).unwrap();
    assert!(only.admits(Some("a/b"), Some("c")) && only.admits(Some("Check"), Some("ci/build")));
    assert_eq!(serde_json::to_string(&only).unwrap(), journaled);
    let written = ["/Order%2FPlaced%2C%20Order/Paid", "/a%2Fb/*", "/Check/ci%2Fbuild"];
    assert_eq!(Only::of_setting("on", &written.map(String::from)), Ok(only));
}

#[test]
fn a_schema_that_was_journaled_under_its_id_alone_is_still_found_by_that() {
    let journaled = r#"{"named":[],"patterns":[],"registry":"http://registry"}"#;
    let sources: Sources = serde_json::from_str(journaled).unwrap();
    let record = Parts { key: None, value: Some(AVRO), headers: &[] };
    let address =
        sources.reader("t").missing_schema(record, &Default::default(), &Limits::default());
    let scope = xxhash_rust::xxh3::xxh3_64(b"http://registry");
    assert_eq!(address.unwrap().id(), crate::wire::schemas::SchemaId { scope, number: 300 });
}
