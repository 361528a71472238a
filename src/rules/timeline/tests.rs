use serde_json::{Value, json};

use crate::base::*;
use crate::rules::Outcome::{Cancelled, Satisfied};
use crate::rules::fixture::*;
use crate::rules::*;

const NAMES: [&str; 4] = ["a", "b", "c", "x"];

#[derive(Clone, Debug)]
enum Input {
    Command(TimedCommand),
    Events(&'static str, Vec<Occurrence>),
    Repeat(&'static str, Occurrence),
}

/// One of each form. Each has the keys `a` and `b`.
fn registrations() -> Vec<Value> {
    let (a, b, positive) = (plain("a"), plain("b"), json!({"where": "event.data > 0"}));
    let deadline = json!({"after": "4s", "reminders": ["2s"]});
    vec![
        json!({"events": [a, b], "deadline": deadline}),
        json!({"events": [a, b], "open": true}),
        json!({"need": "any", "events": [record("a", positive), b], "lookback": "1s"}),
        json!({"events": [a, b], "cancel_on": [plain("x")]}),
        json!({"events": [record("a", json!({"count": 3})), b]}),
        json!({"events": [record("a", json!({"count": 2, "distinct": "event.data"})), b]}),
        json!({"events": [record("a", json!({"sum": "event.data", "at_least": 4})), b]}),
        json!({"events": [record("a", json!({"latest": true, "where": "event.data > 1"})), b]}),
        json!({"need": "sequence", "events": [a, b, {"quiet": "1s", "events": [a]}]}),
    ]
}

fn random_commands(rng: &mut fastrand::Rng) -> Vec<TimedCommand> {
    let mut commands = Vec::new();
    for number in 0..rng.i32(1..6) {
        let (time, name) = (250 * rng.i64(36..60), NAMES[rng.usize(..3)]);
        let mut command = match if number == 0 { 0 } else { rng.u8(..9) } {
            0 | 1 => registration(create_at(time, rng.choice(registrations()).unwrap()).unwrap()),
            2 => cancel(time, "asked"),
            3 => amendment(time, json!({"add": [plain(name)]})),
            4 => amendment(time, json!({"add": [plain(name)], "lookback": "3s"})),
            5 => amendment(time, json!({"add": [plain(name)], "remove": [plain(name)]})),
            6 => amendment(time, json!({"waive": [plain(name)]})),
            7 => amendment(time, json!({"deadline": {"after": "2s"}})),
            _ => amendment(time, json!({"seal": true})),
        };
        command.source.partition.number = number;
        if let Action::Register(activity) = &mut command.action {
            activity.head.registration.partition = number;
        }
        commands.push(command);
    }
    commands.sort_by(|a, b| a.order().cmp(&b.order()));
    commands
}

/// Sorted. Some have ids, which differ.
fn random_events(rng: &mut fastrand::Rng) -> Vec<(&'static str, Occurrence)> {
    let mut events = Vec::from_iter((0..rng.i64(0..50)).map(|offset| {
        let name = NAMES[rng.usize(..25) / 8];
        let event = event_with(250 * rng.i64(32..64), &rng.u8(..3).to_string());
        let id = rng.bool().then(|| offset.to_string().into());
        (name, Occurrence { source: source(offset), id, ..event })
    }));
    events.sort_by(|(_, a), (_, b)| a.order().cmp(&b.order()));
    events
}

/// What the outside sees of the effects.
fn published(case: &Case) -> String {
    let show =
        |one: Report| format!("{:?}\n", (one.kind, one.outcome, one.time, one.events, one.total));
    format!("{}{:?}", String::from_iter(case.reports().into_iter().map(show)), case.refusals())
}

#[test]
fn any_order_of_arrival_within_the_tolerance_gives_the_effects_of_sorted_input() {
    for seed in 0..3000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (commands, events) = (random_commands(rng), random_events(rng));
        let mut sorted = Case::default();
        sorted.timeline.commands.clone_from(&commands);
        let keyed = |(name, event)| KeyedEvent { key: key(name), event, is_applied: false };
        sorted.timeline.events = events.iter().cloned().map(keyed).collect();

        let mut arrival = |time: Timestamp| time.0 + 500 * rng.i64(0..=4);
        let mut inputs = Vec::from_iter(
            commands.into_iter().map(|one| (arrival(one.time), Input::Command(one))),
        );
        for (name, event) in events {
            let at = arrival(event.time);
            // A later copy of it is read first, and so is known for a repeat only when this is read.
            if event.id.is_some() && at > event.time.0 + 1000 {
                let (time, source) = (event.time + Millis(250), source(event.source.offset + 100));
                let copy = Occurrence { time, source, ..event.clone() };
                let read = arrival(time);
                inputs.push((read, Input::Events(name, vec![copy.clone()])));
                inputs.push((read.max(at), Input::Repeat(name, copy)));
            }
            let batch = inputs.iter_mut().find_map(|input| match input {
                (own, Input::Events(its, batch)) if (*own, *its) == (at, name) => Some(batch),
                _ => None,
            });
            match batch {
                Some(batch) => {
                    batch.insert(batch.partition_point(|one| one.order() < event.order()), event)
                }
                None => inputs.push((at, Input::Events(name, vec![event]))),
            }
        }
        inputs.sort_by_key(|(at, _)| *at);
        let mut case = Case::default();
        for (at, input) in inputs {
            case = case.through(at - 2001);
            for _ in 0..rng.u8(1..3) {
                case = match &input {
                    Input::Command(command) => case.give(command.clone()),
                    Input::Events(name, events) => case.show(name, events),
                    Input::Repeat(name, event) => case.void(name, event),
                };
            }
        }
        let case = case.settled();
        assert_eq!(published(&case), published(&sorted.settled()), "seed {seed}");
        assert!(!case.timeline.has_pending(), "seed {seed}");
    }
}

#[test]
fn a_timeline_that_is_advanced_only_at_its_timers_misses_nothing() {
    for seed in 0..1000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let case = random_commands(rng).into_iter().fold(Case::default(), Case::give);
        let case =
            random_events(rng).into_iter().fold(case, |case, (name, one)| case.show(name, &[one]));
        let (expected, mut case, mut read) =
            (published(&case.clone().settled()), case.through(0), 0);
        while let Some(time) = case.timer().filter(|&time| time < 900_000) {
            assert!(time > read, "seed {seed}");
            (case, read) = (case.through(time), time);
        }
        assert_eq!(published(&case), expected, "seed {seed}");
    }
}

#[test]
fn input_that_is_any_amount_late_ends_an_activity_once_and_leaks_nothing() {
    for seed in 0..5000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let commands = random_commands(rng);
        let events =
            random_events(rng).into_iter().map(|(name, one)| Input::Events(name, vec![one]));
        let mut inputs = Vec::from_iter(commands.iter().cloned().map(Input::Command).chain(events));
        rng.shuffle(&mut inputs);
        let (mut case, mut read) = (Case::default(), 8_000);
        for input in inputs {
            read += rng.i64(0..1000);
            case = match input {
                Input::Command(command) => case.give(command),
                Input::Events(name, events) => case.show(name, &events),
                Input::Repeat(..) => unreachable!(),
            };
            case = case.through(read);
        }
        let case = case.settled();
        let completions = case.sent().into_iter().filter(|kind| *kind == MessageKind::Completion);
        assert_eq!(completions.count(), usize::from(case.outcome().is_some()), "seed {seed}");
        assert!(!case.timeline.has_pending(), "seed {seed}");

        let activity @ Activity { head, slots, .. } = case.activity();
        assert_eq!(head.data_size, slots.iter().map(Slot::data_size).sum::<u64>(), "seed {seed}");
        let report = activity.report("a", &MessageKind::Completion);
        assert_eq!(report.top.met.is_some(), report.outcome == Some(Satisfied), "seed {seed}");
        let mut accounted = activity.subscriptions();
        for effect in &case.effects {
            if let Effect::Released(place, keys) = effect {
                accounted.extend(keys.iter().map(|key| (*place, key)));
            }
        }
        for (command, key) in
            commands.iter().flat_map(|one| one.keys().into_iter().map(move |key| (one, key)))
        {
            assert!(accounted.contains(&(command.place(), key)), "seed {seed}");
        }
    }
}

/// Nothing is a tolerance old, but all that came before the records which are read is read too: of
/// commands, or of every kind.
fn confirmed(patience: Patience) -> Certainty {
    let sure = Assurance { confirmed: every_offset(), ..Assurance::NONE };
    let all = if patience == Patience::Commands { Assurance::NONE } else { sure.clone() };
    Certainty { all, commands: sure.clone(), flowing: sure }
}

#[test]
fn an_end_waits_as_long_as_its_form_and_its_cause_call_for() {
    use Patience::{Commands, Records, Tolerance};
    let (a, b) = (plain("a"), plain("b"));
    let case = |fields| Case::of(fields).show("a", &[event(11_000)]).show("b", &[event(12_000)]);
    let both = || json!({"events": [a, b]});
    let (noticed, short) = (json!({"after": "1s", "complete": false}), json!({"after": "1500ms"}));
    for (number, (case, patience)) in [
        (case(both()), Commands),
        (case(json!({"events": [{"name": "group", "events": [a]}, b]})), Commands),
        (case(json!({"need": "any", "events": [a, b]})), Records),
        (case(json!({"events": [a, b], "cancel_on": [plain("x")]})), Records),
        (case(both()).give(cancel(11_500, "asked")), Records),
        (case(json!({"events": [a, b], "deadline": noticed})), Records),
        (case(json!({"events": [a, b], "deadline": short})), Tolerance),
        (case(json!({"events": [a, b], "exact": true})), Tolerance),
        (case(json!({"need": "sequence", "events": [a, b]})), Tolerance),
    ]
    .into_iter()
    .enumerate()
    {
        let unsure = case.clone().advance(&Certainty::NONE);
        let awaited = unsure.advanced.awaited.as_ref().map_or(Tolerance, |one| one.patience);
        assert_eq!((unsure.outcome(), awaited), (None, patience), "case {number}");
        for sure in [Commands, Records] {
            let has_ended = case.clone().advance(&confirmed(sure)).outcome().is_some();
            assert_eq!(has_ended, patience <= sure, "case {number}, {sure:?}");
        }
        assert!(case.through(12_000).outcome().is_some(), "case {number}");
    }
}

#[test]
fn an_amendment_waits_a_tolerance_for_its_registration_whatever_else_is_read() {
    let case = Case::default().give(amendment(9_000, json!({"add": [plain("b")]})));
    let case = case.show("b", &[event(11_500)]).advance(&confirmed(Patience::Records));
    let case = case.give(registration(all(&["a"]).activity())).settled();
    assert_eq!((case.refusals(), case.activity().head.need), (vec![], 2));
}

#[test]
fn a_triggers_cancel_waits_for_its_registration_though_a_much_later_command_is_read() {
    let firing =
        Some(Box::new(Firing { source: source(1), event: 0, number: 0, trigger: "t".into() }));
    let case = Case::default().give(TimedCommand { firing, ..cancel(9_000, "early") });
    let case = case.give(cancel(1 << 30, "late")).advance(&confirmed(Patience::Records));
    let case = case.give(registration(all(&["a"]).activity())).through(11_000);
    assert_eq!(case.completion().reason, Some(&"early".into()));
}

#[test]
fn input_that_the_shard_may_be_given_again_is_not_settled() {
    let mut case = all(&["a"]).after(&[("a", 20_000)]);
    let mut received = every_offset();
    received.insert(source(0).partition, 0);
    let certainty = Certainty::through(Timestamp::MAX);
    case.timeline.advance((&certainty, &received), &case.rules, &mut case.effects).unwrap();
    assert_eq!((case.outcome(), case.timeline.events.len()), (None, 1));
    assert_eq!(case.settled().outcome(), Some((Satisfied, 20_000)));
}

#[test]
fn late_input_counts_by_its_timestamp_while_the_activity_waits() {
    let case = || all(&["a", "b"]).after(&[("a", 30_000)]).through(40_000);
    for (case, expected) in [
        (case().show("b", &[event(20_000)]), Some((Satisfied, 30_000))),
        (case().show("b", &[event(9_999)]), None),
        (case().give(cancel(20_000, "asked")), Some((Cancelled, 20_000))),
        (case().give(amendment(20_000, json!({"waive": [plain("b")]}))), Some((Satisfied, 30_000))),
    ] {
        assert_eq!(case.through(40_000).outcome(), expected);
    }
}

#[test]
fn a_late_amendment_finds_the_events_that_overtook_it_even_behind_a_late_event() {
    let case = all(&["a", "c"]).after(&[("b", 25_000), ("c", 30_000)]).through(40_000);
    let case = case.give(amendment(20_000, json!({"add": [plain("b")]})));
    let case = case.show("a", &[event(22_000)]).through(40_000);
    assert_eq!(case.outcome(), Some((Satisfied, 30_000)));
}

#[test]
fn a_hot_key_leaves_few_events_pending() {
    let mut case = all(&["a", "b"]).case();
    for time in (11_000..12_000).rev() {
        case = case.show("a", &[event(time)]);
        assert!(case.timeline.events.len() <= 20);
    }
    let case = case.show("b", &[event(10_000)]).settled();
    assert_eq!(case.outcome(), Some((Satisfied, 11_000)));
}

#[test]
fn heartbeats_leave_few_events_pending() {
    let quiet = json!({"events": [{"quiet": "1s", "events": [plain("a")]}]});
    let case = Case::of(quiet).show("a", &Vec::from_iter((10_500..15_000).map(event)));
    assert_eq!(case.timeline.events.len(), 6);
    assert_eq!(case.settled().outcome(), Some((Satisfied, 15_999)));
}

#[test]
fn a_view_has_the_pending_input_but_no_end_that_is_not_settled() {
    let view = |case: Case| {
        let EntryView { entry, is_ending, .. } = case.timeline.view(&case.rules).unwrap();
        (entry.is_waiting(), is_ending, entry.activity().unwrap().head.marked)
    };
    let (wait, events) = (all(&["a", "b"]), [("a", 11_000), ("b", 12_000)]);
    assert_eq!(view(wait.after(&events[..1])), (true, false, 1));
    assert_eq!(view(wait.after(&events)), (true, true, 2));
    assert_eq!(view(wait.after(&events).settled()), (false, false, 2));
}

#[test]
fn a_timeline_that_lacks_parts_names_them_and_stays_as_it_was() {
    let paging = Paging { slot_pages: 3, ..Paging::default() };
    let names = Vec::from_iter((0..40).map(|number| number.to_string()));
    let mut case = any(&Vec::from_iter(names.iter().map(String::as_str))).case().through(10_000);
    let activity = case.timeline.entry.waiting().unwrap();
    let stored = std::mem::take(&mut activity.slots);
    activity.parts = Some(Box::new(LoadedParts { paging, ..LoadedParts::default() }));
    let mut case = case.show("7", &[event(20_000)]);

    // First the event's own page, and then the others for the completion.
    let known = (&Certainty::through(Timestamp(20_000)), &every_offset());
    for count in [1, 2] {
        let before = case.timeline.clone();
        let Lacking(parts) =
            case.timeline.advance(known, &case.rules, &mut case.effects).unwrap_err();
        assert_eq!((&case.timeline, case.effects.len(), parts.len()), (&before, 0, count));
        let is_wanted = |slot: &&Slot| parts.contains(&paging.page_of_key(&slot.key).unwrap());
        let activity = case.timeline.entry.waiting().unwrap();
        activity.slots.extend(stored.iter().filter(is_wanted).cloned().collect());
        activity.parts.as_mut().unwrap().loaded.extend(parts);
    }
    assert_eq!(case.settled().completion().missing.len(), 39);
}
