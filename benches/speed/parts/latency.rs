//! From the deciding event to reading the completion, against the peer and the floor.

use crate::floor;
use crate::ours::Ours;
use crate::paced::{self, Latency};
use crate::peer::{Peer, Tuning};
use crate::report::{Bar, Spread, heading, number, row, table, take_turns, usage_table, whole};
use crate::servers::Persistence::Snapshots;
use crate::settings::count;
use crate::stage::Stage;

const BAR: Bar = Bar::new(0.5, 0.25, "×");

pub fn run() {
    let (seconds, tuning) = (count("SECONDS", 10), Tuning::for_latency());
    let mut peer = Peer::warm(tuning);
    let ours = |seconds| paced::measure(&mut Ours::start(&Stage::new(), Snapshots), seconds);
    // Untimed: a backlog commits too seldom for the broker and the peer to have compiled that.
    ours(2 * seconds);
    peer.pace_fresh(2 * seconds);
    let runs = take_turns([&mut || ours(seconds), &mut || peer.pace_fresh(seconds), &mut || {
        floor::pace_fresh(seconds)
    }]);

    heading(&format!("Latency at {} events a second (the peer: {tuning})", whole(paced::rate())));
    table("Percentile | eventwait, ms | peer | floor | against the peer | bar");
    for percent in [50, 99] {
        let [ours, theirs, floor] =
            runs.each_ref().map(|runs| Spread::of(runs, |run| run.delays.percentile(percent)));
        let ratio = ours.median() / theirs.median();
        let ratio = if percent == 99 { BAR.judge(ratio) } else { number(ratio) + "× | " };
        row(format!("p{percent} | {ours} | {theirs} | {floor} | {ratio}"));
    }
    let sets = ["eventwait", "peer", "floor"].into_iter().zip(&runs).map(|(name, runs)| {
        (name.to_owned(), runs.iter().map(|Latency { run, .. }| run).collect())
    });
    usage_table(&Vec::from_iter(sets));
}
