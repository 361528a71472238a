//! The judge is given the output of a service that missed records, or that erred.

use serde_json::{Value, json};

use super::{Delivery, Published, Terms, violations};
use crate::histories::generator::{Mix, generate};
use crate::histories::model::{self, Input, NEVER, Periods};
use crate::histories::{DEFAULTS, LONG, SHORT};
use crate::support::time::Ms;
use crate::support::{With, amend, cancel, event, register};

const LIVE: Terms = Terms { periods: DEFAULTS, is_at_least_once: false, started: Ms::MIN };

/// Each record has its time, and how long Kafka took to acknowledge it. It is sent at its time,
/// and has a partition to itself.
fn history(records: &[(Ms, Ms, Value)]) -> Vec<Delivery> {
    let delivery = |(partition, (time, delay, json)): (i32, &(Ms, Ms, Value))| {
        let topic = if json["command"].is_null() { "events" } else { "commands" }.to_owned();
        let input = Input { time: *time, topic, partition, offset: 0, json: json.clone() };
        Delivery { input, sent: *time, acknowledged: time + delay }
    };
    (0..).zip(records).map(delivery).collect()
}

/// What a service publishes if it never sees the records at the places `lost`.
fn output(history: &[Delivery], lost: &[usize], periods: Periods) -> Vec<Value> {
    let seen = history.iter().enumerate().filter(|(place, _)| !lost.contains(place));
    model::messages(seen.map(|(_, one)| &one.input), periods, NEVER)
}

fn allows(history: &[Delivery], messages: &[Value], terms: Terms) -> bool {
    let published = Published { messages: messages.to_vec(), ..Published::default() };
    violations(history, &published, terms).is_empty()
}

fn order() -> Value {
    register("order", &["Pay/Done/1"])
}

fn rejectable() -> Value {
    order().with("cancel_on", [event("Pay/Refused/1")])
}

/// The `rival` is sent 100 ms before the payment, and Kafka takes `delay` to acknowledge it.
fn race(registration: Value, rival: Value, delay: Ms) -> Vec<Delivery> {
    history(&[(0, 5, registration), (900, delay, rival), (1000, 5, event("Pay/Done/1"))])
}

fn may_be_overtaken(registration: Value, rival: Value, delay: Ms) -> bool {
    let history = race(registration, rival, delay);
    let (strict, overtaken) = (output(&history, &[], DEFAULTS), output(&history, &[1], DEFAULTS));
    assert!(allows(&history, &strict, LIVE) && strict != overtaken);
    allows(&history, &overtaken, LIVE)
}

#[test]
fn a_cancel_may_be_overtaken_only_until_it_is_acknowledged() {
    let by_trigger = event("Step/Done/1").with("data", json!({"cancel": {"activity_id": "order"}}));
    for rival in [cancel("order"), by_trigger] {
        assert!(!may_be_overtaken(order(), rival.clone(), 99));
        assert!(may_be_overtaken(order(), rival, 100));
    }
}

#[test]
fn a_rejection_may_be_overtaken_only_until_it_is_acknowledged() {
    assert!(!may_be_overtaken(rejectable(), event("Pay/Refused/1"), 99));
    assert!(may_be_overtaken(rejectable(), event("Pay/Refused/1"), 100));
}

#[test]
fn only_an_activity_that_needs_all_may_miss_an_acknowledged_event() {
    assert!(may_be_overtaken(order(), event("Pay/Done/1"), 5));
    assert!(!may_be_overtaken(order().with("need", "any"), event("Pay/Done/1"), 5));
}

#[test]
fn an_exact_activity_or_a_sequence_may_miss_only_what_breaks_the_tolerance() {
    for registration in [order().with("exact", true), order().with("need", "sequence")] {
        assert!(!may_be_overtaken(registration.clone(), cancel("order"), DEFAULTS.tolerance));
        assert!(may_be_overtaken(registration, cancel("order"), 2 * DEFAULTS.tolerance));
    }
}

#[test]
fn a_deadline_may_not_overtake_a_punctual_event() {
    let registration = order().with("deadline", json!({"after": "1000ms"}));
    let history = history(&[(0, 5, registration), (900, 1500, event("Pay/Done/1"))]);
    assert!(!allows(&history, &output(&history, &[1], DEFAULTS), LIVE));
}

#[test]
fn nothing_is_missed_in_a_backlog_or_ahead_of_a_record_that_counted() {
    let mut history = race(rejectable(), event("Pay/Refused/1"), 500);
    assert!(!allows(&history, &output(&history, &[1], DEFAULTS), Terms::backlog(DEFAULTS)));

    (history[2].input.partition, history[2].input.offset) = (1, 1);
    assert!(!allows(&history, &output(&history, &[1], DEFAULTS), LIVE));
}

#[test]
fn an_amendment_that_is_overtaken_must_be_refused() {
    let history = race(order(), amend("order", "more").with("add", [event("Pay/Done/2")]), 500);
    let mut messages = output(&history, &[1], DEFAULTS);
    assert!(!allows(&history, &messages, LIVE));

    messages
        .push(json!({"type": "command-refused", "activity_id": "order", "amendment_id": "more",
                         "error": "already-completed", "source": history[1].input.source()}));
    assert!(allows(&history, &messages, LIVE));
}

#[test]
fn a_registration_that_is_overtaken_is_the_one_that_conflicts() {
    let other = register("order", &["Pay/Done/2"]);
    let history = history(&[(0, 500, other), (10, 5, order()), (20, 5, event("Pay/Done/1"))]);
    let mut messages = output(&history, &[0], DEFAULTS);
    messages.push(json!({"type": "command-refused", "activity_id": "order", "error": "conflict",
                         "source": history[0].input.source()}));
    assert!(allows(&history, &messages, LIVE));
}

#[test]
fn each_use_of_an_id_has_its_own_races() {
    for (delay, is_allowed) in [(500, true), (5, false)] {
        let once = |start, delay| {
            let paid = event("Pay/Done/1");
            [(start, 5, order()), (start + 900, delay, cancel("order")), (start + 1000, 5, paid)]
        };
        let history = history(&[once(0, 500), once(20_000, delay)].concat());
        let messages = output(&history, &[1, 4], SHORT);
        assert_eq!(messages.len(), 2);
        assert_eq!(allows(&history, &messages, Terms::live(SHORT)), is_allowed);
    }
}

/// Gives a reminder, the refusal of a conflict, and a completion.
fn eventful() -> (Vec<Delivery>, Vec<Value>) {
    let deadline = json!({"after": "5000ms", "reminders": ["4500ms"]});
    let history = race(order().with("deadline", deadline), order(), 5);
    let messages = output(&history, &[], DEFAULTS);
    let kinds = Vec::from_iter(messages.iter().map(|message| &message["type"]));
    assert_eq!(kinds, ["reminder", "command-refused", "activity-completed"]);
    (history, messages)
}

#[test]
fn no_message_may_be_lost_and_only_without_transactions_may_one_be_doubled() {
    let (history, messages) = eventful();
    let at_least_once = Terms { is_at_least_once: true, ..LIVE };
    for place in 0..messages.len() {
        let lost = [&messages[..place], &messages[place + 1..]].concat();
        assert!(!allows(&history, &lost, LIVE) && !allows(&history, &lost, at_least_once));
        let doubled = [&messages[..], &messages[place..=place]].concat();
        assert!(!allows(&history, &doubled, LIVE) && allows(&history, &doubled, at_least_once));
    }
}

#[test]
fn the_refusal_of_a_record_with_a_dead_letter_may_be_doubled() {
    let (history, mut messages) = eventful();
    messages.push(messages[1].clone());
    let published = Published { messages, dead_letters: ["commands/1/0".to_owned()].into() };
    assert!(violations(&history, &published, LIVE).is_empty());
}

#[test]
fn a_wrong_event_a_shared_id_and_a_message_about_a_stranger_are_violations() {
    let doctorings: [fn(&mut Vec<Value>); 3] = [
        |messages| messages[2]["events"][0]["source"]["offset"] = 7.into(),
        |messages| messages.iter_mut().for_each(|message| message["id"] = "same".into()),
        |messages| messages.push(messages[2].clone().with("activity_id", "stranger")),
    ];
    for doctor in doctorings {
        let (history, mut messages) = eventful();
        assert!(allows(&history, &messages, LIVE));
        doctor(&mut messages);
        assert!(!allows(&history, &messages, LIVE));
    }
}

/// A generated history on three partitions of each topic, in which the records of one tick race.
fn crowded(seed: u64) -> Vec<Delivery> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let records = generate(seed, Mix { has_exact: true, ..LONG }, "", 0);
    let mut history = history(&Vec::from_iter(records.into_iter().map(|(at, json)| (at, 5, json))));
    for (offset, one) in (0..).zip(&mut history) {
        (one.input.partition, one.input.offset) = (rng.i32(0..3), offset);
    }
    history
}

#[test]
fn the_search_for_races_begins_from_the_messages_of_the_strict_model() {
    for history in (0..100).map(crowded) {
        let mut sorted = Vec::from_iter(history.iter().map(|one| &one.input));
        sorted.sort_by_key(|input| input.order());
        let strict = output(&history, &[], SHORT);
        for id in ["a", "b", "c", "once", "rounds"] {
            let own = Vec::from_iter(strict.iter().filter(|one| one["activity_id"] == id).cloned());
            let unread =
                vec![Vec::new(); own.iter().filter(|one| model::is_completion(one)).count()];
            assert_eq!(model::messages_without(&sorted, id, &unread, SHORT).0, own);
        }
    }
}

#[test]
fn no_race_explains_a_lost_message_in_a_crowded_history() {
    for (seed, history) in (0..12).map(crowded).enumerate() {
        let messages = output(&history, &[], SHORT);
        assert!(allows(&history, &messages, Terms::live(SHORT)));
        for place in 0..messages.len() {
            let lost = [&messages[..place], &messages[place + 1..]].concat();
            assert!(!allows(&history, &lost, Terms::live(SHORT)), "{seed}: {}", messages[place]);
        }
    }
}
