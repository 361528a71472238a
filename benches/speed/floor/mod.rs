//! The floor as a side of the benchmark: a process that runs [`program`], with a Redis of its own.

mod completion;
pub mod program;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::drain::{Run, drain};
use crate::offsets::{Commits, Offsets};
use crate::paced::{self, Latency};
use crate::servers::{Persistence, RedisServers};
use crate::side::Side;
use crate::stage::{Input, Stage};
use crate::support::private_redis::url_of;
use crate::usage::{Processes, Role};
use crate::workload::Workload;

/// The first argument with which the benchmark runs itself as the floor.
pub const ARGUMENT: &str = "--be-the-floor";

pub fn drain_fresh(workload: &Workload, persistence: Persistence) -> Run {
    let stage = Stage::new();
    let backlog = stage.load(workload, &Input::BOTH);
    drain(&mut Floor::start(&stage, persistence), workload, &backlog)
}

pub fn pace_fresh(seconds: usize) -> Latency {
    paced::measure(&mut Floor::start(&Stage::new(), Persistence::Snapshots), seconds)
}

struct Floor<'a> {
    stage: &'a Stage,
    process: Child,
    redis: RedisServers,
    commits: Commits,
}

impl<'a> Floor<'a> {
    fn start(stage: &'a Stage, persistence: Persistence) -> Self {
        let (ns, redis) = (&stage.ns, RedisServers::single(persistence));
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([ARGUMENT, ns.brokers(), &url_of(&redis.nodes), &ns.name])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        assert!(ready.is_some(), "the floor did not start");
        Self { stage, process, redis, commits: Commits::of(ns, "floor") }
    }
}

impl Side for Floor<'_> {
    fn stage(&self) -> &Stage {
        self.stage
    }

    fn redis(&self) -> Option<&RedisServers> {
        Some(&self.redis)
    }

    fn processes(&self) -> Processes {
        [(Role::Service, self.process.id())].into_iter().chain(self.redis.processes()).collect()
    }

    fn committed(&self, partitions: &Offsets) -> Offsets {
        self.commits.get(partitions)
    }

    /// It commits offsets together with the completions that follow from them.
    fn has_finished(&self, _: usize) -> bool {
        true
    }
}

impl Drop for Floor<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
