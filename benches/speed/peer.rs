//! The Kafka Streams application: one JVM, which runs a fresh application for each stage.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use tempfile::TempDir;

use crate::drain::{Run, drain};
use crate::feed::Gate;
use crate::offsets::{Commits, Offsets, reaches};
use crate::paced::{self, Latency};
use crate::settings::count;
use crate::side::Side;
use crate::stage::{Input, Stage};
use crate::support::servers;
use crate::usage::{Processes, Role};
use crate::workload::{self, Workload};

#[derive(Clone, Copy)]
pub struct Tuning {
    /// `throughput` or `latency`.
    pub aim: &'static str,
    pub commit_ms: usize,
    pub threads: usize,
}

impl Tuning {
    pub fn for_throughput() -> Self {
        Self::chosen("throughput", 200, 2)
    }

    pub fn for_latency() -> Self {
        Self::chosen("latency", 5, 2)
    }

    fn chosen(aim: &'static str, commit_ms: usize, threads: usize) -> Self {
        let get = |name, default| count(&format!("PEER_{}_{name}", aim.to_uppercase()), default);
        Self { aim, commit_ms: get("COMMIT_MS", commit_ms), threads: get("THREADS", threads) }
    }
}

impl std::fmt::Display for Tuning {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "commit interval {} ms, threads {}", self.commit_ms, self.threads)
    }
}

pub struct Peer {
    jvm: Child,
    answers: BufReader<ChildStdout>,
    _state: TempDir,
}

impl Peer {
    /// Starts the JVM, and has it drain an untimed backlog.
    pub fn warm(tuning: Tuning) -> Self {
        let state = TempDir::new().unwrap();
        let mut jvm = Command::new(servers::java_program())
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["@benches/peer/jvm.args", "-cp"])
            .arg("benches/peer/target/classes:benches/peer/target/lib/*")
            .args(["peer.Main", &servers::kafka(), state.path().to_str().unwrap()])
            .args([&tuning.commit_ms.to_string(), &tuning.threads.to_string(), tuning.aim])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(jvm.stdout.take().unwrap());
        let mut peer = Self { jvm, answers, _state: state };
        peer.drain_fresh(&workload::warm_up());
        peer
    }

    pub fn drain_fresh(&mut self, workload: &Workload) -> Run {
        let stage = Stage::new();
        let backlog = stage.load(workload, &Input::BOTH);
        drain(&mut Application::start(self, &stage), workload, &backlog)
    }

    pub fn pace_fresh(&mut self, seconds: usize) -> Latency {
        paced::measure(&mut Application::start(self, &Stage::new()), seconds)
    }

    fn tell(&mut self, command: &str, expected: &str) {
        writeln!(self.jvm.stdin.as_ref().unwrap(), "{command}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer.trim_end(), expected, "the peer's answer to {command:?}");
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.jvm.kill();
        let _ = self.jvm.wait();
    }
}

struct Application<'a> {
    peer: &'a mut Peer,
    stage: &'a Stage,
    commits: Commits,
    repartitions: Offsets,
}

impl<'a> Application<'a> {
    fn start(peer: &'a mut Peer, stage: &'a Stage) -> Self {
        let ns = &stage.ns;
        peer.tell(&format!("start {}", ns.name), "running");
        let own = ns.topics.starting_with(&ns.topic("peer"));
        let repartitions: Offsets = (own.iter().filter(|topic| !topic.ends_with("-changelog")))
            .flat_map(|topic| stage.watcher.ends_of(ns, topic))
            .collect();
        assert!(!repartitions.is_empty(), "the peer has no repartition topic among {own:?}");
        Self { peer, stage, commits: Commits::of(ns, "peer"), repartitions }
    }
}

impl Side for Application<'_> {
    fn stage(&self) -> &Stage {
        self.stage
    }

    fn processes(&self) -> Processes {
        vec![(Role::Jvm, self.peer.jvm.id())]
    }

    fn release(&mut self, gate: &Gate) -> Instant {
        // It is paused, and so finds all of both topics there when it first looks.
        gate.open();
        let start = Instant::now();
        self.peer.tell("go", "going");
        start
    }

    fn committed(&self, partitions: &Offsets) -> Offsets {
        self.commits.get(partitions)
    }

    fn has_finished(&self, _: usize) -> bool {
        // Commits before ends: what a committed record caused then lies within those ends.
        let committed = self.commits.get(&self.repartitions);
        reaches(&committed, &self.stage.watcher.ends(&self.repartitions))
    }
}

impl Drop for Application<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.peer.tell("stop", "stopped");
        }
    }
}
