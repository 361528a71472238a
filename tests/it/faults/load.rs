//! Continuous random load, as overlapping rounds that share no activity and no key.

use std::collections::HashSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::histories::generator::{Mix, TICK};
use crate::histories::judge::{Published, Terms};
use crate::histories::traffic::{Traffic, seed};
use crate::histories::{CROWDED, SERVED};
use crate::support::output::Output;
use crate::support::*;

/// Begins every id and key of the load.
pub const PREFIX: &str = "round-";
/// About how many activities one history of that mix has.
const ACTIVITIES_IN_A_HISTORY: usize = 4;
/// A round begins as the one before sends its last records.
const INTERVAL: Duration = Duration::from_millis((CROWDED.ticks * TICK).unsigned_abs());

pub struct Round {
    traffic: Traffic,
    left_out: HashSet<String>,
}

/// As [`play_mix`], but without triggers. So each activity has a command, and each id ends once.
pub fn play(ns: &Namespace, activities: usize, meanwhile: impl FnOnce()) -> Vec<Round> {
    play_mix(ns, Mix { has_triggers: false, ..CROWDED }, activities, meanwhile)
}

/// Plays rounds of about that many activities while `meanwhile` runs. Returns once the last has
/// been sent and its timers are due.
pub fn play_mix(
    ns: &Namespace,
    mix: Mix,
    activities: usize,
    meanwhile: impl FnOnce(),
) -> Vec<Round> {
    let seed = seed();
    thread::scope(|scope| {
        // Dropped by a panic too, which would otherwise wait for ever on the load.
        let (running, stopped) = mpsc::channel::<()>();
        let conductor = scope.spawn(move || {
            let mut players = Vec::new();
            loop {
                let seed = seed.wrapping_add(players.len() as u64);
                players.push(scope.spawn(move || Round::play(ns, seed, mix, activities)));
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
    fn play(ns: &Namespace, seed: u64, mix: Mix, activities: usize) -> Self {
        let label = format!("{PREFIX}{:08x}-", fastrand::u32(..));
        let traffic = Traffic::live(ns, &label, seed, mix, activities / ACTIVITIES_IN_A_HISTORY);
        traffic.await_timers(SERVED);
        Self { traffic, left_out: HashSet::new() }
    }

    pub fn records(&self) -> &[Record] {
        self.traffic.records()
    }

    /// Keeps some activities from the verdict.
    pub fn leave_out(&mut self, is_out: impl Fn(&str) -> bool) {
        self.left_out.extend(self.traffic.ids().filter(|id| is_out(id)).map(String::from));
    }

    /// What the judge finds wrong with this round's share of the output, on the default terms.
    pub fn violations(&self, completions: &[Output], notices: &[Output]) -> Vec<String> {
        let messages = completions.iter().chain(notices).map(|one| one.json.clone()).collect();
        self.violations_on(Terms::live(SERVED), &Published { messages, ..Published::default() })
    }

    pub fn violations_on(&self, terms: Terms, published: &Published) -> Vec<String> {
        let found = self.traffic.violations(published, terms).into_iter();
        found.filter(|one| !self.left_out.contains(&one.activity)).map(|one| one.account).collect()
    }
}
