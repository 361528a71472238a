//! Whether time stays linear in the size of one activity, and of one key.

use crate::ours::drain_fresh;
use crate::report::{Bar, Spread, heading, number, row, table, take_turns, whole};
use crate::servers::Persistence;
use crate::settings::count;
use crate::usage::Role;
use crate::workload::{Maker, Workload};

const BAR: Bar = Bar::new(12.0, 10.0, "×");

pub fn run() {
    let (fan_in, hot_key) = (count("FAN_IN", 5000), count("HOT_KEY", 20_000));
    heading("Ten times as large");
    table("What grows | from | smaller, ms | larger, ms | ratio | bar | ratio of CPU");
    compare("records of one activity", fan_in, |records| Maker::new().fan_in(1, records));
    compare("activities on one key", hot_key, |activities| Maker::new().hot_key(activities, 0, 1));
    compare("events on one key", hot_key, |events| Maker::new().hot_key(1, 0, events));
}

/// CPU is given too, since the fixed delays in a short run flatter the ratio of times.
fn compare(what: &str, size: usize, make: fn(usize) -> Workload) {
    let [smaller, larger] = [size, 10 * size].map(make);
    let drain = |workload| drain_fresh(workload, Persistence::None);
    let runs = take_turns([&mut || drain(&smaller), &mut || drain(&larger)]);
    let runs = runs.each_ref();
    let [short, long] = runs.map(|runs| Spread::of(runs, |run| run.seconds * 1000.0));
    let [less, more] = runs
        .map(|runs| Spread::of(runs, |run| run.usage.cpu(&[Role::Service, Role::Redis])).median());
    let (ratio, cpu) = (BAR.judge(long.median() / short.median()), number(more / less));
    row(format!("{what} | {} | {short} | {long} | {ratio} | {cpu}×", whole(size)));
}
