//! Events a second through a backlog of registrations and events, against the peer and the floor.

use crate::drain::Run;
use crate::peer::{Peer, Tuning};
use crate::report::{Bar, Spread, heading, number, row, table, take_turns, usage_table, whole};
use crate::servers::Persistence::{AppendOnly, Snapshots};
use crate::settings::{chosen, count};
use crate::usage::Role;
use crate::workload::{Maker, Workload};
use crate::{floor, ours};

const ALL_BAR: Bar = Bar::new(1.5, 2.5, "×");
const OTHER_BAR: Bar = Bar::new(1.2, 2.5, "×");
const FLOOR_BAR: Bar = Bar::new(1.8, 1.1, "×");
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

/// Those that the settings choose, with their names.
pub fn workloads() -> impl Iterator<Item = (&'static str, impl Fn(&mut Maker) -> Workload)> {
    let chosen = chosen("WORKLOADS", &WORKLOADS.map(|(name, _)| name).join(","), &WORKLOADS);
    let events = count("EVENTS", 150_000);
    chosen.into_iter().map(move |(name, make)| (name, move |maker: &mut _| make(maker, events)))
}

pub fn run() {
    let tuning = Tuning::for_throughput();
    let mut peer = Peer::warm(tuning);
    heading(&format!("Through a backlog (the peer: {tuning})"));
    table("Workload | events | eventwait, events/s | peer | floor | against the peer | bar");
    let (mut measured, mut against_floor) = (Vec::new(), None);
    for (name, make) in workloads() {
        let workload = make(&mut Maker::new());
        let runs = take_turns([
            &mut || ours::drain_fresh(&workload, Snapshots),
            &mut || peer.drain_fresh(&workload),
            &mut || floor::drain_fresh(&workload, Snapshots),
        ]);
        let [ours, theirs, floor] = runs.each_ref().map(|runs| Spread::of(runs, Run::rate));
        let bar = if name == "all" { ALL_BAR } else { OTHER_BAR };
        let (events, ratio) = (whole(workload.events.len()), ours.median() / theirs.median());
        row(format!("{name} | {events} | {ours} | {theirs} | {floor} | {}", bar.judge(ratio)));
        let [cost, _, least] =
            runs.each_ref().map(|runs| Spread::of(runs, |run| run.cost(&Role::TOTAL)).median());
        let sides = ["eventwait", "peer", "floor"].map(|side| format!("{name}, {side}"));
        measured.extend(sides.into_iter().zip(runs));
        if name == "all" {
            against_floor = Some(cost / least);
            let [runs, peers] =
                take_turns([&mut || ours::drain_fresh(&workload, AppendOnly), &mut || {
                    peer.drain_fresh(&workload)
                }]);
            let [ours, theirs] = [&runs, &peers].map(|runs| Spread::of(runs, Run::rate));
            let ratio = number(ours.median() / theirs.median());
            let name = "all, with the append-only file";
            row(format!("{name} | {events} | {ours} | {theirs} | | {ratio}× | "));
            measured.push((name.to_owned(), runs));
        }
    }
    let sets = measured.iter().map(|(name, runs)| (name.clone(), Vec::from_iter(runs)));
    usage_table(&Vec::from_iter(sets));
    if let Some(ratio) = against_floor {
        table("CPU for each event of all, against the floor | bar");
        row(FLOOR_BAR.judge(ratio));
    }
}
