use crate::rules::MessageKind::{Completion, DeadlinePassed};
use crate::rules::Outcome::{Cancelled, Deadline, Satisfied};
use crate::rules::fixture::*;
use crate::base::*;
use crate::expr::*;
use crate::rules::*;

fn remind(before: i64) -> MessageKind {
    MessageKind::Reminder(reminder(before))
}

/// Checks that it does nothing until all up to `due` is read, and returns what it sends then.
#[track_caller]
fn sends_at(case: &mut Case, due: i64) -> Vec<MessageKind> {
    case.effects.clear();
    let before = case.clone().through(due - 1);
    assert_eq!((before.timer(), before.sent()), (Some(due), vec![]));
    *case = before.through(due);
    case.sent()
}

#[test]
fn an_activity_ends_once_all_is_read_up_to_its_cause() {
    for (mut case, expected) in [
        (all(&["a", "b"]).after(&[("a", 20_000), ("b", 15_000)]), Satisfied),
        (any(&["a", "b"]).after(&[("b", 25_000), ("a", 20_000)]), Satisfied),
        (all(&["a"]).cancel_on(&["x"]).after(&[("x", 20_000)]), Cancelled),
        (all(&["a"]).case().give(cancel(20_000, "asked")), Cancelled),
        (all(&["a", "b"]).deadline(20_000).after(&[("a", 15_000)]), Deadline),
    ] {
        assert_eq!(sends_at(&mut case, 20_000), [Completion]);
        assert_eq!(case.outcome(), Some((expected, 20_000)));
    }
}

#[test]
fn what_precedes_the_registration_waits_for_cancels_that_precede_it_too() {
    let looking_back = || all(&["a"]).cancel_on(&["x"]).lookback(9_000);
    for (mut case, expected) in [
        (looking_back().after(&[("a", 1_000)]), Satisfied),
        (looking_back().after(&[("x", 1_000)]), Cancelled),
        (all(&["a"]).deadline(1_000).case(), Deadline),
        (all(&[]).case(), Satisfied),
    ] {
        let cancelled = case.clone().give(cancel(5_000, "early")).settled();
        assert_eq!(cancelled.outcome(), Some((Cancelled, i64::MIN)));
        assert_eq!(sends_at(&mut case, 10_000), [Completion]);
        assert_eq!(case.outcome().unwrap().0, expected);
    }
}

#[test]
fn the_earliest_cause_wins_and_cancel_on_wins_a_tie() {
    let wait = all(&["a"]).cancel_on(&["x"]).deadline(30_000);
    for (events, expected) in [
        (&[("a", 20_000), ("x", 20_001)][..], (Satisfied, 20_000)),
        (&[("a", 20_000), ("x", 20_000)], (Cancelled, 20_000)),
        (&[("a", 20_000), ("x", 19_999)], (Cancelled, 19_999)),
        (&[("a", 30_000)], (Satisfied, 30_000)),
        (&[("x", 30_000)], (Cancelled, 30_000)),
        (&[("a", 30_001), ("x", 30_001)], (Deadline, 30_000)),
    ] {
        assert_eq!(wait.after(events).settled().outcome(), Some(expected), "{events:?}");
    }
}

#[test]
fn a_cancel_counts_until_a_completing_deadline_and_an_early_one_precedes_everything() {
    for (time, expected) in [
        (10_000, (Cancelled, i64::MIN)),
        (10_001, (Cancelled, 10_001)),
        (30_000, (Cancelled, 30_000)),
        (30_001, (Deadline, 30_000)),
    ] {
        let case = all(&["a"]).deadline(30_000).case().give(cancel(time, "asked"));
        assert_eq!(case.settled().outcome(), Some(expected), "{time}");
    }
}

#[test]
fn a_quorum_is_met_by_its_earliest_events_in_whatever_order_they_are_read() {
    let wait = need(Need::Quorum(2), &["a", "b", "c"]);
    let (a, b, c) = (("a", 20_000), ("b", 21_000), ("c", 22_000));
    for events in [[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]] {
        assert_eq!(wait.after(&events).settled().outcome(), Some((Satisfied, 21_000)), "{events:?}");
    }
}

#[test]
fn an_activity_with_no_cause_to_end_has_no_timer() {
    for time in [0, 900_000] {
        let case = all(&["a", "b"]).after(&[("a", 20_000)]).through(time);
        assert_eq!((case.timer(), case.sent()), (None, vec![]));
    }
}

#[test]
fn each_notice_is_sent_once_and_the_wait_goes_on() {
    let mut case = all(&["a"]).notice(30_000).reminders(&[5_000, 10_000]).case();
    assert_eq!(sends_at(&mut case, 20_000), [remind(10_000)]);
    assert_eq!(sends_at(&mut case, 25_000), [remind(5_000)]);
    assert_eq!(sends_at(&mut case, 30_000), [DeadlinePassed]);
    assert_eq!(case.timer(), None);
    assert_eq!(sends_at(&mut case.show("a", &[event(50_000)]), 50_000), [Completion]);
}

#[test]
fn in_a_backlog_every_notice_that_is_due_before_the_end_is_sent() {
    let completing = all(&["a"]).deadline(30_000).reminders(&[5_000, 10_000]);
    let noticing = all(&["a"]).notice(30_000).reminders(&[5_000]);
    for (case, expected) in [
        (completing.case(), vec![remind(10_000), remind(5_000), Completion]),
        (completing.after(&[("a", 25_000)]), vec![remind(10_000), Completion]),
        (noticing.after(&[("a", 30_000)]), vec![remind(5_000), Completion]),
        (noticing.after(&[("a", 30_001)]), vec![remind(5_000), DeadlinePassed, Completion]),
    ] {
        assert_eq!(case.settled().sent(), expected);
    }
}
