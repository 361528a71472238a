use std::collections::HashSet;

use crate::base::Digest;
use crate::rules::{Command, Limits};
use crate::wire::read_command;

/// `'` stands for a quote, and `AB` for a class and a type.
fn digest(fields: &str) -> Digest {
    let value = format!("{{'command': 'register', 'activity_id': 'a', {fields}}}")
        .replace("AB", "'event_class': 'A', 'event_type': 'B'")
        .replace('\'', "\"");
    match read_command(value.as_bytes(), &Limits::default()) {
        Ok(Command::Register(register)) => register.digest,
        other => panic!("{fields}: {other:?}"),
    }
}

/// The commands in one group say the same, and no two groups do.
const GROUPS: &[&[&str]] = &[
    &[
        "'events': [{AB, 'match_keys': [42, 'x']}]",
        "'events': [{'matchKey': 'x', AB}, {AB, 'match-key': '42'}], 'need': 'all'",
        "'cancel_on': [], 'context': null, 'events': [{AB, 'match_keys': ['x', 42.0, 42]}]",
    ],
    &["'events': [{AB, 'match_keys': ['042', 'x']}]"],
    &["'events': [{AB, 'match_key': 42}], 'cancel_on': [{AB, 'match_key': 'x'}]"],
    &["'events': [{'event_class': 'A', 'event_type': 'Bc', 'match_key': 'd'}]"],
    &["'events': [{AB, 'match_key': 'cd'}]"],
    &["'events': []"],
    &["'events': [], 'need': 'any'", "'events': [], 'need': 1"],
    &["'events': [], 'need': 2"],
    &["'events': [], 'lookback': '0s'"],
    &["'events': [], 'lookback': '60s'", "'events': [], 'lookback': 'PT1M'"],
    &[
        "'events': [], 'since': '1970-01-01T00:01:00Z'",
        "'events': [], 'since': '1970-01-01T01:01:00+01:00'",
    ],
    &[
        "'events': [], 'deadline': {'after': '1m'}",
        "'events': [], 'deadline': {'complete': true, 'after': '60s', 'reminders': []}",
    ],
    &["'events': [], 'deadline': {'at': '1970-01-01T00:01:00Z'}"],
    &["'events': [], 'deadline': {'after': '1m', 'complete': false}"],
    &[
        "'events': [], 'deadline': {'after': '1m', 'reminders': ['1s', '2s']}",
        "'events': [], 'deadline': {'after': '1m', 'reminders': ['2s', '1s', '1000ms']}",
    ],
    &[
        "'events': [], 'context': {'a': [1, {'x': 'ü/', 'y': 2}], 'b': null}",
        r"'events': [], 'context': {'b':null,'\u0061':[1,{'y':2,'x':'\u00fc\/'}]}",
    ],
    &["'events': [], 'context': {'a': [1, {'x': 'ü/', 'y': 2}]}"],
    &["'events': [], 'context': {'a': 'b'}"],
    &["'events': [], 'context': {'b': 'a'}"],
    &["'events': [], 'context': ['a', 'b']"],
    &["'events': [], 'context': ['b', 'a']"],
    &["'events': [], 'context': [['a'], 'b']"],
    &["'events': [], 'context': 1"],
    &["'events': [], 'context': 1.0"],
    &["'events': [], 'context': '1'"],
    &["'definition': 'd'", "'definition': 'd', 'wdos': {'W': null}"],
    &["'definition': 'e'"],
    &["'definition': 'd', 'wdos': {'W': []}"],
    &[
        "'definition': 'd', 'wdos': {'W': {'k': 9007199254740993}, 'L': [{'k': 1}]}",
        "'definition': 'd', 'wdos': {'L': [{'k': 1.0, 'z': null}], 'W': {'k': '9007199254740993'}}",
    ],
    &["'definition': 'd', 'wdos': {'W': {'k': 9007199254740992}, 'L': [{'k': 1}]}"],
];

#[test]
fn digests_are_equal_exactly_when_commands_say_the_same() {
    let mut seen = HashSet::new();
    for group in GROUPS {
        assert!(seen.insert(digest(group[0])), "{}", group[0]);
        for other in &group[1..] {
            assert_eq!(digest(other), digest(group[0]), "{other}");
        }
    }
}

/// Stored digests outlive a release, so these values must never change.
#[test]
fn digests_are_stable() {
    let pinned = [
        "'events': [{AB, 'match_keys': [1, 'x']}], 'need': 2, 'lookback': '5s',
         'context': {'a': [1.0, null, true], 'b': 'ü'}, 'cancel_on': [{AB, 'match_key': 2}],
         'deadline': {'after': '1h', 'reminders': ['1m', '2m']}",
        "'definition': 'd', 'wdos': {'W': {'k': 1, 'n': null}}, 'since': '2026-03-01T10:00:00Z',
         'deadline': {'at': '2026-03-02T10:00:00Z', 'complete': false}",
    ];
    assert_eq!(
        pinned.map(|fields| format!("{:032x}", u128::from_be_bytes(digest(fields)))),
        ["a970b4400f3e395453b8d3cb8805c4d3", "230367d22ad8ac968450947ee506c5b3"]
    );
}
