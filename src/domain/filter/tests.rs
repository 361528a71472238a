use super::*;
use crate::domain::{Partition, Source};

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
        format!("['0123456789abcdef']{}.size() > 0", ".map(x, x + x + x + x)".repeat(20));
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
