//! Events a second through a backlog of registrations and events, against the peer.

use crate::drain::Run;
use crate::ours;
use crate::peer::{Peer, Tuning};
use crate::report::{Bar, Spread, alternate, heading, row, table, usage_table, whole};
use crate::settings::{chosen, count};
use crate::workload::{Maker, Workload};

const BAR: Bar = Bar::new(2.0, 5.0, "×");
const FAN_IN: usize = 1000;

type Make = fn(&mut Maker, usize) -> Workload;

/// Each is given the number of events to aim for.
const WORKLOADS: [(&str, Make); 5] = [
    ("all", |maker, _| maker.all(count("ACTIVITIES", 200_000))),
    ("any", |maker, events| maker.any(events / 3)),
    ("unmatched", Maker::unmatched),
    ("fan-in", |maker, events| maker.fan_in(events.div_ceil(FAN_IN), FAN_IN)),
    ("hot-key", |maker, events| maker.hot_key(events / 2, 2, 1)),
];

pub fn run() {
    let workloads = chosen("WORKLOADS", &WORKLOADS.map(|(name, _)| name).join(","), &WORKLOADS);
    let tuning = Tuning::for_throughput();
    let mut peer = Peer::warm(tuning);
    heading(&format!("Through a backlog (the peer: {tuning})"));
    table("Workload | activities | events | eventwait, events/s | peer, events/s | ratio | bar");
    let mut measured = Vec::new();
    for (name, make) in workloads {
        let workload = make(&mut Maker::new(), count("EVENTS", 150_000));
        let runs = alternate(|| ours::drain_fresh(&workload), || peer.drain_fresh(&workload));
        let [ours, theirs] = [&runs.0, &runs.1].map(|runs| Spread::of(runs, Run::rate));
        let [activities, events] = [workload.activities.len(), workload.events.len()].map(whole);
        let ratio = BAR.judge(ours.median() / theirs.median());
        row(format!("{name} | {activities} | {events} | {ours} | {theirs} | {ratio}"));
        measured
            .extend([(format!("{name}, eventwait"), runs.0), (format!("{name}, peer"), runs.1)]);
    }
    let sets = measured.iter().map(|(name, runs)| (name.clone(), Vec::from_iter(runs)));
    usage_table(&Vec::from_iter(sets));
}
