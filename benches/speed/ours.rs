//! The service, with its default settings and a Redis of its own.

use std::time::Instant;

use crate::drain::{Run, drain};
use crate::feed::Gate;
use crate::offsets::{Commits, Offsets, reaches};
use crate::settings::text;
use crate::side::Side;
use crate::stage::{Input, Stage};
use crate::support::groups::Group;
use crate::support::instance::Instance;
use crate::support::private_redis::{PrivateRedis, url_of};
use crate::support::{process, wait};
use crate::usage::{Processes, Role};
use crate::workload::Workload;

pub struct Ours<'a> {
    stage: &'a Stage,
    instances: Vec<Instance>,
    nodes: Vec<PrivateRedis>,
    commits: [Commits; 2],
    /// Activities that earlier workloads have left waiting.
    pub left_waiting: usize,
}

/// Drains the whole of a workload, with one instance and one Redis that have done nothing else.
pub fn drain_fresh(workload: &Workload) -> Run {
    let stage = Stage::new();
    let backlog = stage.load(workload, &Input::BOTH);
    drain(&mut Ours::start(&stage), workload, &backlog)
}

/// Turns on the append-only file.
pub fn persistent(nodes: Vec<PrivateRedis>) -> Vec<PrivateRedis> {
    nodes.iter().for_each(|node| node.run("CONFIG SET appendonly yes appendfsync everysec"));
    nodes
}

impl<'a> Ours<'a> {
    pub fn start(stage: &'a Stage) -> Self {
        Self::on(stage, persistent(vec![PrivateRedis::start(&[])]), &[])
    }

    /// Starts an instance for each node, and returns once each has its share of the work.
    pub fn on(stage: &'a Stage, nodes: Vec<PrivateRedis>, flags: &[&str]) -> Self {
        let ns = &stage.ns;
        let mut command = process::eventwait_at(&text("BINARY", env!("CARGO_BIN_EXE_eventwait")));
        command.args(["serve", "--kafka", ns.brokers(), "--redis", &url_of(&nodes)]);
        command.args(["--namespace", &ns.name, "--http", "127.0.0.1:0"]).args(flags);
        let instances = Vec::from_iter(nodes.iter().map(|_| Instance::start(&mut command)));
        for name in ["commands", "events", "relay"].map(|suffix| ns.topic(suffix)) {
            let partitions = ns.topics.partitions(&name).len();
            let group = Group::new(ns.brokers(), name);
            // A cooperative rebalance passes through stable states that are not its last.
            wait::until("even shares", || {
                let shares = group.await_shared_by(instances.len());
                shares.concat().len() == partitions
                    && shares.iter().all(|share| share.len() >= partitions / instances.len())
            });
        }
        let commits = Input::BOTH.map(|input| Commits::of(ns, input.name()));
        Self { stage, instances, nodes, commits, left_waiting: 0 }
    }

    /// The bytes that Redis has allocated, less its buffers for clients and the append-only file.
    pub fn stored_bytes(&self) -> f64 {
        let stored = |node: &PrivateRedis| {
            let info: redis::InfoDict = node.query("INFO memory");
            let [used, clients, file] = ["used_memory", "mem_clients_normal", "mem_aof_buffer"]
                .map(|field| info.get::<f64>(field).unwrap());
            used - clients - file
        };
        self.nodes.iter().map(stored).sum()
    }

    fn gauge(&self, name: &str) -> f64 {
        self.instances[0].metric(name)[0].1
    }
}

impl Side for Ours<'_> {
    fn stage(&self) -> &Stage {
        self.stage
    }

    fn processes(&self) -> Processes {
        let instances = self.instances.iter().map(|one| (Role::Service, one.process.id()));
        instances.chain(self.nodes.iter().map(|node| (Role::Redis, node.process.id()))).collect()
    }

    fn release(&mut self, gate: &Gate) -> Instant {
        let start = Instant::now();
        gate.open();
        start
    }

    fn has_consumed(&self, ends: &Offsets) -> bool {
        Input::BOTH.iter().zip(&self.commits).all(|(input, commits)| {
            let mut own = ends.clone();
            own.retain(|(topic, _), _| topic.ends_with(input.name()));
            reaches(&commits.get(&own), &own)
        })
    }

    fn has_finished(&self, still_waiting: usize) -> bool {
        self.gauge("eventwait_waiting_activities") == (self.left_waiting + still_waiting) as f64
            && self.gauge("eventwait_outbox_depth") == 0.0
            // The CPU time of a rewrite is Redis's only once the child has ended.
            && self.nodes.iter().all(|node| node.info("aof_rewrite_in_progress") == Some(0))
    }
}
