use crate::base::*;
use crate::rules::fixture::*;
use crate::rules::*;

fn refusal(wait: &Wait, rules: &Rules) -> Option<Code> {
    wait.create(rules).err().map(|refusal| refusal.code)
}

#[test]
fn equal_wait_records_merge_and_another_filter_makes_another() {
    let wait = all(&["a", "b", "a"]).and_where("a", "true").and_where("a", "false");
    let activity =
        wait.and_where("b", "true").and_where("a", "true").cancel_on(&["a", "a"]).activity();
    let slots = activity.slots.iter().map(|slot| (&*slot.key.match_key, activity.filter(slot)));
    let (yes, no) = (Some("true"), Some("false"));
    assert_eq!(
        Vec::from_iter(slots),
        [("a", None), ("b", None), ("a", yes), ("a", no), ("b", yes), ("a", None)]
    );
    assert_eq!((activity.head.total, activity.head.slots, activity.filters.len()), (5, 6, 2));
    assert!(activity.head.filtered && !all(&["a"]).activity().head.filtered);
}

#[test]
fn a_need_above_the_number_of_distinct_wait_records_is_refused() {
    for (wait, expected) in [
        (all(&[]), Ok(0)),
        (all(&["a", "b", "a"]).cancel_on(&["x"]), Ok(2)),
        (any(&["a", "b"]), Ok(1)),
        (any(&[]), Err(Code::Invalid)),
        (need(Need::Quorum(2), &["a", "b"]), Ok(2)),
        (need(Need::Quorum(2), &["a", "a"]), Err(Code::Invalid)),
    ] {
        let created = wait.create(&Rules::default());
        assert_eq!(created.map(|a| a.head.need).map_err(|refusal| refusal.code), expected);
    }
}

#[test]
fn max_wait_records_bounds_events_and_cancel_on_together() {
    let limits = Limits { wait_records: 3, ..Limits::default() };
    let rules = Rules { limits, ..Rules::default() };
    assert_eq!(refusal(&all(&["a", "b", "a"]).cancel_on(&["x"]), &rules), None);
    assert_eq!(
        refusal(&all(&["a", "b"]).cancel_on(&["x", "y"]), &rules),
        Some(Code::LimitExceeded)
    );
}

#[test]
fn an_activity_has_at_most_256_different_filters() {
    for (count, expected) in [(256, None), (257, Some(Code::LimitExceeded))] {
        let wait = (0..count).fold(all(&[]), |wait, n| wait.and_where("a", &format!("{n} > 0")));
        assert_eq!(refusal(&wait, &Rules::default()), expected);
    }
}

#[test]
fn since_reaches_back_no_further_than_the_event_window() {
    let rules =
        Rules { event_window: Millis(5_000), default_lookback: Millis(300), ..Rules::default() };
    for (since, expected) in [
        (None, Ok(9_700)),
        (Some(Since::Lookback(Millis(0))), Ok(10_000)),
        (Some(Since::Lookback(Millis(5_000))), Ok(5_000)),
        (Some(Since::Lookback(Millis(5_001))), Err(Code::LimitExceeded)),
        (Some(Since::Instant(Timestamp(5_000))), Ok(5_000)),
        (Some(Since::Instant(Timestamp(4_999))), Err(Code::LimitExceeded)),
        (Some(Since::Instant(Timestamp(60_000))), Ok(60_000)),
    ] {
        let mut wait = all(&["a"]);
        wait.register.since = since;
        let created = wait.create(&rules);
        assert_eq!(created.map(|a| a.head.since().0).map_err(|r| r.code), expected, "{since:?}");
    }
}

#[test]
fn reminders_after_the_registration_are_kept_in_order_and_a_definition_names_its_own() {
    let mut wait = all(&["a"])
        .due(Due::After(Millis(20_000)), true)
        .reminders(&[1_000, 20_000, 5_000, 19_999, 1_000]);
    let defined = Reminder { before: Millis(5_000), id: Some("chase".into()) };
    wait.waits.reminders.push(defined.clone());
    let deadline = wait.activity().head.deadline.unwrap();
    assert_eq!(deadline.at, Timestamp(30_000));
    assert_eq!(deadline.reminders, [reminder(19_999), defined, reminder(1_000)]);
}

#[test]
fn outcomes_have_their_documented_names() {
    let outcomes = [Outcome::Satisfied, Outcome::Deadline, Outcome::Cancelled];
    assert_eq!(outcomes.map(Outcome::as_str), ["satisfied", "deadline", "cancelled"]);
}

#[test]
fn a_registration_that_hardly_means_what_it_says_has_a_warning() {
    for (wait, expected) in [
        (all(&[]), ""),
        (all(&[]).deadline(20_000), "no-events"),
        (all(&[]).cancel_on(&["a"]), "no-events"),
        (all(&["a", "b"]).cancel_on(&["c", "c"]).deadline(10_000), ""),
        (all(&["a", "a", "a"]), "repeated-record"),
        (any(&["a", "b"]).cancel_on(&["b"]), "also-cancels"),
        (all(&["a"]).deadline(9_999), "no-time"),
        (all(&["a"]).deadline(9_999).lookback(1), ""),
        (all(&["a"]).notice(9_999), ""),
        (all(&["a"]).deadline(20_000).reminders(&[9_999]), ""),
        (all(&["a"]).deadline(20_000).reminders(&[1, 10_000]), "skipped-reminder"),
    ] {
        let codes =
            Vec::from_iter(wait.activity().head.warnings.iter().map(|warning| warning.code()));
        assert_eq!(codes.join(" "), expected, "{:?}", wait.register);
    }
}
