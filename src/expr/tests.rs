use std::rc::Rc;

use super::*;
use crate::base::{Data, EventKey, Occurrence, Partition, Source};
use crate::rules::fixture::{event_with, key};

pub fn verdict(filter: &str, data: &str) -> Result<bool, String> {
    let event = Occurrence {
        time: "2026-03-01T10:00:00Z".parse().unwrap(),
        source: Source { partition: Partition { topic: "t".into(), number: 0 }, offset: 0 },
        id: None,
        item: 0,
        origin: 0,
        is_sole: false,
        raised_by: Some("ann".into()),
        data: Data::Kept(data.into()),
    };
    let context = r#"{"limit":100,"skus":["a","b"]}"#;
    evaluate_filter(filter, &EventKey::new("Pay", "Done", "7"), &event, Some(context))
}

/// Deep filters need the stack that the service's threads have.
pub fn on_service_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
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
    on_service_stack(check);
}

#[test]
fn a_filter_may_be_48_levels_deep() {
    let sum = |levels| format!("1{}", "+1".repeat(levels));
    assert_eq!(on_service_stack(|| check_filter(&sum(48))), Ok(()));
    let parentheses = format!("{}true{}", "(".repeat(49), ")".repeat(49));
    for filter in [sum(49), sum(200), parentheses] {
        let checked = on_service_stack(|| check_filter(&filter));
        assert_eq!(checked, Err("it is nested more than 48 deep".into()));
    }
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
        ("{1: 2} == {}", 5),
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

/// Each run parses the data afresh, and so hashes its maps in another order.
fn outcome_of_every_run(filter: &str, data: &str) -> (Result<bool, String>, u64) {
    let (key, events) = (key("a"), [event_with(0, data)]);
    let run = || {
        let events = KeyEvents::new(&key, &events);
        let mut filter = Filter::new(filter, Some(data), &events);
        let (passes, steps) = (filter.passes(0), filter.steps);
        (filter.error().map_or(Ok(passes), Err), steps)
    };
    let first = run();
    (0..20).for_each(|_| assert_eq!(run(), first, "{filter}"));
    first
}

const LETTERS: &str = r#"{"d":[1,2,3],"b":{"z":1,"x":2,"y":3},"a":1,"é":0,"c":"text","B":null}"#;

#[test]
fn the_keys_of_a_map_come_in_sorted_order() {
    for filter in [
        "event.data.map(k, k) == ['B', 'a', 'b', 'c', 'd', 'é']",
        "context.filter(k, k > 'a') == ['b', 'c', 'd', 'é']",
        "event.map(k, k < 'f', k) == ['data', 'event_class', 'event_type']",
        "[event.data.b].map(m, m.map(k, m[k])) == [[2, 3, 1]]",
        "{'a': 0, true: 0, 1u: 0, 10: 0, false: 0, 9: 0}.map(k, k) == [9, 10, 1u, false, true, 'a']",
        "event.data.?b.optMap(m, m.map(k, k)).value() == ['x', 'y', 'z']",
        "[1] + event.data.b == [1, 'x', 'y', 'z']",
        "event.data.d + {'q': 0, 'p': 0, 'r': 0} == [1, 2, 3, 'p', 'q', 'r']",
        "event.data.d + context.d == [1, 2, 3, 1, 2, 3] && event.data.a + context.a == 2",
        "event.data == context && event.data.b != {'x': 2, 'y': 3, 'z': 0}",
    ] {
        assert_eq!(outcome_of_every_run(filter, LETTERS).0, Ok(true), "{filter}");
    }
}

#[test]
fn a_loop_over_a_map_stops_or_fails_at_the_same_key_every_time() {
    for (filter, expected) in [
        ("event.data.exists(k, event.data[k] == 1)", Ok(true)),
        ("event.data.all(k, event.data[k] != 'text')", Ok(false)),
        ("event.data.all(k, {}[k])", Err("No such key: é".to_owned())),
        ("event.data.exists_one(k, {}[k])", Err("No such key: B".to_owned())),
    ] {
        assert_eq!(outcome_of_every_run(filter, LETTERS).0, expected, "{filter}");
    }
}

#[test]
fn an_error_is_short_and_names_types_in_place_of_values() {
    for place in
        ["$ + 1", "1 + $", "$ + $ < 1", "[$] - 1", "1.0 * $", "{$: 1}", "$ in {}", "int($)"]
    {
        for map in ["event.data.b", "[context.b]", "{1: context.b}", "optional.of(context.b)"] {
            let filter = place.replace('$', map);
            let error = outcome_of_every_run(&filter, LETTERS).0.unwrap_err();
            assert!(!error.contains("Int("), "{filter}: {error}");
        }
    }
    for (filter, expected) in [
        ("event.data.b + context.a", "`+` cannot take map and int"),
        ("event.time < event.data.B", "`<` cannot take timestamp and null"),
        ("event.data.b.X == 1", r#"event.data.b has no field "X"; did you mean "x"?"#),
        ("event.data.a / 0 == 1", "it divides by zero"),
        ("event.data.d[3] == 1", "an index is beyond the end of its list"),
        ("event.data.a.trim() == ''", "`trim` cannot take int"),
    ] {
        assert_eq!(outcome_of_every_run(filter, LETTERS).0, Err(expected.to_owned()));
    }
    let long = verdict("decimal(event.data) > 0", &format!("{:?}", "é".repeat(999))).unwrap_err();
    assert_eq!(long.chars().count(), 161);
}

#[test]
fn no_kind_of_expression_hides_work_from_the_meter() {
    let quadratic = "event.data.all(a, event.data.all(b, true))";
    let doubling = format!("optional.of('0123456789abcdef'){}", ".optMap(x, x+x+x+x)".repeat(11));
    let each = |value, body| format!("[{value}].all(o, event.data.all(a, {body}))");
    let escaped = [
        format!("optional.of(1).optMap(x, {quadratic}).value()"),
        format!("optional.of(1).optFlatMap(x, optional.of({quadratic})).value()"),
        format!("optional.of({quadratic}).optMap(x, x).value()"),
        format!("{doubling}.hasValue()"),
        "optional.of(event.data).optMap(l, l.all(a, a in l)).value()".to_owned(),
        "event.data.all(a, [.event] != [])".to_owned(),
        each("optional.of(event.data)", "a in o.value()"),
        each("optional.of(event)", "has(o.data.x) || true"),
        each("optional.of([event.data])", "o[0][0].hasValue()"),
        each("[optional.of(event)]", "o[0].data[0].hasValue()"),
        each("{'k': optional.of(event)}", "o.k.data[0].hasValue()"),
    ]
    .into_iter()
    .filter(|filter| {
        verdict(filter, &numbers(1100)) != Err("it takes more than 1000000 steps".into())
    });
    assert_eq!(Vec::from_iter(escaped), [""; 0]);
}

#[test]
fn an_optional_costs_a_step_and_what_it_holds() {
    for (filter, expected) in [
        // The data costs 4 steps, and so does `x`. The macro loops twice over an empty list.
        ("optional.of(event.data).optMap(x, x).hasValue()", 4 + 4 + 2),
        // The data, the list around it, the loop's operations, and `o`.
        ("[optional.of(event.data)].all(o, o.hasValue())", 4 + 6 + 4 + 5),
        // What a call returns was paid for as its argument.
        ("[[1]].all(o, optional.of(o)[0].hasValue())", 3 + 8 + 2 + 2),
        // Nothing is copied to pick a part of any other value.
        ("[event.data].all(o, o[0] == 1)", 4 + 5 + 7 + 1),
        ("[1].all(o, type(event.time) == google.protobuf.Timestamp)", 2 + 9 + 2),
    ] {
        assert_eq!(steps(filter, "[1,2,3]"), expected, "{filter}");
    }
}

#[test]
fn a_loop_pays_for_the_operations_inside_opt_map() {
    let cost = |target: &str, body: &str| {
        let filter = format!("event.data.all(n, optional.of({target}).optMap(x, {body}).value())");
        steps(&filter, &numbers(10))
    };
    assert_eq!(cost("1 + 1", "true"), cost("1", "true") + 10 * 2);
    assert_eq!(cost("1", "1 + 1 + 1 == 3"), cost("1", "1 + 1 == 2") + 10 * 2);
}

#[test]
fn a_loop_pays_for_a_longer_condition_than_the_macros_write() {
    use cel::common::ast::Expr;
    let env = program::ENV.clone();
    let mut tree = env.parser().parse("[1, 2].all(x, true)").unwrap();
    let Expr::Comprehension(each) = &mut tree.expr else { panic!("`all` is a loop") };
    each.loop_cond = env.parser().parse("1 + 1 + 1 + 1 == 4").unwrap();
    meter::install(&mut tree).unwrap();
    let mut steps = 0;
    let result = steps::within_budget(&mut steps, || cel::Context::with_env(env).resolve(&tree));
    assert_eq!((result, steps), (Ok(Ok(true.into())), 3 + 2 * (3 + 6)));
}

#[test]
fn the_limits_of_a_filter_hold_inside_opt_map() {
    let inside = |body: &str| format!("optional.of(1).optMap(x, {body}).value()");
    assert!(check_filter(&inside("T{a: 1}")).is_err());
    assert!(check_filter(&inside(&format!("1{}", "+1".repeat(48)))).is_err());
    for filter in [&inside("'a'.matches('a{100000}')"), ".matches('a', 'a{100000}')"] {
        assert!(verdict(filter, "1").unwrap_err().contains("1048576"), "{filter}");
    }
}

#[test]
fn a_failed_index_does_not_copy_the_list() {
    for index in ["0.5", "1e19", "1e30", "-1e19", "-9223372036854775808.0", "0.0 / 0.0"] {
        let error = verdict(&format!("event.data[{index}] == 1"), r#"["item"]"#).unwrap_err();
        assert!(!error.contains("item"), "{index}: {error}");
    }
    for filter in [
        "event.data[1.0] == 8 && {-1: true}[-1.0] && {10000000000000000000u: true}[1e19]",
        "!optional.of(event.data)[0.5].hasValue()",
    ] {
        assert_eq!(verdict(filter, "[7,8]"), Ok(true), "{filter}");
    }
}
