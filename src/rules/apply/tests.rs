use crate::base::*;
use crate::rules::fixture::*;
use crate::rules::*;

const OTHER_DIGEST: Digest = [2; 16];

fn free() -> Case {
    Case::under(Rules { history: Millis(5_000), ..Rules::default() })
}

/// Its offset is its time.
fn register(digest: Digest, time: i64) -> TimedCommand {
    let mut activity = create_at(time, serde_json::json!({"events": [plain("a")]})).unwrap();
    activity.head.digest = digest;
    registration(activity)
}

fn waiting() -> Case {
    free().give(register(DIGEST, 10_000)).through(10_000)
}

/// Its history period runs from 20_000 to 25_000.
fn completed() -> Case {
    waiting().show("a", &[event(20_000)]).through(20_000)
}

fn released(time: i64) -> Effect {
    Effect::Released(CommandPlace { partition: 0, offset: time }, vec![key("a")])
}

fn reason(case: &Case) -> Option<&str> {
    case.activity().head.cancellation.as_ref()?.reason.as_deref()
}

#[test]
fn an_id_in_use_ignores_a_repeat_and_refuses_a_different_registration() {
    for before in [waiting(), completed()] {
        for (digest, refusals) in [(DIGEST, vec![]), (OTHER_DIGEST, vec![(24_000, Code::Conflict)])]
        {
            let case = before.clone().give(register(digest, 24_000)).through(24_000);
            assert_eq!(case.refusals(), refusals);
            assert_eq!(case.activity().head.registered_at, REGISTERED);
            assert!(case.effects.contains(&released(24_000)));
        }
    }
}

#[test]
fn an_id_is_free_again_after_the_history_period_even_within_one_backlog() {
    for digest in [DIGEST, OTHER_DIGEST] {
        for (time, holder) in [(25_000, 10_000), (25_001, 25_001)] {
            let case = free().give(register(DIGEST, 10_000)).show("a", &[event(20_000)]);
            let case = case.give(register(digest, time)).settled();
            assert_eq!(case.activity().head.registered_at, Timestamp(holder));
        }
    }
}

#[test]
fn an_unfit_registration_is_refused_only_if_its_id_is_free_and_changes_nothing() {
    let mut unfit = register(DIGEST, 12_000);
    unfit.make_unfit(Refusal::store_full());
    let refused = vec![(12_000, Refusal::store_full().code)];
    let cancelled = free().give(cancel(9_000, "early")).through(9_000);
    for (before, expected) in [(free(), refused.clone()), (cancelled, refused), (waiting(), vec![])]
    {
        let holder = |case: &Case| case.timeline.entry.claim(REGISTERED, &case.rules);
        let case = before.clone().give(unfit.clone()).through(12_000);
        assert_eq!((case.refusals(), holder(&case)), (expected, holder(&before)));
        assert_eq!(case.timeline.entry.early_commands(), before.timeline.entry.early_commands());
    }
}

#[test]
fn a_cancel_before_its_registration_is_kept_for_the_history_period() {
    // The registration is at 10_000, so a cancel counts from 5_000 on.
    for (cancels, expected) in [
        (&[(5_000, "a")][..], Some("a")),
        (&[(4_999, "a")], None),
        (&[(20_000, "a")], Some("a")),
        (&[(6_000, "a"), (7_000, "b")], Some("a")),
        (&[(7_000, "a"), (6_000, "b")], Some("b")),
        (&[(4_999, "a"), (7_000, "b")], Some("b")),
    ] {
        let case = cancels.iter().fold(free(), |case, &(time, why)| case.give(cancel(time, why)));
        assert_eq!(reason(&case.give(register(DIGEST, 10_000)).settled()), expected, "{cancels:?}");
    }
}

#[test]
fn few_early_cancels_are_kept_and_the_last_of_them_is_dropped_after_the_history_period() {
    let case = (1..=100).fold(free(), |case, time| case.give(cancel(time, "early"))).through(100);
    assert_eq!(case.timeline.entry.early_commands().len(), 16);
    let case = case.through(5_099);
    assert_eq!(case.timer(), Some(5_100));
    assert!(case.through(5_100).timeline.is_empty());
}

#[test]
fn a_cancel_is_ignored_in_the_history_period_and_after_it_is_kept_for_the_next_registration() {
    for (time, expected) in [(25_000, None), (25_001, Some("asked"))] {
        let case = completed().give(cancel(time, "asked")).give(register(DIGEST, 26_000));
        assert_eq!(reason(&case.settled()), expected);
    }
}

#[test]
fn a_cancel_by_label_concerns_an_earlier_registration_with_all_its_labels() {
    for (labels, time, (partition, offset), cancels) in [
        (&["a=1"][..], 10_001, (1, 0), true),
        (&["a=1", "b=2"], 10_001, (1, 0), true),
        (&["a=1", "b=3"], 10_001, (1, 0), false),
        (&["a=1"], 9_999, (0, 8), false),
        (&["a=1"], 10_000, (0, 8), true),
        (&["a=1"], 10_000, (0, 6), false),
        (&["a=1"], 10_000, (1, 8), false),
    ] {
        let mut wait = all(&["a"]);
        wait.register.labels = Labels::parse(&["a=1", "b=2"]).unwrap();
        let action = Action::Cancel { reason: None, labels: Labels::parse(labels).unwrap() };
        let source = CommandPlace { partition, offset }.source(None, "commands");
        let case = wait.case().give(TimedCommand { source, ..command(time, action) }).settled();
        assert_eq!(case.outcome().is_some(), cancels, "{labels:?} {time} {partition}/{offset}");
    }
}

#[test]
fn an_ended_activity_is_forgotten_one_history_period_after_its_end_was_read() {
    for read in [20_000, 60_000] {
        let case = waiting().show("a", &[event(20_000)]).through(read).through(read + 4_999);
        assert_eq!(case.outcome(), Some((Outcome::Satisfied, 20_000)));
        assert!(case.through(read + 5_000).timeline.is_empty());
    }
}

#[test]
fn an_event_is_held_until_no_unread_registration_can_look_back_to_it() {
    let rules = Rules { event_window: Millis(60_000), ..Rules::default() };
    assert_eq!(rules.outside_window(Timestamp(100_000)), Timestamp(37_999));
}
