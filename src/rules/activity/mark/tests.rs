use crate::base::*;
use crate::expr::*;
use crate::rules::fixture::*;
use crate::rules::*;

fn kept(case: &Case, slot: u32) -> Option<&Occurrence> {
    case.activity().slot(slot).unwrap().marks.first().map(|mark| &mark.event)
}

fn time_kept(case: &Case) -> Option<i64> {
    kept(case, 0).map(|mark| mark.time.0)
}

fn error(case: &Case) -> Option<&str> {
    Some(&case.activity().slot(0).unwrap().error.as_ref()?.message)
}

fn near_miss(case: Case) -> Option<i64> {
    case.settled().effects.iter().rev().find_map(|effect| match effect {
        Effect::NearMiss(_, gap) => Some(gap.0),
        _ => None,
    })
}

#[test]
fn an_event_counts_from_since_until_a_completing_deadline() {
    let wait = || all(&["a"]);
    for (wait, time, counts) in [
        (wait(), 9_999, false),
        (wait(), 10_000, true),
        (wait().lookback(3_000), 6_999, false),
        (wait().lookback(3_000), 7_000, true),
        (wait().deadline(30_000), 30_000, true),
        (wait().deadline(30_000), 30_001, false),
    ] {
        let case = wait.after(&[("a", time)]).settled();
        assert_eq!(time_kept(&case), counts.then_some(time), "{time}");
    }
}

#[test]
fn a_slot_keeps_its_earliest_event_even_if_that_is_read_late() {
    for [first, second] in [[20_000, 21_000], [21_000, 20_000], [20_000, 20_000]] {
        let case = all(&["a", "b"]).after(&[("a", first)]).settled();
        let case = case.show("a", &[event(second)]).settled();
        assert_eq!((time_kept(&case), case.activity().head.marked), (Some(20_000), 1));
    }
}

#[test]
fn of_events_with_one_time_the_first_in_kafka_is_kept() {
    let mut case = all(&["a"]).case();
    for (offset, id) in [(5, "second"), (4, "first"), (6, "third")] {
        let event = Occurrence { source: source(offset), id: Some(id.into()), ..event(20_000) };
        case = case.show("a", &[event]);
    }
    assert_eq!(kept(&case.settled(), 0).unwrap().id.as_deref(), Some("first"));
}

#[test]
fn nothing_is_marked_for_another_key_or_after_the_end() {
    let waiting = any(&["a", "b"]).case().settled();
    let ended = any(&["a", "b"]).after(&[("b", 30_000)]).settled();
    for (before, name) in [(waiting, "c"), (ended, "a")] {
        let after = before.clone().show(name, &[event(20_000)]).settled();
        assert_eq!(after.timeline, before.timeline);
    }
}

#[test]
fn an_event_that_misses_since_by_less_than_the_tolerance_is_a_near_miss() {
    for (times, gap) in [
        (&[9_999][..], Some(1)),
        (&[8_001], Some(1_999)),
        (&[8_000], None),
        (&[8_500, 9_500], Some(500)),
    ] {
        let events = Vec::from_iter(times.iter().copied().map(event));
        assert_eq!(near_miss(all(&["a"]).case().show("a", &events)), gap, "{times:?}");
    }
}

#[test]
fn an_event_that_would_have_changed_nothing_is_no_near_miss() {
    let filtered = all(&[]).and_where("a", "event.data == 1");
    for (case, data, gap) in [
        (all(&["a", "b"]).after(&[("a", 20_000)]).settled(), "1", None),
        (filtered.case(), "2", None),
        (filtered.case(), "1", Some(1)),
    ] {
        assert_eq!(near_miss(case.show("a", &[event_with(9_999, data)])), gap);
    }
}

#[test]
fn the_earliest_event_that_passes_the_filter_counts() {
    let case = all(&[]).and_where("a", "event.data >= context").context("5").case();
    let events = [(9_000, "9"), (20_000, "4"), (21_000, "5"), (22_000, "6")];
    let case = case.show("a", &events.map(|(time, data)| event_with(time, data))).settled();
    assert_eq!((time_kept(&case), error(&case)), (Some(21_000), None));
}

#[test]
fn an_error_in_a_filter_counts_as_false_and_the_first_is_reported() {
    let events = [(20_000, "{}"), (20_500, r#"{"a":{}}"#), (21_000, r#"{"a":{"b":true}}"#)];
    let events = events.map(|(time, data)| event_with(time, data));
    for (events, expected) in [(&events[..2], None), (&events[..], Some(21_000))] {
        let case = all(&[]).and_where("a", "event.data.a.b").case().show("a", events).settled();
        assert_eq!(time_kept(&case), expected);
        assert_eq!(error(&case), Some(r#"event.data has no field "a""#));
        assert!(case.effects.contains(&Effect::FilterFailed(source(0))));
    }
}

#[test]
fn a_filter_error_after_the_mark_is_not_kept_in_either_order() {
    let (good, bad) = ([event_with(11_000, r#"{"n":1}"#)], [event_with(12_000, "{}")]);
    for [first, second] in [[&good, &bad], [&bad, &good]] {
        let case = all(&[]).and_where("a", "event.data.n > 0").and_where("b", "true").case();
        assert_eq!(error(&case.show("a", first).show("a", second).settled()), None);
    }
}

#[test]
fn activities_that_share_events_judge_them_by_their_own_filter_and_context() {
    let (key, events) = (key("a"), [event_with(20_000, "1"), event_with(21_000, "2")]);
    let events = KeyEvents::new(&key, &events);
    for (filter, context, expected) in [
        ("event.data == context", "2", Some(21_000)),
        ("event.data == context", "1", Some(20_000)),
        ("event.data == context", "3", None),
        ("event.data != context", "3", Some(20_000)),
    ] {
        let mut case = all(&[]).and_where("a", filter).context(context).case();
        case.timeline.receive_events(&events, None, &case.rules);
        assert_eq!(time_kept(&case.settled()), expected, "{filter} with {context}");
    }
}

#[test]
fn data_is_omitted_past_the_limit_for_an_event_or_for_the_activity() {
    let limits = Limits { event_data_size: 4, activity_data_size: 6, ..Limits::default() };
    let case = Case::under(Rules { limits, ..Rules::default() });
    let mut case = case.give(registration(all(&["a", "b", "c"]).activity()));
    // Each event is earlier than those before it, so it replaces its slot's mark and frees that data.
    for (slot, time, data, fits, total) in [
        (0, 25_000, "12345", false, 0),
        (0, 24_000, "1234", true, 4),
        (1, 23_000, "123", false, 4),
        (1, 22_000, "12", true, 6),
        (0, 21_000, "123", true, 5),
    ] {
        case = case.show(["a", "b"][slot as usize], &[event_with(time, data)]).settled();
        let expected = if fits { Data::Kept(data.into()) } else { Data::Omitted };
        assert_eq!(kept(&case, slot).unwrap().data, expected, "{time}");
        assert_eq!(case.activity().head.data_size, total, "{time}");
    }
}
