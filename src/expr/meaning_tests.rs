//! Values from an event, a context or a record mean what a person reads in them.

use super::tests::verdict;
use super::*;
use crate::base::{EventKey, Occurrence};
use crate::rules::fixture::event_with;

const DATA: &str = r#"{"n":42,"text":"42","padded":"042","point":42.0,"power":4.2e1,"minus":"-42",
    "amount":"99.00","paid":90,"net":0.7,"tax":0.1,"price":120.5,"tiny":1e-7,"zero":0.0,
    "id":9007199254740993,"long":123456789012345678901234567890123456789012345,
    "next":123456789012345678901234567890123456789012346,"near":0.10000000000000001,
    "at":"2026-03-01T11:00:00+02:00","ids":[7,"42"],"user":{"id":42,"teams":[1,"2"]},
    "byId":{"42":"x","120.5":"y"},"list":["a","b","c"],"huge":"1e999999999","speck":1e-999999999}"#;
const CONTEXT: &str = r#"{"author":42,"total":100,"money":"120.50","gross":0.8,
    "due":"2026-03-01T09:30:00Z","user":{"id":"42","teams":["1",2]}}"#;

/// Its time is 10:00 UTC.
fn event() -> (EventKey, Occurrence) {
    let event = Occurrence {
        time: "2026-03-01T10:00:00Z".parse().unwrap(),
        id: Some("7".into()),
        raised_by: Some("42".into()),
        ..event_with(0, DATA)
    };
    (EventKey::new("Case", "Approved", "42"), event)
}

fn outcome(filter: &str) -> Result<bool, String> {
    let ((key, event), filter) = (event(), filter.replace('$', "event.data."));
    vet_filter(&filter, Some(CONTEXT))?;
    evaluate_filter(&filter, &key, &event, Some(CONTEXT))
}

/// Each line must be taken by a registration, and be true. `$` stands for `event.data.`.
#[track_caller]
fn assert_true(filters: &str) {
    let outcomes = filters.lines().map(|filter| (filter.trim(), outcome(filter)));
    assert_eq!(Vec::from_iter(outcomes.filter(|(_, outcome)| *outcome != Ok(true))), []);
}

#[test]
fn an_author_is_not_somebody_else() {
    assert_eq!(outcome("event.raised_by != context.author"), Ok(false));
}

#[test]
fn an_amount_written_as_text_is_short_of_a_larger_total() {
    assert_eq!(outcome("$amount >= context.money"), Ok(false));
}

#[test]
fn ninety_of_a_hundred_is_more_than_half() {
    assert_eq!(outcome("$paid / context.total >= 0.5"), Ok(true));
}

#[test]
fn net_and_tax_make_the_gross() {
    assert_eq!(outcome("$net + $tax >= context.gross"), Ok(true));
}

#[test]
fn a_number_and_its_plain_text_are_one_value() {
    assert_true(
        "$n == $text && $text == $n && !($n != $text) && $point == $text && $power == $text
        $n == '42' && '42' == $n && $text == 42 && 42u == $text && $text == 42.0 && $minus == -42
        event.match_key == 42 && event.id == 7 && event.raised_by == 42 && event.id != 8
        $price == context.money && $amount == 99 && decimal($amount) == '99' && $tiny == '0.0000001'
        $padded != 42 && $padded != $text && $n != ' 42' && $n != '+42' && $n != '4.2e1'
        $n != '42.' && $net != '.7' && $zero != '' && $zero != '-' && $n != true && $zero != null
        context.money != '120.5' && $text != '42.0' && decimal(context.money) == '120.5'",
    );
}

#[test]
fn that_holds_in_lists_and_maps() {
    assert_true(
        "$n in $ids && '7' in $ids && event.id in [6, 7] && $n in ['42'] && !($padded in [42])
        $n in $byId && 42 in $byId && $point in $byId && $price in $byId && !($paid in $byId)
        $text in {42: 0} && $text in {42u: 0} && !($padded in {42: 0}) && !($net in {0: 0})
        $byId[$n] == 'x' && $byId[42] == 'x' && $byId[?$n].hasValue() && {42: true}[$text]
        !$byId[?$paid].hasValue() && $?byId[$n].value() == 'x' && !$?absent[$n].hasValue()
        $user == context.user && [[$n]] == [['42']] && $user in [context.user] && $ids != [7]
        $byId == {42: 'x', '120.5': 'y'} && $user != {'id': 42} && {42: $n, '42': $n} != {'42': 42, 'x': 0}",
    );
}

#[test]
fn it_holds_however_the_value_is_reached() {
    assert_true(
        "$ids.exists(x, x == 42) && $ids.all(x, x in ['7', 42]) && $ids.exists_one(x, x == '7')
        $ids.map(x, x) == ['7', 42] && $ids.filter(x, x == 42).size() == 1
        [41, 42].exists(x, x == $text) && $byId.exists(k, k == 42) && [$text].all(x, [x].all(y, y == 42))
        $?text.orValue(0) == 42 && $?text == optional.of(42) && $?text.optMap(x, x == 42).value()
        $ids[1] == 42 && event['data']['text'] == 42 && {'k': $text}.k == 42 && .event.id == 7
        (true ? $text : '') == 42 && dyn($text) == 42 && $text.trim() == 42 && size($ids) == '2'
        string($n) == 42 && int($padded) == event.match_key && 'a-42'.split('-')[1] == $n",
    );
}

#[test]
fn long_numbers_are_never_equal_by_rounding() {
    assert_true(
        "$id == '9007199254740993' && $id != '9007199254740992' && $id != 9007199254740992.0
        $id > 9007199254740992.0 && !($id in [9007199254740992.0]) && $id > '9007199254740992'
        $long != $next && $long < $next && $next - $long == 1 && [$long] != [$next] && $long == $long
        $long == '123456789012345678901234567890123456789012345' && $next != string($long)
        $long in {'123456789012345678901234567890123456789012345': 0} && !($next in [$long])
        string($long) < string($next) && $long % 10 == 5 && -$long > -$next
        $near != 0.1 && $near > $tax && $near == '0.10000000000000001'",
    );
}

#[test]
fn numbers_and_instants_in_text_are_ordered_as_such() {
    assert_true(
        "$amount < context.money && $amount < 100 && 100.5 > $amount && $amount < '100' && $n < '100'
        context.money <= '120.5' && context.money >= '120.5' && $minus < '-5' && $padded > '9'
        $ids.all(x, x < '100') && event.match_key < 100 && decimal($amount) < context.money
        $at < context.due && $at < event.time && event.time > context.due && $at <= '2026-03-01T09:00:00Z'
        context.due < '2026-03-01T09:30:00.5Z' && context.due < '9999-12-31T23:59:59+00:00'
        event.time == '2026-03-01T11:00:00+01:00' && $at == timestamp('2026-03-01T09:00:00Z')
        event.time > '2026-03-01T09:59:59Z' && context.due < '2026-03-01T09:30:01Z'
        $list[0] < 'b' && $text < 'a' && $at > '2026-03-01' && $text > '100 m'",
    );
    assert_eq!(outcome("$list[0] < 1"), Err("`<` cannot take string and int".into()));
    assert_eq!(outcome("event.time > $text"), Err("`>` cannot take timestamp and string".into()));
}

#[test]
fn division_keeps_the_remainder() {
    assert_true(
        "$paid / 100 == 0.9 && 45 / $paid == 0.5 && $paid / -4 == -22.5 && size($list) / 2 == 1.5
        int($paid / 7) == 12 && int(-$paid / 7) == -12 && uint($paid / 7) == 12u && $paid % 7 == 6
        int($text) / 4 == 10 && $ids.map(x, int(x) / int(2)) == [3, 21] && int($text) / 4 + 0.1 == 10.1
        int($text) / (2 * 2) == 10 && (int($text) + 3) / 4 / 2 == 5 && (int($text) + $paid) / 8 == 16.5
        int($text) / 4.0 == 10.5 && int($text) / context.total == 0.42 && size($ids) / 4 == 0.5
        context.total / 3 * 3 == 100 && $paid / 270 * 300 >= 100 && int(context.total / 3 * 3) == 100
        $long / 7 * 7 == $long && $long / -7 < 0 && int($next / $long) == 1 && $paid / 7 > 12.857",
    );
    for filter in ["$paid / 0 > 1", "$net / $zero > 1", "$long % 0.0 > 1"] {
        assert_eq!(outcome(filter), Err("it divides by zero".into()), "{filter}");
    }
}

#[test]
fn fractions_are_exact() {
    assert_true(
        "$net + $tax == 0.8 && $tax + 0.2 == 0.3 && $tax * 3 == 0.3 && context.gross - $net == $tax
        $net * 0.9 == 0.63 && $net / $tax == 7 && $net % $tax == 0 && -$net % 0.3 == -0.1
        $tiny * 3 == 3e-7 && $near - $tax == 1e-17 && $tax * 1e300 * 1e-300 == 0.1
        double($amount) * 1.1 == 108.9 && [$net].all(x, x + 0.1 == 0.8) && $net + $tax == '0.8'
        $net + double('inf') > $long && decimal($net + $tax) + $tax * 2 == 1",
    );
}

#[test]
fn functions_take_the_results_of_arithmetic() {
    assert_true(
        "type(context.total / 4) == int && type($paid / 4) == double && type($net) == double
        type($long) == double && type($net + $tax) == double && double($net + $tax) == 0.8
        string(context.total / 4).size() == 2 && string($net + $tax) + '' == '0.8' && int($net * 10) == 7
        string($price * 2) + 'x' == '241x' && string(context.total / 3) + 'x' == '33.333333333333336x'
        '%.2f %s %d %s'.format([$paid / 7, $net + $tax, $paid / 9, [$net * 2]]) == '12.86 0.8 10 [1.4]'
        '%s'.format([$long]) == string($long) && '%.1f'.format([decimal($amount)]) == '99.0'
        $list[$paid / 45] == 'c' && $list[$tax * 10] == 'b' && $list[?$tax * 20].value() == 'c'
        timestamp($paid / 60) - timestamp(1) == duration('500ms') && !$list[?$net].hasValue()
        !optional.ofNonZeroValue($net - $net).hasValue() && optional.ofNonZeroValue($near).hasValue()",
    );
    assert!(outcome("int($long) > 0").unwrap_err().contains("too large"));
}

#[test]
fn literals_among_themselves_are_plain_cel() {
    for filter in [
        "7 / 2 == 3 && '1' != 1 && '99' > '120' && 0.1 + 0.2 != 0.3 && !(1 in ['1'])",
        "[7].all(x, x / 2 == 3) && [7].all(event, event / 2 == 3) && !(1 in {'1': 0})",
        "!{'1': 0}[?1].hasValue() && decimal(1) != '1' && 1.0 / 0.0 > 1e308",
        "'2026-03-01T11:00:00+02:00' > '2026-03-01T10:00:00Z'",
        "event.data == 7 / 2 && [event.data].all(x, '1' != 1) && ['1'].all(x, x != 1)",
    ] {
        assert_eq!(verdict(filter, "3"), Ok(true), "{filter}");
    }
}

#[test]
fn a_huge_exponent_is_never_written_out() {
    assert_true("$huge > 1e308 && $huge > '5' && $huge != 1 && $speck < $tiny && $speck + 1 == 1");
    let product = format!("{} > 0", ["$long"; 10].join(" * "));
    for filter in ["$huge > '2e999999999'", "$tax * 1e-300 * 1e-300 > 0", &product] {
        assert!(outcome(filter).unwrap_err().contains("400 digits"), "{filter}");
    }
}

#[test]
fn comparing_long_numbers_is_paid_for() {
    let numbers = vec![format!("1{}1", "0".repeat(200)); 3000].join(",");
    let data = format!(r#"{{"one":1{},"all":[{numbers}]}}"#, "0".repeat(201));
    let outcome = verdict("event.data.one in event.data.all", &data);
    assert_eq!(outcome, Err("it takes more than 1000000 steps".into()));
}

#[test]
fn a_computed_value_is_written_with_the_digits_that_it_needs() {
    let value = r#"{"total":100,"net":0.7,"id":"42","long":12345678901234567890123}"#;
    let parts = [("value", value), ("key", r#""42""#), ("headers", r#"{"n":"99"}"#)];
    for (source, expected) in [
        ("[value.total / 4, value.total / 8, value.total * 0.07]", "[25,12.5,7]"),
        ("[value.net + 0.1, value.net - 0.7, value.net * -1000]", "[0.8,0,-700]"),
        ("[value.total / 3, value.long + 1]", "[33.333333333333336,12345678901234567890124]"),
        ("'part-' + string(value.total / 4)", r#""part-25""#),
        ("[value.id == 42, key == 42, headers.n < '120', 7 / 2]", "[true,true,true,3]"),
    ] {
        assert_eq!(compute(source, &parts), Ok(Some(expected.into())), "{source}");
    }
}

#[test]
fn a_mapping_may_read_the_name_of_the_schema() {
    let source = "schema == null ? 'none' : schema";
    assert_eq!((vet_computed(source), record_parts(source)), (Ok(()), vec!["schema"]));
    for (schema, expected) in [("null", r#""none""#), (r#""shop.Order""#, r#""shop.Order""#)] {
        assert_eq!(compute(source, &[("schema", schema)]), Ok(Some(expected.into())));
    }
}
