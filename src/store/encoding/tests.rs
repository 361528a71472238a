use serde_json::json;

use super::*;
use crate::base::*;
use crate::rules::fixture::{self, Case, all, amendment, cancel, event_with, plain, record};
use crate::rules::*;
use crate::store::Draft;

fn encoded(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    ValueEncoder(&mut bytes).text(text);
    bytes
}

#[test]
fn a_text_comes_back_exactly_whatever_it_looks_like() {
    let uuid = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    let numbers = ["0", "7", "007", "+7", "-7", "1e3", "1 ", "18446744073709551615"];
    let more =
        ["18446744073709551616", "00000000", "deadbeef", "DEADBEEF", "deadbeef0", "", "Köln\0"];
    let uuids = [uuid, &uuid.to_uppercase(), &uuid.replace('-', ""), &uuid.replace('-', "_")];
    for text in numbers.into_iter().chain(more).chain(uuids) {
        let bytes = encoded(text);
        let mut decoder = ValueDecoder(&bytes);
        assert_eq!((decoder.text(), decoder.0.len()), (Ok(text.into()), 0));
    }
    assert_eq!(["10000000", uuid, &uuid.replace('-', "")].map(|t| encoded(t).len()), [5, 17, 17]);
}

/// It has every optional part.
fn activity() -> Activity {
    let source = Source { partition: Partition { topic: "t".into(), number: 3 }, offset: 1 << 40 };
    let slot = |data| Slot {
        number: 0,
        key: EventKey::new("A", "B", "1"),
        filter: Some(0),
        marks: smallvec::smallvec![Mark::from(Occurrence {
            time: Timestamp(5),
            source: source.clone(),
            id: Some("id".into()),
            item: 300,
            origin: 7,
            raised_by: Some("12".into()),
            data,
            is_sole: true,
        })],
        membership: Some(Membership { waived: Some(Timestamp(6)), ..Membership::default() }.into()),
        error: Some(
            FilterError { time: Timestamp(4), source: source.clone(), message: "m".into() }.into(),
        ),
    };
    let large = Data::Large(LargeData { digest: [9; 16], size: 5000, json: None }.into());
    let mut slots = [Data::Absent, Data::Kept("[1]".into()), large, Data::Omitted].map(slot);
    slots.iter_mut().zip(0..).for_each(|(slot, number)| slot.number = number);
    let run = Mark { reading: Reading::Run { from: Timestamp::MIN }, ..slots[1].marks[0].clone() };
    slots[1].marks.push(run);
    let mut warnings = RegistrationWarnings::default();
    warnings.insert(RegistrationWarning::SkippedReminder);
    let head = Head {
        state: State::Closed {
            outcome: Outcome::Cancelled,
            decided_at: Timestamp::MIN,
            forget_at: Some(Timestamp::MAX),
        },
        registration: RegistrationId { partition: 1, offset: 2 },
        registered_at: Timestamp(1_800_000_000_000),
        digest: [7; 16],
        definition: Some("review".into()),
        definition_version: Some(*b"second"),
        lookback: Millis(-5),
        need: 1,
        needs_all: true,
        total: 3,
        slots: 4,
        marked: 3,
        ends_at: Some(Timestamp(5)),
        applied_through: Timestamp::MIN,
        remembered: 1,
        cancellation: Some(Cancellation { time: Timestamp::MIN, reason: None, slot: Some(3) }),
        deadline: Some(Deadline {
            at: Timestamp(9),
            complete: true,
            reminders: vec![],
            noticed: true,
        }),
        data_size: 5003,
        is_exact: true,
        filtered: true,
        trace: Some(Trace { parent: "p".into(), state: None }),
        completion: None,
        warnings,
        labels: Labels::parse(&["a=b"]).unwrap(),
        amendments: Some(AmendmentProgress::new(4, 3, true).into()),
        is_tree: true,
        triggered: Some(Box::new(Triggered {
            firing: Firing { source: source.clone(), event: 1, number: 2, trigger: "t".into() },
            item: 1,
            rearms: true,
            after: Some(Moment::after(Timestamp(1)).to_owned()),
            end: Some(Moment::at(Timestamp(2), &source, 4).to_owned()),
        })),
    };
    let (context, filters) = (Some("{}".into()), vec!["true".into()]);
    Activity {
        context,
        filters,
        condition: Some(Condition::flat(Need::Any, 3, 4..4).into()),
        slots: Vec::from(slots).into(),
        ids: [(u64::MAX, Timestamp(3))].into(),
        ..Activity::of_head(head)
    }
}

#[test]
fn every_kind_of_timeline_comes_back_with_or_without_symbols() {
    let firing = Firing { source: fixture::source(9), event: 1, number: 2, trigger: "t".into() };
    let mut round = all(&["a"]).activity();
    round.head.registration = CommandPlace::of_firing(&firing);
    round.set_trigger((firing.clone(), 1), true, &Rules::default()).unwrap();
    let (source, action) = (firing.source.clone(), Action::Register(round.into()));
    let round =
        TimedCommand { time: fixture::REGISTERED, source, firing: Some(firing.into()), action };
    let mut unfit = round.clone();
    unfit.make_unfit(Refusal::store_full());
    let add = |time| amendment(time, json!({"add": [plain("b")], "deadline": {"after": "1h"}}));
    let paid = Occurrence { id: Some("1".into()), ..event_with(11_000, "1") };
    let sum = Case::of(json!({"events": [record("a", json!({"sum": "1", "at_least": 9}))]}));
    let sum = sum.show("a", std::slice::from_ref(&paid)).give(add(12_000));
    let mut looking = sum.clone().void("a", &paid).timeline;
    looking.move_lookup(&fixture::key("a"), Some((Timestamp(5), vec![1, 2])));
    let cases = [
        Case::default().give(cancel(9_000, "early")).give(add(9_500)).through(9_500).give(unfit),
        Case::default().give(round),
        all(&["a", "b"]).after(&[("a", 11_000), ("b", 12_000)]).through(11_000),
        sum.clone(),
        sum.through(12_000).give(cancel(13_000, "asked")),
    ];
    let ended = Timeline { entry: Entry::Activity(activity().into()), ..Timeline::default() };
    let timers = [None, Some((Timestamp::MIN, true)), Some((Timestamp(3), false))];
    let timelines = cases.map(|case| case.timeline).into_iter().chain([looking, ended]);
    for (timeline, timer) in timelines.zip(timers.into_iter().cycle()) {
        let timer = timer.map(|(time, is_prompt)| Timer { time, is_prompt });
        for symbols in [Symbols::default(), Symbols::growing(Vec::new())] {
            let mut value = stored(&timeline, timer, &symbols);
            let names = symbols.grown().unwrap_or_default();
            let draft = Draft::decode(&mut value, &Symbols::new(names)).unwrap();
            assert_eq!((&draft.timeline, draft.timer), (&timeline, timer));
        }
    }
}

fn stored(timeline: &Timeline, timer: Option<Timer>, symbols: &Symbols) -> Vec<u8> {
    let mut draft = Draft::default();
    (draft.timeline, draft.timer) = (timeline.clone(), timer);
    draft.save("a", &Rules::default(), symbols).fields.remove(0).1
}

#[test]
fn a_symbol_is_shorter_than_its_name_and_never_stands_for_another() {
    let timeline = Timeline { entry: Entry::Activity(activity().into()), ..Timeline::default() };
    let names = [("t", ""), ("A", "B")].map(|(first, second)| (first.into(), second.into()));
    let (none, known) = (Symbols::default(), Symbols::new(names.into()));
    let [long, mut short] = [&none, &known].map(|symbols| stored(&timeline, None, symbols));
    assert!(short.len() < long.len());
    assert_eq!(Draft::decode(&mut short, &none).err(), Some(UNKNOWN_SYMBOL));
}
