//! Continuous random load, as overlapping rounds that share no activity and no key.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::support::namespace::TOLERANCE;
use crate::support::output::Output;
use crate::support::time::{Ms, await_clock};
use crate::support::workload::{Workload, seed};
use crate::support::*;

/// Long enough that some of an activity's records lie more than twice the tolerance apart.
const SPAN: Ms = 9 * SECOND;
/// A round registers during the first two thirds of its span, and then the next takes over.
const INTERVAL: Duration = Duration::from_millis(SPAN.unsigned_abs() * 2 / 3);

pub struct Round {
    label: String,
    workload: Workload,
    /// The longest that one of its records took to reach Kafka.
    lateness: Ms,
}

/// Plays rounds of that many activities while `meanwhile` runs. Returns once the last has been
/// sent and its deadlines have passed.
pub fn play(ns: &Namespace, activities: usize, meanwhile: impl FnOnce()) -> Vec<Round> {
    let seed = seed();
    thread::scope(|scope| {
        // Dropped by a panic too, which would otherwise wait for ever on the load.
        let (running, stopped) = mpsc::channel::<()>();
        let conductor = scope.spawn(move || {
            let mut players = Vec::new();
            loop {
                let seed = seed.wrapping_add(players.len() as u64);
                players.push(scope.spawn(move || Round::play(ns, seed, activities)));
                if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return players;
                }
            }
        });
        meanwhile();
        drop(running);
        conductor.join().unwrap().into_iter().map(|player| player.join().unwrap()).collect()
    })
}

impl Round {
    fn play(ns: &Namespace, seed: u64, activities: usize) -> Self {
        let (label, start) = (format!("round-{:08x}-", fastrand::u32(..)), now());
        let workload = Workload::labelled(&label, seed, activities, start, SPAN);
        let lateness = workload.play(ns);
        await_clock(start + SPAN);
        Self { label, workload, lateness }
    }

    pub fn records(&self) -> &[Record] {
        self.workload.records()
    }

    /// Takes activities away from the oracle, whose output must then be kept from it too.
    pub fn leave_out(&mut self, is_out: impl Fn(&str) -> bool) {
        self.workload.activities.retain(|activity| !is_out(&activity.id));
    }

    /// What the oracle finds wrong with this round's share of the output.
    pub fn violations(&self, completions: &[Output], notices: &[Output]) -> Vec<String> {
        let own = |outputs: &[Output]| -> Vec<Output> {
            outputs
                .iter()
                .filter(|output| output.activity().starts_with(&self.label))
                .cloned()
                .collect()
        };
        // Order is promised only for records that reach Kafka within the tolerance. A round that
        // met an outage is judged more loosely for it, and the others are not.
        let slack = 2 * TOLERANCE.max(self.lateness);
        let Workload { activities, events, .. } = &self.workload;
        oracle::violations(activities, events, slack, &own(completions), &own(notices))
    }
}
