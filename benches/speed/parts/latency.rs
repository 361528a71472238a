//! From the deciding event to reading the completion, against the peer.

use crate::ours::Ours;
use crate::paced::{self, Latency};
use crate::peer::{Peer, Tuning};
use crate::report::{Bar, Spread, alternate, heading, number, row, table, usage_table, whole};
use crate::settings::count;
use crate::stage::Stage;

const BAR: Bar = Bar::new(0.5, 0.2, "×");

pub fn run() {
    let (seconds, tuning) = (count("SECONDS", 10), Tuning::for_latency());
    let mut peer = Peer::warm(tuning);
    let ours = |seconds| paced::measure(&mut Ours::start(&Stage::new()), seconds);
    // Untimed: a backlog commits too seldom for the broker and the peer to have compiled that.
    ours(2 * seconds);
    peer.pace_fresh(2 * seconds);
    let runs = alternate(|| ours(seconds), || peer.pace_fresh(seconds));

    heading(&format!("Latency at {} events a second (the peer: {tuning})", whole(paced::rate())));
    table("Percentile | eventwait, ms | peer, ms | ratio | bar");
    for percent in [50, 99] {
        let [ours, theirs] =
            [&runs.0, &runs.1].map(|runs| Spread::of(runs, |run| run.delays.percentile(percent)));
        let ratio = ours.median() / theirs.median();
        let ratio = if percent == 99 { BAR.judge(ratio) } else { number(ratio) + "× | " };
        row(format!("p{percent} | {ours} | {theirs} | {ratio}"));
    }
    usage_table(&[("eventwait", &runs.0), ("peer", &runs.1)].map(|(name, runs)| {
        (name.to_owned(), runs.iter().map(|Latency { run, .. }| run).collect())
    }));
}
