//! What numbers, decimals, strings and patterns give.

use super::tests::{on_service_stack, verdict};
use super::{functions, vet_filter};

const DATA: &str = r#"{"amount":120,"price":30.5,"big":18446744073709551615,"id":9007199254740993,
    "user":"Bob_1","name":"José","paid":"99.00","long":12345678901234567.89,"near":0.10000000000000001,
    "content-type":"x","cents":"LxI=","list":[1,2.5]}"#;

/// Each must be true, and be taken by a registration.
#[track_caller]
fn assert_true(filters: &[&str]) {
    for filter in filters {
        let filter = filter.replace('$', "event.data.");
        let outcome = (verdict(&filter, DATA), vet_filter(&filter, None).err());
        assert_eq!(outcome, (Ok(true), None), "{filter}");
    }
}

#[test]
fn arithmetic_does_not_depend_on_whether_a_number_is_whole() {
    assert_true(&[
        "$amount * 0.9 > 50.0 && $price * 2 > 50 && $amount + $price == 150.5",
        "$amount - $price == 89.5 && 61 / $price == 2 && $amount / 16.0 == 7.5",
        "$price % 2 == 0.5 && $amount % 7.0 == 1 && -$price < 0",
        "$list.map(n, n * 2) == [2, 5]",
        "timestamp(1.5) - timestamp(1) == duration('500ms')",
    ]);
}

#[test]
fn whole_numbers_stay_exact() {
    assert_true(&[
        "int($amount / 7) == 17 && $amount % 7 == 1 && -7 / 2 == -3",
        "$id + 1 == 9007199254740994 && $id > 9007199254740992",
        "$big - 1 == 18446744073709551614u && $big % 10 == 5 && 1u - 2 == -1",
        "type(1u + 1u) == uint && type(1 + 1) == int",
    ]);
    for filter in ["$big + 1", "$id * $id", "1u - 2u", "$big * $big", "9223372036854775807 + 1"] {
        let error = verdict(&filter.replace('$', "event.data."), DATA);
        assert_eq!(error, Err("a result is too large for its type".into()), "{filter}");
    }
}

#[test]
fn a_decimal_is_exact() {
    assert_true(&[
        "decimal(0.1) + decimal('0.2') == decimal('0.30') && decimal(0.1) + 0.2 == 0.3",
        "decimal($paid) < decimal('120.50') && 100 > decimal($paid) && decimal($paid) >= 99.0",
        "99 == decimal($paid) && !(99 != decimal($paid)) && decimal($paid) in [1, 99]",
        "99 in [decimal($paid)] && [1, decimal(2)] == [decimal(1), 2] && decimal(1) != '1'",
        "decimal($long) == decimal('12345678901234567.89') && decimal($big) + 1 > $big",
        "[$long].all(n, decimal(n) % 1 == 0.89)",
        "decimal($cents, 2) == 120.5 && decimal('/w==', 1) == -0.1 && decimal(b'\\x01', -2) == 100",
        "decimal($amount) / 16 == 7.5 && decimal(' 1e3 ') * 2 - 1 == 1999 && -decimal(1) < 0",
        "string(decimal('1.50')) == '1.50' && double(decimal('0.1')) == 0.1 && int(decimal('-1.9')) == -1",
    ]);
    for (filter, cause) in [
        ("decimal('1,50')", "cannot read \"1,50\""),
        ("decimal('1_0')", "cannot read"),
        ("decimal(0.0 / 0.0)", "cannot read"),
        ("decimal(null)", "cannot take null"),
        ("decimal('1e999999999')", "400 digits"),
        ("decimal('AQ==', 999999999)", "400 digits"),
        ("decimal('1e300') + decimal('1e-300')", "400 digits"),
        ("decimal('12.5', 1)", "base64"),
        ("decimal(12050, 2)", "base64"),
        ("decimal(1) / 0", "by zero"),
    ] {
        assert!(verdict(filter, "1").unwrap_err().contains(cause), "{filter}");
    }
}

#[test]
fn a_long_number_is_a_double_that_keeps_its_digits() {
    assert_true(&[
        "$near != 0.1 && 0.1 < $near && -$near < -0.1 && $near * 10 > 1 && !($near in [0.1])",
        "type($near) == double && string($near) == '0.10000000000000001' && int($near) == 0",
        "decimal($near) > 0.1 && double($near) == 0.1 && optional.ofNonZeroValue($near).hasValue()",
    ]);
}

#[test]
fn every_function_works() {
    let filters = [
        "bool('true') && bytes('a') == b'a' && double('1.5') == 1.5 && dyn(1) == 1",
        "int('7') == 7 && uint(7) == 7u && string(7) == '7' && type('') == string && decimal(1) == 1",
        "size($name) == 4 && $name.size() == 4 && matches('a', 'a') && 'ab'.matches('b')",
        "$user.contains('ob') && $user.startsWith('B') && $user.endsWith('1')",
        "event.time.getFullYear() == 2026 && event.time.getMonth() == 2 && event.time.getDate() == 1",
        "event.time.getDayOfYear() == 59 && event.time.getDayOfMonth() == 0",
        "event.time.getDayOfWeek() == 0 && event.time.getHours('Europe/Berlin') == 11",
        "duration('90s').getMinutes() == 1 && event.time.getSeconds() + event.time.getMilliseconds() == 0",
        "timestamp('2026-03-01T10:00:00Z') == event.time",
        "optional.none().or(optional.of(1)).value() == 1 && !optional.ofNonZeroValue(0).hasValue()",
        "$?absent.orValue(2) == 2 && $`content-type` == 'x' && has($`content-type`)",
        "$user.lowerAscii() == 'bob_1' && $name.upperAscii() == 'JOSé' && ' a '.trim() == 'a'",
        "$name.reverse() == 'ésoJ' && $name.charAt(3) == 'é' && '%s=%d'.format(['a', 1]) == 'a=1'",
        "'abab'.indexOf('b') == 1 && 'abab'.indexOf('b', 2) == 3 && 'abab'.lastIndexOf('a') == 2",
        "$name.substring(1) == 'osé' && $name.substring(1, 2) == 'o' && 'aa'.replace('a', 'b', 1) == 'ba'",
        "'a,b'.split(',') == ['a', 'b'] && ['a', 'b'].join('-') == 'a-b' && strings.quote('a') == '\"a\"'",
    ];
    assert_true(&filters);
    for name in functions::names() {
        assert!(filters.concat().contains(&format!("{name}(")), "{name} is not tried");
    }
}

#[test]
fn no_string_function_hides_work_from_the_meter() {
    let text = format!("{:?}", "a".repeat(200_000));
    for filter in [
        "$.replace('a', $) != ''".to_owned(),
        "$.replace('', $) != ''".to_owned(),
        "$.split('').join($) != ''".to_owned(),
        "$.indexOf($.substring(100000) + 'b') == 0".to_owned(),
        "$.lastIndexOf($.substring(100000) + 'b') == 0".to_owned(),
        format!("{}'\"'{} != ''", "strings.quote(".repeat(30), ")".repeat(30)),
        format!("{}${} != ''", "'%x'.format([".repeat(15), "])".repeat(15)),
    ] {
        let outcome = on_service_stack(|| verdict(&filter.replace('$', "event.data"), &text));
        assert_eq!(outcome, Err("it takes more than 1000000 steps".into()), "{filter}");
    }
}

#[test]
fn ordinary_patterns_fit() {
    assert_true(&[
        r"$user.matches('^\\w{3,30}\\z') && $name.matches(r'^\w{3,255}\z') && !'a b'.matches(r'^\w{3}')",
        r"'jö@example.org'.matches(r'^[\w.+-]{1,64}@[\w-]{1,63}(\.[\w-]{1,63}){1,8}\z')",
        r"$name.matches(r'^\p{Lu}\p{Ll}{1,100}\b') && $name.matches('(?i)JOSÉ')",
    ]);
}
