use serde_json::{Value, json};

use crate::base::*;
use crate::rules::fixture::*;
use crate::rules::*;

const SECOND: i64 = 1000;

/// Its offset is its time.
fn at(time: i64, data: Value) -> Occurrence {
    Occurrence { source: source(time), ..event_with(time, &data.to_string()) }
}

/// The outcome, its time, and the times of the events that it reports.
fn ending(case: &Case) -> Option<(&'static str, i64, Vec<i64>)> {
    let report = case.reports().pop()?;
    let events = report.events.iter().map(|(_, event)| event.time.0).collect();
    Some((report.outcome?.as_str(), report.time.0, events))
}

/// The same in either order of reading.
fn ending_of(
    fields: Value,
    events: &[(&str, Occurrence)],
) -> Option<(&'static str, i64, Vec<i64>)> {
    let [forwards, backwards] = [events.iter().collect::<Vec<_>>(), events.iter().rev().collect()]
        .map(|order| {
            let show = |case: Case, (name, event): &(&str, Occurrence)| {
                case.show(name, std::slice::from_ref(event))
            };
            ending(&order.into_iter().fold(Case::of(fields.clone()), show).settled())
        });
    assert_eq!(forwards, backwards);
    forwards
}

fn kept(case: &Case) -> usize {
    case.activity().slots.iter().map(|slot| slot.marks.len()).sum()
}

#[test]
fn a_repeated_id_counts_once_unless_its_origin_differs() {
    let with_id =
        |time, origin| ("a", Occurrence { id: Some("1".into()), origin, ..at(time, json!(0)) });
    let twice = json!({"events": [record("a", json!({"count": 2}))]});
    assert_eq!(ending_of(twice.clone(), &[with_id(11_000, 0), with_id(12_000, 0)]), None);
    let ended = ending_of(twice, &[with_id(11_000, 0), with_id(12_000, 0), with_id(13_000, 5)]);
    assert_eq!(ended, Some(("satisfied", 13_000, vec![11_000, 13_000])));
}

#[test]
fn distinct_takes_a_number_and_its_text_for_one_value_and_ignores_events_without_any() {
    let values = [
        json!({"v": 7}),
        json!({"v": "7"}),
        json!({"v": 7.0}),
        json!({}),
        json!({"v": null}),
        json!({"v": ""}),
        json!({"v": [7, 1]}),
    ];
    let events = Vec::from_iter((11_000..).zip(values).map(|(time, data)| ("a", at(time, data))));
    let two = json!({"events": [record("a", json!({"count": 2, "distinct": "event.data.v"}))]});
    assert_eq!(ending_of(two, &events), Some(("satisfied", 11_006, vec![11_000, 11_006])));
}

#[test]
fn a_sum_is_exact_and_counts_numbers_in_strings() {
    let sum = |at_least: Value| json!({"context": "0.3", "events": [record("a", json!({"sum": "event.data", "at_least": at_least}))]});
    let events = [
        ("a", at(11_000, json!(0.1))),
        ("a", at(11_500, json!("many"))),
        ("a", at(12_000, json!("0.2"))),
    ];
    for at_least in [json!("context"), json!(0.3)] {
        assert_eq!(
            ending_of(sum(at_least), &events),
            Some(("satisfied", 12_000, vec![11_000, 12_000]))
        );
    }
    assert_eq!(ending_of(sum(json!(0.30000000000000004)), &events), None);
}

#[test]
fn the_expressions_of_a_record_mean_what_a_person_reads() {
    let events = [
        ("a", at(11_000, json!({"n": 1, "net": 0.7, "by": "42"}))),
        ("a", at(12_000, json!({"n": 1, "net": 0.7, "by": 42}))),
        ("a", at(13_000, json!({"n": 0, "net": 0.6, "by": 7}))),
    ];
    for (fields, met_at) in [
        (json!({"sum": "event.data.n / 2", "at_least": 1}), 12_000),
        (json!({"sum": "event.data.net + 0.1", "at_least": 0.8}), 11_000),
        (json!({"sum": "event.data.net", "at_least": "context / 30"}), 12_000),
        (json!({"count": 2, "distinct": "event.data.by == context"}), 13_000),
        (json!({"count": 2, "distinct": "(event.data.n + 2) / 2"}), 13_000),
        (json!({"latest": true, "where": "event.data.by != context"}), 13_000),
    ] {
        let ending =
            ending_of(json!({"context": 42, "events": [record("a", fields.clone())]}), &events);
        assert_eq!(ending.map(|(_, time, _)| time), Some(met_at), "{fields}");
    }
}

#[test]
fn a_long_sum_keeps_its_last_hundred_events() {
    let mut case =
        Case::of(json!({"events": [record("a", json!({"sum": "1", "at_least": 5000}))]}));
    let events = Vec::from_iter((0..5000).map(|n| at(11_000 + n, json!(n))));
    for batch in events.chunks(250) {
        assert_eq!(ending(&case), None);
        case = case.show("a", batch);
        case = case.through(batch[249].time.0);
        assert!(kept(&case) <= 101, "{}", kept(&case));
    }
    assert_eq!(ending(&case), Some(("satisfied", 15_999, Vec::from_iter(15_900..16_000))));
}

#[test]
fn any_number_of_heartbeats_are_kept_as_one() {
    let mut case = Case::of(json!({"events": [{"quiet": "5m", "events": [plain("a")]}]}));
    for batch in 0..20 {
        let beats =
            Vec::from_iter((0..1000).map(|n| at(11_000 + (batch * 1000 + n) * SECOND, json!(0))));
        case = case.show("a", &beats).through(beats[999].time.0);
        assert_eq!((kept(&case), case.timeline.events.len()), (1, 0));
    }
    let last = 11_000 + 19_999 * SECOND;
    let case = case.through(last + 300 * SECOND - 1);
    assert_eq!(ending(&case), None);
    let case = case.through(last + 300 * SECOND);
    assert_eq!(ending(&case), Some(("satisfied", last + 300 * SECOND, vec![last])));
}

#[test]
fn no_form_keeps_more_events_the_more_it_has_seen() {
    let green =
        json!({"latest": true, "where": "event.data > 0", "distinct": "event.data", "count": 3});
    for member in [
        json!({"need": "sequence", "events": [plain("never"), plain("a"), plain("b")]}),
        json!({"need": "sequence", "events": [plain("a"), {"quiet": "1s", "events": [plain("b")]}, plain("never")]}),
        json!({"quiet": "3s", "events": [plain("a"), plain("b")]}),
        json!({"events": [plain("never"), {"quiet": "1s", "events": [plain("a")]}]}),
        record("a", json!({"count": 3, "distinct": "event.data"})),
        record("a", green),
    ] {
        let mut case = Case::of(json!({"events": [member]}));
        for round in 0..500 {
            let time = 11_000 + round * 4 * SECOND;
            case = case.show("a", &[at(time, json!(round % 2))]);
            case = case.show("b", &[at(time + 2 * SECOND, json!(0))]);
            case = case.through(time);
            assert!(kept(&case) <= 4 && ending(&case).is_none(), "{member}");
        }
        let activity = case.activity();
        assert_eq!(
            activity.head.data_size,
            activity.slots.iter().map(|slot| slot.data_size()).sum::<u64>()
        );
    }
}

#[test]
fn checks_that_were_never_green_together_do_not_satisfy() {
    let green = |name| record(name, json!({"latest": true, "where": "event.data"}));
    let history = [
        ("a", 11_000, true),
        ("a", 12_000, false),
        ("b", 13_000, true),
        ("b", 14_000, false),
        ("a", 15_000, true),
    ];
    let events = history.map(|(name, time, passes)| (name, at(time, json!(passes))));
    assert_eq!(ending_of(json!({"events": [green("a"), green("b")]}), &events), None);
}

#[test]
fn a_step_whose_event_breaks_the_tolerance_still_finds_what_followed_and_no_false_quiet() {
    let quiet = json!({"quiet": "4s", "events": [plain("b")]});
    for (second, expected) in [(plain("b"), 19_000), (quiet, 23_000)] {
        let mut case = Case::of(json!({"need": "sequence", "events": [plain("a"), second]}));
        case = case.show("b", &[at(13_000, json!(0)), at(19_000, json!(0))]);
        case = case.through(30_000);
        case = case.show("a", &[at(11_000, json!(0))]);
        case = case.through(30_000);
        assert_eq!(ending(&case), Some(("satisfied", expected, vec![11_000, 19_000])));
    }
}

#[test]
fn latest_says_when_it_has_too_many_values() {
    let green = record("a", json!({"latest": true, "where": "true", "distinct": "event.data"}));
    let events = Vec::from_iter((0..1001).map(|n| at(11_000 + n, json!(n))));
    let case = Case::of(json!({"events": [green, plain("never")]})).show("a", &events).settled();
    let slots = &case.activity().slots;
    let slot = slots.get(slots.with_key(&key("a"))[0]).unwrap();
    assert_eq!((slot.marks.len(), slot.error.as_ref().unwrap().time.0), (1000, 12_000));
}

#[test]
fn a_tree_that_is_bad_or_can_never_be_met_is_refused_with_the_path_to_the_fault() {
    let second = |member: Value| json!({"events": [plain("x"), {"events": [plain("y"), member]}]});
    let deep = (0..8).fold(plain("a"), |inner, _| json!({"events": [inner]}));
    let many = |count: i32, more: Value| json!({"events": Vec::from_iter((0..count).map(|n| record(&n.to_string(), more.clone())))});
    for (fields, words) in [
        (
            second(json!({"need": 2, "events": [plain("a"), plain("a")]})),
            "events[1].events[1].events has 1 distinct members and needs 2",
        ),
        (second(json!({"need": "any", "events": []})), "can never be met"),
        (
            second(json!({"need": "sequence", "events": []})),
            "events[1].events[1]: a sequence without",
        ),
        (
            second(record("a", json!({"cuont": 2}))),
            r#"events[1].events[1]: an entry of events or cancel_on has no field "cuont"; did you mean "count""#,
        ),
        (second(record("a", json!({"count": 0}))), "a number from 1"),
        (second(record("a", json!({"count": 1001}))), "at most 1000"),
        (second(record("a", json!({"count": 2, "latest": true}))), "add distinct"),
        (
            second(record("a", json!({"count": 2, "distinct": "event.match_key"}))),
            "the same for every event",
        ),
        (second(record("a", json!({"distinct": "event.raisedBy"}))), "raised_by"),
        (second(record("a", json!({"sum": "event.data"}))), "add at_least"),
        (second(record("a", json!({"sum": "1", "at_least": 1, "count": 2}))), "both sum and count"),
        (
            second(record("a", json!({"sum": "1", "at_least": "context.total"}))),
            "context has no field",
        ),
        (second(record("a", json!({"sum": "1", "at_least": "'much'"}))), "cannot read"),
        (second(record("a", json!({"quiet": "1s"}))), "move it into events"),
        (second(json!({"quiet": "0s"})), "at least 1ms"),
        (second(json!({"quiet": "1s", "need": "any"})), "both need and quiet"),
        (second(json!({"quiet": "1s", "events": [{"quiet": "1s"}]})), "plain wait records"),
        (
            json!({"events": [], "cancel_on": [{"need": "all"}]}),
            "cancel_on[0]: need goes with events",
        ),
        (json!({"events": [deep]}), "nested more than 8 deep"),
        (many(1001, json!({"name": "n"})), "may have 1000"),
        (
            json!({"events": [{"event_class": "A", "event_type": "B", "match_keys": Vec::from_iter(0..5000), "count": 2}]}),
            "more than 1000 members",
        ),
        (many(11, json!({"count": 1000})), "add up to 11000"),
        (
            json!({"need": "sequence", "events": [{"quiet": "1h"}, {"quiet": "1s"}], "deadline": {"after": "1h"}}),
            "at least 1h 1s",
        ),
        (json!({"events": [], "cursor": "AAAA"}), "the whole next_cursor"),
    ] {
        let refusal = create_at(0, fields).unwrap_err();
        assert!(refusal.message.contains(words), "{words}: {refusal}");
    }
}

#[test]
fn the_identity_of_a_tree_depends_on_the_order_of_steps_alone() {
    let digest = |need: &str, members: [Value; 2]| {
        create_at(0, json!({"events": [{"need": need, "events": members}]})).unwrap().head.digest
    };
    let (a, b) = (|| record("a", json!({"count": 2})), || plain("b"));
    assert_eq!(
        digest("any", [a(), b()]),
        digest("any", [record("b", json!({"count": 1, "latest": false})), a()])
    );
    let others = [
        digest("any", [a(), b()]),
        digest("all", [a(), b()]),
        digest("all", [plain("a"), b()]),
        digest("sequence", [a(), b()]),
        digest("sequence", [b(), a()]),
    ];
    assert_eq!(std::collections::HashSet::from(others).len(), 5);
}

/// The cursor after a round at `time` that is shown `events` in this order, and the events it used.
fn round(
    time: i64,
    cursor: Option<&str>,
    members: Value,
    events: &[(&str, Occurrence)],
) -> Result<(String, Vec<Source>), Refusal> {
    let activity = create_at(time, json!({"need": "any", "events": members, "cursor": cursor}))?;
    let show = |case: Case, (name, event): &(&str, Occurrence)| {
        case.show(name, std::slice::from_ref(event))
    };
    let case =
        events.iter().fold(Case::default().give(registration(activity)), show).through(90_000_000);
    let report = case.activity().report("a", &MessageKind::Completion);
    let used = report.events.iter().map(|(_, event)| event.source.clone()).collect();
    Ok((report.next_cursor.map(|cursor| cursor.to_string()).unwrap_or_default(), used))
}

#[test]
fn a_loop_takes_each_of_three_events_with_one_timestamp_even_if_it_read_the_last_one_first() {
    let events = [0, 1, 2].map(|number| {
        let partition = Partition { number, ..source(0).partition };
        ("a", Occurrence { source: Source { partition, offset: 5 }, ..event(11_000) })
    });
    for members in [json!([plain("a")]), json!([record("a", json!({"where": "true"}))])] {
        let (mut cursor, mut used) = round(10_000, None, members.clone(), &events[2..]).unwrap();
        for _ in 0..3 {
            let (next, more) = round(12_000, Some(&cursor), members.clone(), &events).unwrap();
            (cursor, used) = (next, [used, more].concat());
        }
        assert_eq!(Vec::from_iter(used.iter().map(|source| source.partition.number)), [2, 0, 1]);
    }
}

#[test]
fn a_cursor_resumes_other_keys_where_the_round_began_and_is_refused_if_events_may_be_gone() {
    const HOUR: i64 = 3600 * SECOND;
    let (a, b) = (("a", at(2 * HOUR, json!(0))), ("b", at(10_500, json!(0))));
    let (cursor, _) =
        round(10_000, None, json!([plain("a")]), &[("a", at(11_000, json!(0)))]).unwrap();
    assert_eq!(
        round(12_000, Some(&cursor), json!([plain("b")]), &[b]).unwrap().1,
        [source(10_500)]
    );

    // After two hours, the round knows that `b` has had no event. Of `c` it knows nothing.
    let (cursor, _) = round(10_000, None, json!([plain("a"), plain("b")]), &[a]).unwrap();
    let next = |time, name| {
        round(time, Some(&cursor), json!([plain(name)]), &[]).map(drop).map_err(|r| r.code)
    };
    let refused = Err(Code::LimitExceeded);
    assert_eq!([next(3 * HOUR, "a"), next(3 * HOUR, "b")], [Ok(()), Ok(())]);
    assert_eq!(
        [next(3 * HOUR + 1, "a"), next(3 * HOUR + 1, "b"), next(2 * HOUR, "c")],
        [refused; 3]
    );
}

#[test]
fn a_flat_round_leaves_the_next_an_earlier_event_that_it_had_not_read_but_none_that_it_passed() {
    let elsewhere = Source { partition: Partition { number: 7, ..source(0).partition }, offset: 0 };
    let unread = ("a", Occurrence { source: elsewhere.clone(), ..at(30_000, json!(1)) });
    let events = [("a", at(20_000, json!(0))), ("a", at(600_000, json!(1))), unread];
    let (cursor, _) =
        round(10_000, None, json!([record("a", json!({"where": "event.data > 0"}))]), &events[..2])
            .unwrap();
    assert_eq!(round(600_000, Some(&cursor), json!([plain("a")]), &events).unwrap().1, [elsewhere]);
}

#[test]
fn a_healthy_loop_outlasts_the_event_window() {
    const HOUR: i64 = 3600 * SECOND;
    let picky = |least: u8| record("b", json!({"where": format!("event.data > {least}")}));
    let mut cursor = None;
    // Each round takes two hours, and turns down an event of `b`.
    for hour in [0, 2, 4] {
        let end = (hour + 2) * HOUR;
        let events = [("b", at(hour * HOUR + 1, json!(0))), ("a", at(end, json!(0)))];
        let (next, used) =
            round(hour * HOUR, cursor.as_deref(), json!([plain("a"), picky(0)]), &events).unwrap();
        assert_eq!(used, [source(end)]);
        cursor = Some(next);
    }
    let next = |members| round(6 * HOUR, cursor.as_deref(), members, &[]).map_err(|r| r.code).err();
    assert_eq!(next(json!([picky(1)])), Some(Code::LimitExceeded));

    let both = json!([record("a", json!({"name": "n"})), plain("b")]);
    let events = [("a", at(2 * HOUR, json!(0))), ("b", at(2 * HOUR + 9, json!(0)))];
    let (cursor, _) = round(0, None, both.clone(), &events).unwrap();
    assert_eq!(round(2 * HOUR, Some(&cursor), both, &events).unwrap().1, [source(2 * HOUR + 9)]);

    let quiet = json!([{"quiet": "2h", "events": [plain("a")]}]);
    let (cursor, _) = round(0, None, quiet.clone(), &[("a", at(5, json!(0)))]).unwrap();
    assert!(round(2 * HOUR + 5, Some(&cursor), quiet, &[]).is_ok());
}

#[test]
fn a_key_that_is_new_to_a_loop_starts_where_the_last_round_began() {
    let events = [("b", 11_000), ("a", 12_000), ("b", 13_000), ("a", 14_000)]
        .map(|(name, time)| (name, at(time, json!(0))));
    let (first, _) = round(10_000, None, json!([plain("a")]), &events).unwrap();
    let (second, _) = round(12_000, Some(&first), json!([plain("a")]), &events).unwrap();
    assert_eq!(
        round(14_000, Some(&second), json!([plain("b")]), &events).unwrap().1,
        [source(13_000)]
    );
}

#[test]
fn a_long_sum_still_tells_a_repeat_from_a_late_event() {
    let mut case = Case::of(json!({"events": [record("a", json!({"sum": "1", "at_least": 301}))]}));
    let paid = |n: i64, time, offset| Occurrence {
        id: Some(n.to_string().into()),
        source: source(offset),
        ..event(time)
    };
    case = case.show("a", &Vec::from_iter((0..300).map(|n| paid(n, 11_000 + n, n))));
    case = case.through(20_000);
    assert_eq!(kept(&case), 100);

    case = case.show("a", &[paid(0, 21_000, 300)]);
    case = case.through(30_000);
    assert_eq!(ending(&case), None);

    case = case.show("a", &[paid(300, 11_005, 301)]);
    case = case.through(30_000);
    assert_eq!(ending(&case).map(|(_, time, _)| time), Some(11_299));
}

#[test]
fn events_that_fail_latest_leave_room_for_the_data_of_one_that_passes() {
    let mut case = Case::of(
        json!({"events": [record("a", json!({"latest": true, "where": "event.data[0]"}))]}),
    );
    let check = |n: i64| at(11_000 + n, json!([n == 39, "x".repeat(30_000)]));
    case = case.show("a", &Vec::from_iter((0..40).map(check)));
    assert_eq!(case.settled().completion().events[0].1, &check(39));
}
