use crate::expr::vet_filter;

const CONTEXT: &str = r#"{"total":"120.50","limit":100,"day":"2026-03-01","shop":{"id":1}}"#;

fn vetted(filter: &str) -> Result<(), String> {
    vet_filter(filter, Some(CONTEXT))
}

#[test]
fn an_unknown_word_is_refused_with_the_nearest_right_one() {
    for (filter, word, nearest) in [
        ("event.data.id == abc123", "\"abc123\"", "'abc123'"),
        ("data.id == 1", "\"data\"", "\"event.data\""),
        ("evnt.data.id == 1", "\"evnt\"", "\"event\""),
        ("event.data.ok == True", "\"True\"", "\"true\""),
        ("event.dat.id == 1", "\"dat\"", "\"data\""),
        ("true || event.matchKey == 'k'", "\"matchKey\"", "\"match_key\""),
        ("event['raisedBy'] == 'k'", "\"raisedBy\"", "\"raised_by\""),
        ("has(event.ID)", "\"ID\"", "\"id\""),
        ("event.?amount.hasValue()", "\"amount\"", "\"data.amount\""),
        ("event.data.items.all(item, itme.ok)", "\"itme\"", "\"item\""),
        ("event.data.items.all(x, true) && x", "\"x\"", "event.data.x"),
        ("event.data.user.lower() == 'x'", "\"lower\"", "\"lowerAscii\""),
        ("event.data.user.toUpperCase() == 'X'", "\"toUpperCase\"", "\"upperAscii\""),
        ("event.data.user.startswith('x')", "\"startswith\"", "\"startsWith\""),
        ("len(event.data) > 0", "\"len\"", "\"size\""),
        ("event.data.exist(x, x)", "\"exist\"", "\"exists\""),
        ("event.time < now()", "\"now\"", "event.time"),
        ("event.data.paid > context.totl", "\"totl\"", "\"total\""),
        ("event.data.a && context.shop.ID == 1", "context.shop has no field \"ID\"", "\"id\""),
    ] {
        let error = vetted(filter).unwrap_err();
        assert!(error.contains(word) && error.contains(nearest), "{filter}: {error}");
    }
}

#[test]
fn what_can_never_be_true_is_refused_with_the_cause() {
    for (filter, cause) in [
        ("1 + 1", "type int"),
        ("event.data.a + 1", "type int"),
        ("event.data.a * event.data.b", "must be true or false"),
        ("event.match_key", "type string"),
        ("event.data.items.filter(x, x.ok)", "type list"),
        ("event.data.a ? 1 : 'no'", "must be true or false"),
        ("event.data.a && size(event.data.b)", "`&&` cannot take"),
        ("event.match_key == true", "never equal"),
        ("size(event.data) == '042'", "never equal"),
        ("event.time == 'today'", "never equal"),
        ("'42' == 42", "never equal"),
        ("'many' < size(event.data)", "`<` cannot take string and int"),
        ("event.time > '2026-03-01'", "`>` cannot take timestamp and string"),
        ("event.time.year == 2026", "has no fields"),
        ("event.time.startsWith('2026')", "cannot take timestamp"),
        ("contains(event.id, 'a')", "x.contains("),
        ("event.id.int() == 1", "int(x)"),
        ("event.id.substring() == ''", "1 or 2 arguments, not 0"),
        ("event.data.all(true)", "list.all(x"),
        ("event.id.matches('(')", "unclosed group"),
        ("event.id.matches('a{100000}')", "1048576 bytes"),
        (&["event.id.matches('a{20000}')"; 20].join(" || "), "4194304 bytes"),
        ("event.time - timestamp(event.data.at) < duration('1d')", "units are h, m, s and ms"),
        ("event.time > timestamp('2026-03-01')", "2026-03-01T10:00:00Z"),
        ("decimal(event.data.a) > decimal('1,5')", "cannot read"),
    ] {
        let error = vetted(filter).unwrap_err();
        assert!(error.contains(cause), "{filter}: {error}");
    }
    assert!(vet_filter("context.limit > 1", None).unwrap_err().contains("no field \"limit\""));
}

#[test]
fn a_filter_that_may_be_true_is_taken() {
    for filter in [
        "event.data",
        "event.match_key == 42 && event.id > 1.5 && size(event.data) == '3' && size(event.data) < '042'",
        "event.time > '2026-03-01T10:00:00Z' && event.time == event.id",
        "event.match_key != true && (event.time > 1 || true)",
        "event.data.a ? event.data.b : 1",
        "event.data.amount / 7.0 > 1 && int(event.data.amount) / 7 == 1 && 1 / 1 == 1",
        "decimal(event.data.paid) / 2 >= decimal(context.total) && event.data.n > context.limit",
        "event.data.day >= context.day && event.id != null",
        "!has(context.absent) || context.absent > 1",
        "event.data.kind == 'a' ? context.limit > 1 : context.absent > 1",
        "context.?absent.orValue(true) && !(event.data.a && context.absent)",
        "event.data.items.all(x, x in context.absent)",
        "[{'x': 1}].all(event, event.x == 1 && .event.id == '')",
        "event.data.?a.optMap(a, a + 1).orValue(0) == 1 && event.data.exists_one(k, k == 'a')",
        "type(event.time) == google.protobuf.Timestamp && event.all(k, event[k] != null)",
        "event.time - duration('1h') < timestamp(context.limit) && event.id + 'x' == 'ax'",
    ] {
        assert_eq!(vetted(filter), Ok(()), "{filter}");
    }
}
