//! Sequences, quiet periods and triggers through a backlog, against the flat `all`.

use crate::drain::Run;
use crate::ours;
use crate::report::{Spread, heading, number, row, table, take_turns, usage_table, whole};
use crate::servers::Persistence::Snapshots;
use crate::settings::count;
use crate::workload::{Maker, Workload};

pub fn run() {
    let (events, beats) = (count("EVENTS", 150_000), count("HEARTBEATS", 1_000_000));
    let workloads = [
        ("all", Maker::new().all(events / 3)),
        ("sequences", Maker::new().sequences(events / 3)),
        ("heartbeats, 100 each", Maker::new().heartbeats(events / 100, 100)),
        ("heartbeats, all for one", Maker::new().heartbeats(1, beats)),
        (
            "all, started by a trigger",
            Workload { is_triggered: true, ..Maker::new().all(events / 3) },
        ),
    ];
    let [mut a, mut b, mut c, mut d, mut e] =
        workloads.each_ref().map(|(_, workload)| || ours::drain_fresh(workload, Snapshots));
    let runs = take_turns([&mut a, &mut b, &mut c, &mut d, &mut e]);

    heading("Conditions, through a backlog");
    table("Workload | events | events/s | against all");
    let flat = Spread::of(&runs[0], Run::rate).median();
    for ((name, workload), runs) in workloads.iter().zip(&runs) {
        let (events, rate) = (whole(workload.events.len()), Spread::of(runs, Run::rate));
        row(format!("{name} | {events} | {rate} | {}×", number(rate.median() / flat)));
    }
    let sets = workloads
        .iter()
        .zip(&runs)
        .map(|((name, _), runs)| (name.to_string(), Vec::from_iter(runs)));
    usage_table(&Vec::from_iter(sets));
}
