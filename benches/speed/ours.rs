//! The service, with its default settings and a Redis of its own.

use crate::drain::{Run, drain};
use crate::feed::TRIGGER;
use crate::offsets::{Commits, Offsets};
use crate::servers::{Persistence, RedisServers};
use crate::settings::text;
use crate::side::Side;
use crate::stage::{Input, Stage};
use crate::support::groups::Group;
use crate::support::instance::Instance;
use crate::support::private_redis::url_of;
use crate::support::{process, wait};
use crate::usage::{Processes, Role};
use crate::workload::{Maker, Workload};

pub struct Ours<'a> {
    stage: &'a Stage,
    instances: Vec<Instance>,
    pub redis: RedisServers,
    commits: [Commits; 2],
    /// Activities that earlier workloads have left waiting.
    pub left_waiting: usize,
}

/// The eventwait to measure.
pub fn binary() -> String {
    text("BINARY", env!("CARGO_BIN_EXE_eventwait"))
}

/// Drains the whole of a workload, with one instance and one Redis that have done nothing else.
pub fn drain_fresh(workload: &Workload, persistence: Persistence) -> Run {
    let stage = Stage::new();
    let backlog = stage.load(workload, &Input::BOTH);
    let settings = stage.ns.file("settings.toml", if workload.is_triggered { TRIGGER } else { "" });
    let mut ours = Ours::on(&stage, RedisServers::single(persistence), 1, &["--config", &settings]);
    drain(&mut ours, workload, &backlog)
}

/// Starts a build, and gives it a new workload at each call. Turns that need no start are close
/// together, so that a change in the machine's speed hits both sides.
pub fn turns_of(
    binary: &str,
    flags: &[&str],
    stage: &Stage,
    make: impl Fn(&mut Maker) -> Workload,
) -> impl FnMut() -> Run {
    let redis = RedisServers::single(Persistence::None);
    let (mut ours, mut maker) = (Ours::from_binary(binary, stage, redis, 1, flags), Maker::new());
    move || {
        let workload = make(&mut maker);
        let run = drain(&mut ours, &workload, &stage.load(&workload, &Input::BOTH));
        ours.left_waiting += workload.activities.len() - workload.completing().len();
        run
    }
}

impl<'a> Ours<'a> {
    pub fn start(stage: &'a Stage, persistence: Persistence) -> Self {
        Self::on(stage, RedisServers::single(persistence), 1, &[])
    }

    pub fn on(stage: &'a Stage, redis: RedisServers, instances: usize, flags: &[&str]) -> Self {
        Self::from_binary(&binary(), stage, redis, instances, flags)
    }

    /// Returns once each instance has its share of the work.
    pub fn from_binary(
        binary: &str,
        stage: &'a Stage,
        redis: RedisServers,
        instances: usize,
        flags: &[&str],
    ) -> Self {
        let ns = &stage.ns;
        let mut command = process::eventwait_at(binary);
        command.args(["serve", "--kafka", ns.brokers(), "--redis", &url_of(&redis.nodes)]);
        command.args(["--namespace", &ns.name, "--http", "127.0.0.1:0"]).args(flags);
        let instances = Vec::from_iter((0..instances).map(|_| Instance::start(&mut command)));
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
        Self { stage, instances, redis, commits, left_waiting: 0 }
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
        instances.chain(self.redis.processes()).collect()
    }

    fn redis(&self) -> Option<&RedisServers> {
        Some(&self.redis)
    }

    fn committed(&self, partitions: &Offsets) -> Offsets {
        let of_group = |(input, commits): (&Input, &Commits)| {
            let mut own = partitions.clone();
            own.retain(|(topic, _), _| topic.ends_with(input.name()));
            commits.get(&own)
        };
        Input::BOTH.iter().zip(&self.commits).flat_map(of_group).collect()
    }

    fn has_finished(&self, still_waiting: usize) -> bool {
        self.gauge("eventwait_waiting_activities") == (self.left_waiting + still_waiting) as f64
            && self.gauge("eventwait_outbox_depth") == 0.0
    }
}
