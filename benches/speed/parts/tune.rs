//! A sweep of the peer's commit interval and threads, to find its best for each aim.

use crate::peer::{Peer, Tuning};
use crate::report::{heading, number, row, table};
use crate::settings::{count, list};
use crate::workload::Maker;

pub fn run() {
    let workload = Maker::new().all(count("TUNE_ACTIVITIES", 100_000));
    sweep("throughput", "50,200,1000", "events/s", |peer| {
        number(peer.drain_fresh(&workload).rate())
    });
    sweep("latency", "1,5,15,30", "p50, ms | p99, ms", |peer| {
        // Untimed, so that the peer has compiled its commits.
        peer.pace_fresh(count("TUNE_SECONDS", 8));
        let delays = peer.pace_fresh(count("TUNE_SECONDS", 8)).delays;
        [50, 99].map(|percent| number(delays.percentile(percent))).join(" | ")
    });
}

fn sweep(aim: &'static str, intervals: &str, columns: &str, cells: impl Fn(&mut Peer) -> String) {
    let numbers = |name: &str, default| list(name, default, |word| word.parse::<usize>().ok());
    heading(&format!("The peer, tuned for {aim}"));
    table(&format!("Commit interval, ms | threads | {columns}"));
    for commit_ms in numbers(&format!("TUNE_{}_COMMIT_MS", aim.to_uppercase()), intervals) {
        for threads in numbers("TUNE_THREADS", "1,2,3") {
            let mut peer = Peer::warm(Tuning { aim, commit_ms, threads });
            row(format!("{commit_ms} | {threads} | {}", cells(&mut peer)));
        }
    }
}
