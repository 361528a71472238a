use std::rc::Rc;

use super::*;
use crate::domain::fixture::{event_with, key};
use crate::domain::{Data, EventKey, Occurrence, Partition, Source};

fn verdict(filter: &str, data: &str) -> Result<bool, String> {
    let event = Occurrence {
        time: "2026-03-01T10:00:00Z".parse().unwrap(),
        source: Source { partition: Partition { topic: "t".into(), number: 0 }, offset: 0 },
        id: None,
        raised_by: Some("ann".into()),
        data: Data::Kept(data.into()),
    };
    let context = r#"{"limit":100,"skus":["a","b"]}"#;
    evaluate_filter(filter, &EventKey::new("Pay", "Done", "7"), &event, Some(context))
}

fn steps(filter: &str, data: &str) -> u64 {
    let (key, events) = (key("a"), [event_with(0, data)]);
    let events = KeyEvents::new(&key, &events);
    let mut filter = Filter::new(filter, None, &events);
    filter.passes(0);
    let steps = filter.steps;
    assert_eq!(filter.error(), None);
    steps
}

fn numbers(count: usize) -> String {
    format!("{:?}", (0..count).collect::<Vec<_>>())
}

#[test]
fn a_filter_sees_the_event_and_the_context() {
    let data =
        r#"{"amount":120,"rate":0.5,"big":9007199254740993,"items":[{"sku":"b"},{"sku":"c"}]}"#;
    for (filter, expected) in [
        ("event.data.amount > context.limit", true),
        ("event.data.amount + 1 == 121 && event.data.amount > 119.5 && event.data.rate < 1", true),
        ("event.data.big == 9007199254740993", true),
        ("event.data.big == 9007199254740992", false),
        ("event.event_class + event.event_type + event.match_key == 'PayDone7'", true),
        ("event.raised_by == 'ann' && !has(event.id)", true),
        ("event.time > timestamp('2026-03-01T09:59:59Z')", true),
        ("event.data.items.exists(i, i.sku in context.skus)", true),
        ("event.data.items.all(i, i['sku'] in context.skus)", false),
        ("event.data.items.filter(i, i.sku != 'b').map(i, i.sku) == ['c']", true),
        ("event.data.items[1].sku.matches('^[c-d]$') && matches('x', 'x')", true),
        ("type(event.data.amount) == int", true),
    ] {
        assert_eq!(verdict(filter, data), Ok(expected), "{filter}");
    }
}

#[test]
fn what_cannot_be_evaluated_is_an_error() {
    for filter in
        ["event.data.absent == 1", "other", "1 / 0 == 1", "event.data", "'a'.matches('(')"]
    {
        assert!(check_filter(filter).is_ok() && verdict(filter, "{}").is_err(), "{filter}");
    }
}

#[test]
fn what_does_not_parse_is_refused_with_its_place() {
    assert!(check_filter("event.data.x ==").unwrap_err().contains("line 1, column 16"));
    for filter in ["", "@pay(1, 1)", "T{a: 1}"] {
        assert!(check_filter(filter).is_err(), "{filter}");
    }
}

#[test]
fn the_deepest_filters_within_the_size_limit_are_refused_without_overflow() {
    let check = || {
        for (before, after) in
            [("(", ")"), ("[", "]"), ("", "+1"), ("", ".a"), ("", "[0]"), ("f(", ")"), ("1?1:", "")]
        {
            let count = (MAX_FILTER_SIZE - 1) / (before.len() + after.len());
            let filter = format!("{}a{}", before.repeat(count), after.repeat(count));
            assert!(check_filter(&filter).is_err(), "{before}a{after}");
        }
    };
    std::thread::Builder::new().stack_size(STACK_SIZE).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_filter_may_be_48_levels_deep() {
    let sum = |levels| format!("1{}", "+1".repeat(levels));
    assert_eq!(check_filter(&sum(48)), Ok(()));
    assert_eq!(check_filter(&sum(49)), Err("it is nested more than 48 deep".into()));
}

#[test]
fn json_that_cannot_be_read_is_an_error_but_a_context_is_read_only_if_mentioned() {
    for (filter, data, context, fails) in [
        ("true", "1e999", "1", true),
        ("true", "1", "1e999", false),
        ("true || context", "1", "1e999", true),
    ] {
        let verdict = evaluate_filter(filter, &key("a"), &event_with(0, data), Some(context));
        assert_eq!(verdict.is_err_and(|error| error.contains("beyond CEL")), fails, "{filter}");
    }
}

#[test]
fn an_absent_context_is_null() {
    assert_eq!(evaluate_filter("context == null", &key("a"), &event_with(0, "1"), None), Ok(true));
}

#[test]
fn a_context_is_parsed_again_only_after_another() {
    let [first, again, other] = ["[1]", "[1]", "[2]"].map(values::context_value);
    assert!(Rc::ptr_eq(&first, &again) && !Rc::ptr_eq(&first, &other));
}

#[test]
fn a_value_that_is_used_costs_a_step_for_each_part_and_each_16_bytes() {
    let text = |length| format!("{:?}", "x".repeat(length));
    for (filter, data, expected) in [
        ("event.data != 0", "1", 1),
        ("event.data != 0", &text(15), 1),
        ("event.data != 0", &text(48), 4),
        ("event.data != 0", "[1,2,3]", 4),
        ("event.data != 0", r#"{"a":1,"b":[2]}"#, 6),
        ("event.data.b != 0", r#"{"a":1,"b":[2]}"#, 2),
        ("event.data[0] != 0", "[1,2,3]", 1),
        ("[0][event.data] == 0", "0", 2),
        ("has(event.data.a)", r#"{"a":1}"#, 0),
        ("context == null && type(1) == int", "1", 1),
    ] {
        assert_eq!(steps(filter, data), expected, "{filter} on {data}");
    }
}

#[test]
fn a_loop_pays_for_its_operations_on_every_item_before_it_starts() {
    // The list costs 11. For each item, `all` adds 2 operations to those of the body.
    for (body, each) in [
        ("false", 1),
        ("1 == 2", 3),
        ("false && x.a.b", 5),
        ("[1, 2] == []", 5),
        ("{1: 2, 3 + 4: [5]} == {}", 10),
        ("'0123456789abcdef0123456789abcdef0123456789abcdef' == ''", 6),
        ("false && [1, 2].all(y, true)", 6),
    ] {
        let filter = format!("event.data.all(x, {body})");
        assert_eq!(steps(&filter, &numbers(10)), 11 + 10 * (2 + each), "{body}");
    }
}

#[test]
fn a_pattern_costs_20000_steps_once_in_each_evaluation_and_then_by_the_lengths() {
    let text = format!("{:?}", "x".repeat(40));
    let long = format!("event.data.matches('{}')", "y".repeat(32));
    // The text costs 3 steps, and matching it 10, and 10 more for each 16 bytes of the pattern.
    for (filter, expected) in [
        ("event.data.matches('y')", 20_013),
        ("event.data.matches('y')", 20_013),
        ("event.data.matches('y') || event.data.matches('y')", 20_026),
        ("event.data.matches('y') || event.data.matches('z')", 40_026),
        (&long, 20_033),
    ] {
        assert_eq!(steps(filter, &text), expected, "{filter}");
    }
}

#[test]
fn a_pattern_may_compile_to_a_mebibyte() {
    assert_eq!(verdict("'a'.matches('a{1000}')", "1"), Ok(false));
    assert!(verdict("'a'.matches('a{100000}')", "1").unwrap_err().contains("1048576"));
}

#[test]
fn a_filter_may_take_exactly_a_million_steps() {
    // Each use of the text costs 10,000 steps.
    let text = format!("{:?}", "x".repeat(16 * 9_999));
    let filter = format!("[{}] != []", ["event.data"; 100].join(","));
    assert_eq!(steps(&filter, &text), 1_000_000);
    let one_more = format!("{filter} && event.match_key != ''");
    assert_eq!(verdict(&one_more, &text), Err("it takes more than 1000000 steps".into()));
}

#[test]
fn a_loop_over_large_data_is_affordable() {
    assert_eq!(verdict("event.data.exists(n, n == 49999)", &numbers(50_000)), Ok(true));
    assert_eq!(
        verdict("event.data.all(n, string(n).matches('^[0-9]+$'))", &numbers(5000)),
        Ok(true)
    );
}

#[test]
fn quadratic_and_exponential_filters_run_out_of_steps() {
    let doubling =
        format!("['0123456789abcdef']{}.size() > 0", ".map(x, x + x + x + x)".repeat(11));
    for filter in [
        "event.data.all(a, event.data.all(b, true))",
        "event.data.all(a, a in event.data)",
        "event.data.all(a, 'x'.matches(string(a) + '|x'))",
        "event.data.all(a, event.data.all(b, true)) || true",
        &doubling,
    ] {
        assert_eq!(
            verdict(filter, &numbers(3000)),
            Err("it takes more than 1000000 steps".into()),
            "{filter}"
        );
    }
}
