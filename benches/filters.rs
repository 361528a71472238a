//! What one evaluation of a filter costs when many activities judge the same events.
//!
//! Run it with `cargo bench --bench filters`; it needs no servers. Every event fails every filter.
//! Times are the thread's CPU time, from Linux's `/proc`, so other work on the machine adds little.

use std::hint::black_box;

use eventwait::base::*;
use eventwait::expr::*;
use eventwait::rules::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const OWN_CONTEXT: &str = "event.data.amount >= context.least";
/// Other kinds of filter, each with the name of its row.
const KINDS: [(&str, &str); 16] = [
    ("equal texts", "event.data.currency == context.currency"),
    ("a text against a number", "event.data.user == context.least"),
    ("a text in a list", "event.data.currency in ['USD', 'GBP', 'CHF']"),
    ("a number in a list", "event.data.amount in context.amounts"),
    ("words in order", "event.data.currency >= context.currency"),
    ("numbers as text in order", "event.data.price >= context.price"),
    ("instants as text in order", "event.data.at >= context.due"),
    ("a sum of fractions", "event.data.net + event.data.tax >= context.least"),
    ("a product of 17 digits", "event.data.share * 0.9 >= context.least"),
    (
        "a product of 51 digits",
        "event.data.share * event.data.share * event.data.share >= context.least",
    ),
    ("a quotient", "event.data.amount / context.least >= 1.5"),
    ("decimals", "decimal(event.data.price) >= decimal(context.price)"),
    ("two comparisons", "event.data.currency == 'EUR' && event.data.user == context.least"),
    ("a function's result", "event.data.currency.size() == context.least"),
    ("a loop over three numbers", "[1, 2, 3].exists(n, n == context.least)"),
    ("a loop over three items", "event.data.items.exists(item, item.n == context.least)"),
];
/// The members that those need.
const MORE_DATA: &str = r#","user":"42","price":"120.50","at":"2026-03-01T11:00:00+02:00","net":0.7,
    "tax":0.1,"share":0.12345678901234568,"items":[{"n":1},{"n":2},{"n":3}]"#;
const MORE_CONTEXT: &str = r#","currency":"USD","price":"999.00","due":"2026-03-02T09:30:00Z",
    "amounts":[-1,-2,-3,-4,-5,-6,-7,-8]"#;

fn main() {
    let key = EventKey::new("Invoice", "Paid", "7031");
    let events: Vec<_> = (0..10_000).map(|number| event(number, "")).collect();
    let waits = |count, filter: fn(usize) -> String| -> Vec<_> {
        (0..count).map(|number| activity(&key, &filter(number), number, "")).collect()
    };
    let by_context = waits(10_000, |_| OWN_CONTEXT.into());
    let by_literal = waits(10_000, |number| format!("event.data.amount >= {}", 1000 + number));
    let failing = waits(10_000, |_| "event.data.absent >= context.least".into());

    let one_off = one_off(&key, &by_context, &events[..100]);
    println!("| case | ns for an evaluation | one-off over this |\n|---|---|---|");
    let row = |case: &str, cost: f64| println!("| {case} | {cost:.0} | {:.1}× |", one_off / cost);
    row("one-off, parsing the event and the context", one_off);
    let live = &events[..1000];
    row("10,000 waits, each with its own context", shared(&key, &by_context, live, 1000));
    row("10,000 waits, each with its own literal", shared(&key, &by_literal, live, 1000));
    row("10,000 waits on a field that is absent", shared(&key, &failing, live, 1000));
    row(
        "1,000 lookbacks over 10,000 events, 64 at a time",
        shared(&key, &by_context[..1000], &events, 64),
    );

    println!("\n| 1,000 waits, each with its own context | ns for an evaluation |\n|---|---|");
    let events: Vec<_> = (0..1000).map(|number| event(number, MORE_DATA)).collect();
    for (kind, filter) in KINDS {
        let waits: Vec<_> =
            (0..1000).map(|number| activity(&key, filter, number, MORE_CONTEXT)).collect();
        println!("| {kind} | {:.0} |", shared(&key, &waits, &events, 1000));
    }
}

fn one_off(key: &EventKey, activities: &[Activity], events: &[Occurrence]) -> f64 {
    nanoseconds_each(activities.len() * events.len(), || {
        for event in events {
            for activity in activities {
                let context = activity.context.as_deref();
                assert_eq!(evaluate_filter(OWN_CONTEXT, key, black_box(event), context), Ok(false));
            }
        }
    })
}

/// Shows every activity the events, `batch` at a time, as the service does.
fn shared(key: &EventKey, activities: &[Activity], events: &[Occurrence], batch: usize) -> f64 {
    let rules = Rules::default();
    let timeline = |one: &Activity| Timeline {
        entry: Entry::Activity(one.clone().into()),
        ..Timeline::default()
    };
    let mut timelines = Vec::from_iter(activities.iter().map(timeline));
    nanoseconds_each(activities.len() * events.len(), || {
        for batch in events.chunks(batch) {
            let events = KeyEvents::new(key, batch);
            for timeline in &mut timelines {
                assert!(timeline.receive_events(&events, None, &rules).cost >= batch.len() as u64);
            }
        }
    })
}

fn nanoseconds_each(evaluations: usize, work: impl FnOnce()) -> f64 {
    let cpu_time = || -> f64 {
        let figures = std::fs::read_to_string("/proc/thread-self/schedstat").expect("Linux");
        figures.split(' ').next().and_then(|running| running.parse().ok()).expect("nanoseconds")
    };
    let start = cpu_time();
    work();
    (cpu_time() - start) / evaluations as f64
}

fn event(number: i64, more: &str) -> Occurrence {
    Occurrence {
        time: Timestamp(1_772_359_200_000 + number),
        source: Source {
            partition: Partition { topic: "events".into(), number: 0 },
            offset: number,
        },
        id: None,
        item: 0,
        origin: 0,
        is_sole: false,
        raised_by: None,
        data: Data::Kept(
            format!(r#"{{"amount":{},"currency":"EUR"{more}}}"#, number % 1000).into(),
        ),
    }
}

/// The filter is checked first, as a registration's is, so it is compiled before any timing.
fn activity(key: &EventKey, filter: &str, number: usize, more: &str) -> Activity {
    check_filter(filter).unwrap();
    let record = WaitRecord { key: key.clone(), filter: Some(filter.into()) };
    let waits =
        Waits { need: Need::All, records: vec![record], nested: Vec::new(), reminders: Vec::new() };
    let register = Register {
        labels: Default::default(),
        open: false,
        exact: false,
        activity_id: number.to_string().into(),
        template: Template::Inline(waits.clone()),
        context: Some(format!(r#"{{"least":{}{more}}}"#, 1000 + number).into()),
        since: None,
        deadline: None,
        cursor: None,
        cancel_on_nested: Vec::new(),
        cancel_on: Vec::new(),
        digest: Digest::default(),
    };
    let registration = RegistrationId { partition: 0, offset: number as i64 };
    Activity::new(&register, &waits, registration, Timestamp(0), &Rules::default()).unwrap()
}
