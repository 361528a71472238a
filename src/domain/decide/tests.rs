use crate::domain::MessageKind::{Completion, DeadlinePassed};
use crate::domain::Outcome::{Cancelled, Deadline, Satisfied};
use crate::domain::fixture::*;
use crate::domain::*;

fn decide(activity: &mut Activity, progress: Progress) -> Vec<MessageKind> {
    activity.decide(progress, &Rules::default())
}

fn timer(activity: &Activity) -> Option<i64> {
    activity.head.timer(read_to(0), &Rules::default()).map(|due| due.0)
}

/// Checks that the activity does nothing until the frontier is at `due`, and returns what it sends then.
#[track_caller]
fn sends_at(activity: &mut Activity, due: i64) -> Vec<MessageKind> {
    let rules = Rules::default();
    assert_eq!(timer(activity), Some(due));
    assert!(!activity.head.is_decidable(read_to(due - 1), &rules));
    assert_eq!(decide(activity, read_to(due - 1)), []);
    assert!(activity.head.is_decidable(read_to(due), &rules));
    decide(activity, read_to(due))
}

fn outcome(activity: &Activity) -> Option<(Outcome, i64)> {
    match activity.head.state {
        State::Closed { outcome, decided_at, .. } => Some((outcome, decided_at.0)),
        State::Opening | State::Open => None,
    }
}

fn remind(before: i64) -> MessageKind {
    MessageKind::Reminder(reminder(before))
}

#[test]
fn a_record_decides_once_the_frontier_is_within_the_tolerance_of_it() {
    for (mut activity, expected) in [
        (all(&["a", "b"]).after(&[("a", 20_000), ("b", 15_000)]), Satisfied),
        (any(&["a", "b"]).after(&[("b", 25_000), ("a", 20_000)]), Satisfied),
        (all(&["a"]).cancel_on(&["x"]).after(&[("x", 20_000)]), Cancelled),
        (cancelled(all(&["a"]).open(), 20_000), Cancelled),
    ] {
        assert_eq!(sends_at(&mut activity, 18_000), [Completion]);
        assert_eq!(outcome(&activity), Some((expected, 20_000)));
    }
}

#[test]
fn a_deadline_fires_once_the_frontier_is_more_than_the_tolerance_past_it() {
    let mut activity = all(&["a", "b"]).deadline(30_000).after(&[("a", 20_000)]);
    assert_eq!(sends_at(&mut activity, 32_001), [Completion]);
    assert_eq!(outcome(&activity), Some((Deadline, 30_000)));
}

#[test]
fn what_precedes_the_registration_waits_for_cancels_that_precede_it_too() {
    let looking_back = || all(&["a"]).cancel_on(&["x"]).lookback(9_000);
    for (mut activity, expected) in [
        (looking_back().after(&[("a", 1_000)]), Satisfied),
        (looking_back().after(&[("x", 1_000)]), Cancelled),
        (all(&["a"]).deadline(1_000).open(), Deadline),
        (all(&[]).open(), Satisfied),
    ] {
        assert_eq!(sends_at(&mut activity, 8_000), [Completion]);
        assert_eq!(outcome(&activity).unwrap().0, expected);
    }
}

#[test]
fn a_cancel_that_precedes_the_registration_wins_at_once() {
    for activity in [all(&[]).open(), all(&["a"]).lookback(9_000).after(&[("a", 1_000)])] {
        let mut activity = cancelled(activity, 5_000);
        decide(&mut activity, Progress { frontier: Frontier::UNKNOWN, now: REGISTERED });
        assert_eq!(outcome(&activity), Some((Cancelled, i64::MIN)));
    }
}

#[test]
fn an_empty_all_is_satisfied_before_everything_but_such_a_cancel() {
    let activity = closed(cancelled(all(&[]).open(), 10_001));
    assert_eq!(outcome(&activity), Some((Satisfied, i64::MIN + 1)));
}

#[test]
fn the_earliest_cause_wins_and_a_cancel_wins_a_tie() {
    let wait = all(&["a"]).cancel_on(&["x"]).deadline(30_000);
    for (events, expected) in [
        (&[("a", 20_000), ("x", 20_001)][..], (Satisfied, 20_000)),
        (&[("a", 20_000), ("x", 20_000)], (Cancelled, 20_000)),
        (&[("a", 20_000), ("x", 19_999)], (Cancelled, 19_999)),
        (&[("a", 30_000)], (Satisfied, 30_000)),
        (&[("x", 30_000)], (Cancelled, 30_000)),
        (&[("a", 30_001), ("x", 30_001)], (Deadline, 30_000)),
    ] {
        assert_eq!(outcome(&closed(wait.after(events))), Some(expected), "{events:?}");
    }
}

#[test]
fn a_quorum_is_met_by_its_earliest_events_in_whatever_order_they_are_read() {
    let wait = need(Need::Quorum(2), &["a", "b", "c"]);
    let (a, b, c) = (("a", 20_000), ("b", 21_000), ("c", 22_000));
    for events in [[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]] {
        assert_eq!(outcome(&closed(wait.after(&events))), Some((Satisfied, 21_000)), "{events:?}");
    }
}

#[test]
fn unread_events_delay_only_an_outcome_that_they_could_change() {
    let events = [("a", 20_000), ("b", 20_000)];
    let both = || all(&["a", "b"]);
    for (case, mut activity, commands, closes) in [
        ("a plain all", both().after(&events), 18_000, true),
        ("a cancel may be unread", both().after(&events), 17_999, false),
        ("an event is missing", both().after(&events[..1]), 90_000, false),
        ("any has a rival", any(&["a", "b"]).after(&events), 90_000, false),
        ("cancel_on is a rival", both().cancel_on(&["x"]).after(&events), 90_000, false),
        ("a later cancel", cancelled(both().after(&events), 20_001), 18_000, true),
        ("an earlier event would win", cancelled(both().after(&events), 20_000), 90_000, false),
        ("no notice is owed", both().notice(20_000).after(&events), 18_000, true),
        (
            "an earlier event would spare the notice",
            both().notice(19_999).after(&events),
            90_000,
            false,
        ),
    ] {
        let mut progress = read_to(0);
        progress.frontier.commands = Timestamp(commands);
        assert_eq!(activity.head.is_decidable(progress, &Rules::default()), closes, "{case}");
        decide(&mut activity, progress);
        assert_eq!(outcome(&activity), closes.then_some((Satisfied, 20_000)), "{case}");
    }
}

#[test]
fn a_record_from_the_future_is_not_waited_for() {
    let mut activity = any(&["a", "b"]).after(&[("a", 50_000)]);
    let now = Timestamp(20_000);
    assert_eq!(decide(&mut activity, Progress { now, ..read_to(17_999) }), []);
    assert_eq!(decide(&mut activity, Progress { now, ..read_to(18_000) }), [Completion]);
}

#[test]
fn an_activity_with_no_cause_to_end_has_no_timer() {
    let mut activity = all(&["a", "b"]).after(&[("a", 20_000)]);
    assert_eq!(timer(&activity), None);
    assert_eq!(decide(&mut activity, read_to(900_000)), []);
}

#[test]
fn only_an_open_activity_is_decided() {
    let mut opening = all(&["a"]).deadline(30_000).after(&[("a", 20_000)]);
    let closed = closed(opening.clone());
    opening.head.state = State::Opening;
    for mut activity in [opening, closed] {
        assert_eq!(timer(&activity), None);
        assert!(!activity.head.is_decidable(read_to(900_000), &Rules::default()));
        assert_eq!(decide(&mut activity, read_to(900_000)), []);
    }
}

#[test]
fn each_notice_is_sent_once_and_the_wait_goes_on() {
    let mut activity = all(&["a"]).notice(30_000).reminders(&[5_000, 10_000]).open();
    assert_eq!(sends_at(&mut activity, 22_001), [remind(10_000)]);
    assert_eq!(sends_at(&mut activity, 27_001), [remind(5_000)]);
    assert_eq!(sends_at(&mut activity, 32_001), [DeadlinePassed]);
    assert_eq!(timer(&activity), None);
    assert_eq!(decide(&mut activity, read_to(40_000)), []);

    mark(&mut activity, 0, &[event(50_000)]);
    assert_eq!(sends_at(&mut activity, 48_000), [Completion]);
}

#[test]
fn of_reminders_that_fall_due_together_only_the_last_is_sent_and_none_with_a_completion() {
    let completing = all(&["a"]).deadline(30_000).reminders(&[5_000, 10_000]);
    let noticing = all(&["a"]).notice(30_000).reminders(&[5_000, 10_000]);
    for (mut activity, frontier, expected) in [
        (completing.open(), 32_000, vec![remind(5_000)]),
        (completing.open(), 32_001, vec![Completion]),
        (noticing.open(), 32_001, vec![remind(5_000), DeadlinePassed]),
        (noticing.after(&[("a", 30_000)]), 32_001, vec![Completion]),
        (noticing.after(&[("a", 30_001)]), 32_001, vec![DeadlinePassed, Completion]),
        (cancelled(noticing.open(), 30_001), 32_001, vec![DeadlinePassed, Completion]),
    ] {
        assert_eq!(decide(&mut activity, read_to(frontier)), expected);
    }
}

#[test]
fn the_history_period_starts_no_earlier_than_the_decision_or_the_registration() {
    for (time, now, expected) in
        [(20_000, 25_000, 25_000), (20_000, 19_000, 20_000), (1_000, 9_000, 10_000)]
    {
        let mut activity = all(&["a"]).lookback(9_000).after(&[("a", time)]);
        decide(&mut activity, Progress { now: Timestamp(now), ..read_to(now) });
        assert_eq!(activity.head.closed_at(), Some(Timestamp(expected)));
    }
}

#[test]
fn the_history_period_starts_at_the_frontier_when_that_is_behind_the_clock() {
    for (frontier, expected) in [(25_000, 25_000), (i64::MIN, 20_000), (900_001, 900_000)] {
        let mut activity = all(&["a"]).after(&[("a", 20_000)]);
        let frontier = Frontier { commands: Timestamp(900_001), all: Timestamp(frontier) };
        decide(&mut activity, Progress { frontier, now: Timestamp(900_000) });
        assert_eq!(activity.head.closed_at(), Some(Timestamp(expected)));
    }
}

#[test]
fn a_lookback_that_opens_ahead_of_the_events_waits_until_every_shard_has_its_registration() {
    for (opened_at, due) in [(8_000, 8_000), (1_000, 12_001)] {
        let mut activity = any(&["a", "b"]).lookback(9_000).open();
        activity.advance(read_to(opened_at), &Rules::default(), &mut Messages::default());
        mark(&mut activity, 1, &[event(7_000)]);
        assert_eq!(sends_at(&mut activity, due), [Completion]);
    }
}
