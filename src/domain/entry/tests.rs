use crate::domain::fixture::*;
use crate::domain::*;

const LATER_RECORD: RegistrationId = RegistrationId { partition: 0, offset: 8 };
const OTHER_DIGEST: Digest = [2; 16];

fn rules() -> Rules {
    Rules { history: Millis(5_000), ..Rules::default() }
}

fn register(entry: &mut Entry, record: RegistrationId, digest: Digest, at: i64) -> Admission {
    let (mut wait, at) = (all(&["a"]), Timestamp(at));
    wait.register.digest = digest;
    let create = || Activity::new(&wait.register, &wait.waits, record, at, &rules());
    entry.register(record, digest, at, &rules(), create, &mut Vec::new())
}

fn cancel(entry: &mut Entry, time: i64, reason: &str) {
    entry.cancel(Timestamp(time), Some(&reason.into()), &rules());
}

fn head(entry: &Entry) -> &Head {
    let Entry::Activity(activity) = entry else { panic!("{entry:?}") };
    &activity.head
}

fn reason(entry: &Entry) -> Option<&str> {
    head(entry).cancellation.as_ref()?.reason.as_deref()
}

fn timer(entry: &Entry) -> Option<i64> {
    entry.timer(read_to(0), &rules()).map(|due| due.0)
}

fn waiting() -> Entry {
    Entry::Activity(all(&["a"]).open())
}

/// Both forms of an activity whose history period runs from 20_000 to 25_000.
fn completed() -> [Entry; 2] {
    let (mut activity, closed_at) = (all(&["a"]).open(), Timestamp(20_000));
    activity.head.state =
        State::Closed { outcome: Outcome::Satisfied, decided_at: Timestamp(15_000), closed_at };
    let restored = Restored {
        digest: DIGEST,
        closed_at,
        completion: source(0),
        details: RestoredDetails::default(),
    };
    [Entry::Activity(activity), Entry::Restored(restored)]
}

fn is_conflict(admission: Admission) -> bool {
    matches!(admission, Admission::Refused(Refusal { code: Code::Conflict, .. }))
}

#[test]
fn a_registration_takes_a_free_id() {
    let mut entry = Entry::Free;
    assert_eq!(register(&mut entry, REGISTRATION, DIGEST, 10_000), Admission::Subscribe);
    assert_eq!(entry, Entry::Activity(all(&["a"]).create(&rules()).unwrap()));
}

#[test]
fn a_refused_registration_leaves_the_entry_as_it_was() {
    let mut entry = Entry::Free;
    cancel(&mut entry, 9_000, "early");
    let before = entry.clone();
    let admission = entry.register(
        REGISTRATION,
        DIGEST,
        REGISTERED,
        &rules(),
        || Err(Refusal::store_full()),
        &mut Vec::new(),
    );
    assert_eq!((admission, entry), (Admission::Refused(Refusal::store_full()), before));
}

#[test]
fn the_record_that_created_an_activity_subscribes_again_until_it_closes() {
    let mut entry = waiting();
    assert_eq!(register(&mut entry, REGISTRATION, DIGEST, 10_000), Admission::Subscribe);
    assert!(head(&entry).repeated);
    for mut entry in completed() {
        assert_eq!(register(&mut entry, REGISTRATION, DIGEST, 10_000), Admission::Repeat);
    }
}

#[test]
fn an_id_in_use_ignores_a_repeat_and_refuses_a_different_registration() {
    let [closed, restored] = completed();
    for (before, at) in [(waiting(), 900_000), (closed, 25_000), (restored, 25_000)] {
        let mut entry = before.clone();
        assert_eq!(register(&mut entry, LATER_RECORD, DIGEST, at), Admission::Repeat);
        assert!(is_conflict(register(&mut entry, LATER_RECORD, OTHER_DIGEST, at)));
        assert_eq!(entry, before);
    }
}

#[test]
fn an_id_is_free_again_after_the_history_period() {
    for digest in [DIGEST, OTHER_DIGEST] {
        for mut entry in completed() {
            assert_eq!(register(&mut entry, LATER_RECORD, digest, 25_001), Admission::Subscribe);
            assert_eq!(head(&entry).registration, LATER_RECORD);
        }
    }
}

#[test]
fn a_cancel_reaches_a_waiting_activity() {
    let mut entry = waiting();
    cancel(&mut entry, 20_000, "asked");
    assert_eq!(reason(&entry), Some("asked"));
}

#[test]
fn a_cancel_read_before_its_registration_is_kept_for_the_history_period() {
    // The registration is at 10_000, so a cancel counts from 5_000 on.
    for (cancels, expected) in [
        (&[(5_000, "a")][..], Some("a")),
        (&[(4_999, "a")], None),
        (&[(20_000, "a")], Some("a")),
        (&[(6_000, "a"), (7_000, "b")], Some("a")),
        (&[(7_000, "a"), (6_000, "b")], Some("b")),
        (&[(6_000, "a"), (6_000, "b")], Some("a")),
        (&[(4_999, "a"), (7_000, "b")], Some("b")),
        (&[(4_999, "a"), (7_000, "b"), (7_000, "c"), (4_999, "d")], Some("b")),
    ] {
        let mut entry = Entry::Free;
        cancels.iter().for_each(|&(time, reason)| cancel(&mut entry, time, reason));
        assert_eq!(register(&mut entry, REGISTRATION, DIGEST, 10_000), Admission::Subscribe);
        assert_eq!(reason(&entry), expected, "{cancels:?}");
    }
}

#[test]
fn a_cancel_is_ignored_in_the_history_period_and_after_it_is_kept_for_the_next_registration() {
    for before in completed() {
        let mut entry = before.clone();
        cancel(&mut entry, 25_000, "late");
        assert_eq!(entry, before);
        cancel(&mut entry, 25_001, "early");
        register(&mut entry, LATER_RECORD, DIGEST, 26_000);
        assert_eq!(reason(&entry), Some("early"));
    }
}

#[test]
fn only_an_unclosed_activity_is_waiting_and_only_for_its_own_registration() {
    assert!(waiting().is_waiting() && waiting().waiting(REGISTRATION).is_some());
    assert!(waiting().waiting(LATER_RECORD).is_none());
    for mut entry in completed().into_iter().chain([Entry::Free]) {
        assert!(!entry.is_waiting() && entry.waiting(REGISTRATION).is_none());
    }
}

#[test]
fn an_entry_is_dropped_once_no_unread_command_can_fall_in_its_history_period() {
    let mut cancels = Entry::Free;
    cancel(&mut cancels, 20_000, "latest");
    cancel(&mut cancels, 15_000, "earliest");
    let [_, restored] = completed();
    assert_eq!([timer(&cancels), timer(&restored)], [Some(27_001); 2]);
}

#[test]
fn an_activity_has_a_timer_only_for_its_decision() {
    let [closed, _] = completed();
    assert_eq!(timer(&Entry::Activity(all(&["a"]).deadline(30_000).open())), Some(32_001));
    assert_eq!([timer(&waiting()), timer(&closed), timer(&Entry::Free)], [None; 3]);
}

#[test]
fn an_event_is_held_until_no_unread_registration_can_look_back_to_it() {
    let rules = Rules { event_window: Millis(60_000), ..rules() };
    assert_eq!(rules.outside_window(Timestamp(100_000)), Timestamp(37_999));
}
