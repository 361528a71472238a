//! Timing a side through a backlog, from Kafka's offsets alone, and then checking what it published.

use std::time::{Duration, Instant};

use crate::check::check;
use crate::offsets::{Offsets, reaches};
use crate::servers::RedisServers;
use crate::side::Side;
use crate::stage::Backlog;
use crate::usage::{Meter, Role, Usage, settle};
use crate::workload::{Activity, Workload};

const TIMEOUT: Duration = Duration::from_secs(600);
/// How long a side that has consumed everything may publish nothing, and still not have finished.
const SILENCE: Duration = Duration::from_secs(60);

pub struct Run {
    pub seconds: f64,
    pub events: usize,
    pub usage: Usage,
}

impl Run {
    pub fn rate(&self) -> f64 {
        self.events as f64 / self.seconds
    }

    /// Microseconds of CPU for each event.
    pub fn cost(&self, roles: &[Role]) -> f64 {
        self.usage.cpu(roles) * 1e6 / self.events as f64
    }
}

/// For a backlog that ends with the workload's events.
pub fn drain(side: &mut dyn Side, workload: &Workload, backlog: &Backlog) -> Run {
    let (seconds, usage) = time(side, workload, &workload.completing(), backlog, true);
    Run { seconds, events: workload.events.len(), usage }
}

/// For a backlog of only the workload's registrations.
pub fn register(side: &mut dyn Side, workload: &Workload, backlog: &Backlog) {
    time(side, workload, &[], backlog, false);
}

fn time(
    side: &mut dyn Side,
    workload: &Workload,
    completing: &[&Activity],
    backlog: &Backlog,
    takes_snapshot: bool,
) -> (f64, Usage) {
    let from = side.stage().ends("completions");
    settle(side.processes());
    let meter = Meter::start(side.processes());
    let half_way = (total(&side.committed(&backlog.ends)) + total(&backlog.ends)) / 2;
    let start = side.release(&backlog.gate);
    let snapshot_at = takes_snapshot.then_some(half_way);
    let progress = Progress::follow(side, &backlog.ends, &from, workload, completing, snapshot_at);
    let usage = meter.read();

    let last = check(side.stage(), &from, completing, workload.data());
    assert!(progress.finished, "the completions are right, but the side never came to rest");
    let committed = progress.readable.iter().find(|(_, ends)| reaches(ends, &last));
    let end = committed.expect("no completion after the side had finished").0;
    ((end.max(progress.consumed_at) - start).as_secs_f64(), usage)
}

fn total(offsets: &Offsets) -> i64 {
    offsets.values().sum()
}

pub struct Progress {
    /// How far completions could be read, from each instant at which that was seen to change.
    readable: Vec<(Instant, Offsets)>,
    consumed_at: Instant,
    pub finished: bool,
}

impl Progress {
    /// Watches until the side has dealt with the input up to `ends`. It starts a snapshot when
    /// the committed offsets add up to `snapshot_at`, and the side has not done until that is saved.
    pub fn follow(
        side: &dyn Side,
        ends: &Offsets,
        completions: &Offsets,
        workload: &Workload,
        completing: &[&Activity],
        mut snapshot_at: Option<i64>,
    ) -> Self {
        let (start, watcher) = (Instant::now(), &side.stage().watcher);
        let still_waiting = workload.activities.len() - completing.len();
        let (mut readable, mut consumed) = (vec![(start, completions.clone())], None);
        loop {
            // Often enough for an error of a hundredth, since asking is a load too.
            let [least, most] = [5, 50].map(Duration::from_millis);
            std::thread::sleep((start.elapsed() / 100).clamp(least, most));
            consumed = consumed.or_else(|| {
                let committed = side.committed(ends);
                if snapshot_at.take_if(|at| total(&committed) >= *at).is_some() {
                    side.redis().into_iter().for_each(RedisServers::start_snapshot);
                }
                let is_saving = || side.redis().is_some_and(RedisServers::is_saving_snapshot);
                (reaches(&committed, ends) && !is_saving()).then(Instant::now)
            });
            let at_rest = consumed.is_some()
                && side.has_finished(still_waiting)
                && !side.redis().is_some_and(RedisServers::is_rewriting);
            let stable = watcher.stable_ends(completions);
            let finished = at_rest && stable == watcher.ends(completions);
            let (changed_at, known) = &readable[readable.len() - 1];
            let changed_at = *changed_at;
            if stable != *known {
                readable.push((Instant::now(), stable));
            }
            match consumed {
                Some(consumed_at)
                    if finished || consumed_at.max(changed_at).elapsed() > SILENCE =>
                {
                    return Self { readable, consumed_at, finished };
                }
                _ => assert!(start.elapsed() < TIMEOUT, "gave up waiting for the input to drain"),
            }
        }
    }
}
