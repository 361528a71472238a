use crate::base::*;
use crate::rules::fixture::*;
use crate::rules::*;

/// The match keys of the reported events, and those of the missing wait records.
fn lists(report: &Report) -> (String, String) {
    (
        report.events.iter().map(|(key, _)| &*key.match_key).collect(),
        report.missing.iter().map(|record| &*record.key.match_key).collect(),
    )
}

#[test]
fn a_completion_has_the_earliest_events_that_were_needed_oldest_first() {
    let events = [("a", 21_000), ("b", 21_000), ("c", 20_000), ("d", 22_000)];
    let case = need(Need::Quorum(2), &["a", "b", "c", "d"]).after(&events).settled();
    let report = case.completion();
    assert_eq!(lists(&report), ("ca".into(), "bd".into()));
    assert_eq!((report.outcome, report.time), (Some(Outcome::Satisfied), Timestamp(21_000)));
    assert_eq!(report.next_since(), Timestamp(21_001));
}

#[test]
fn a_cancelled_activity_has_only_the_events_from_before_the_cancel() {
    let events = [("a", 19_999), ("b", 20_000), ("c", 20_001), ("x", 20_000)];
    let case = all(&["a", "b", "c"]).cancel_on(&["x"]).after(&events).settled();
    let report = case.completion();
    assert_eq!(lists(&report), ("a".into(), "bc".into()));
    assert_eq!((report.cancelled_by, report.reason), (Some((&key("x"), &event(20_000))), None));
}

#[test]
fn a_reason_is_given_only_if_the_cancel_won() {
    for (time, reason) in [(20_000, Some("asked")), (20_001, None)] {
        let case = all(&["a"]).after(&[("a", 20_000)]).give(cancel(time, "asked")).settled();
        assert_eq!(case.completion().reason.map(Text::as_str), reason);
    }
}

#[test]
fn a_notice_shows_the_activity_as_it_stood_when_the_notice_was_due() {
    let events = [("a", 25_000), ("b", 25_001), ("c", 30_001)];
    let case = all(&["a", "b", "c"]).notice(30_000).reminders(&[5_000]).after(&events).settled();
    let reports = case.reports();
    for (place, time, events, missing) in [(0, 25_000, "a", "bc"), (1, 30_000, "ab", "c")] {
        assert_eq!((reports[place].outcome, reports[place].time), (None, Timestamp(time)));
        assert_eq!(lists(&reports[place]), (events.into(), missing.into()));
    }
}

#[test]
fn a_completion_is_never_dated_before_the_registration() {
    let case = all(&["a"]).lookback(5_000).after(&[("a", 6_000)]).settled();
    let report = case.completion();
    assert_eq!((report.time, report.next_since()), (REGISTERED, Timestamp(6_001)));
}

#[test]
fn without_events_the_next_round_starts_where_this_one_did() {
    let case = all(&[]).and_where("a", "true").lookback(5_000).deadline(30_000).case().settled();
    let report = case.completion();
    assert_eq!(report.next_since(), Timestamp(5_000));
    let missing = Vec::from_iter(report.missing.iter().map(|record| (record.key, record.filter)));
    assert_eq!(missing, [(&key("a"), Some("true"))]);
}

#[test]
fn a_missing_record_has_its_first_filter_error_whatever_the_order_of_reading() {
    // Those before `since` and after the mark, or after the report's time, are nobody's concern.
    let events = [(9_999, "{}"), (11_000, r#"{"n":"x"}"#), (12_000, "{}"), (13_000, r#"{"n":1}"#)];
    let error_by = |end: i64, order: &[usize]| {
        let mut case = all(&["b"]).and_where("a", "event.data.n > 0").case();
        for &(time, data) in order.iter().map(|&place| &events[place]) {
            case = case.show("a", &[event_with(time, data)]);
        }
        let case = case.give(cancel(end, "asked")).settled();
        let error = case.completion().missing[1].error.cloned();
        error.map(|error| (error.time.0, error.message))
    };
    let first = "`>` cannot take string and int";
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]] {
        assert_eq!(error_by(12_500, &order), Some((11_000, first.to_owned())));
        assert_eq!(error_by(10_500, &order), None);
    }
}
