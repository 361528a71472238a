//! One run: a workload under faults, and then calm until everything has aged out.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use eventwait::domain::Timestamp;
use eventwait::kafka::Role;
use eventwait::service::{InstanceState, JournalRecord, OffsetSample, ServiceError};
use eventwait::store::{Memory, Mode, StoreToken};
use fastrand::Rng;

use super::coverage::{HardCase, Reached};
use super::judge::judge;
use super::kafka::SimulatedKafka;
use super::lua::Lua;
use super::plan::{HISTORY, Plan, SPAN, START, TOLERANCE};
use super::store::{NODES, SimulatedRedis, Snapshot};
use super::tasks::Task;
use super::world::World;
use crate::support::SECOND;
use crate::support::time::Ms;
use crate::support::workload::Workload;

const INSTANCES: usize = 2;
/// The three workers of an instance, and its rebuild.
const THREADS: usize = 4;

#[derive(Default)]
struct Thread {
    running: Option<Pin<Box<dyn Future<Output = Result<(), ServiceError>>>>>,
    asleep_until: Ms,
}

struct Run {
    plan: Plan,
    world: World,
    redis: SimulatedRedis,
    instances: Vec<Arc<InstanceState>>,
    threads: Vec<Thread>,
    /// Each has every node.
    snapshots: Vec<Vec<Snapshot>>,
    has_lost_writes: bool,
    /// A worker has said so since the last rebuild ended.
    needs_rebuild: bool,
}

/// Returns the cases that it reached and what was published, or the rule that this broke.
pub fn run(seed: u64, lua: Option<Lua>) -> Result<(Reached, Vec<Vec<u8>>), String> {
    let mut rng = Rng::with_seed(seed);
    let plan = Plan::new(&mut rng);
    let workload = Workload::sized(&plan.label, seed, plan.sizes, START, SPAN);
    let world = World::new(rng.fork(), workload.records());
    let mut run = Run::new(plan.clone(), &world, lua);
    let published = run
        .under_faults(&mut rng)
        .and_then(|()| run.in_calm())
        .and_then(|()| judge(&world, &run.redis, workload, run.has_lost_writes))
        .map_err(|broken| format!("{broken}\n{plan:?}"))?;
    Ok((world.state().reached.clone(), published))
}

fn role(thread: usize) -> Option<Role> {
    Role::ALL.get(thread % THREADS).copied()
}

impl Run {
    fn new(plan: Plan, world: &World, lua: Option<Lua>) -> Self {
        let token = StoreToken { shards: plan.shards, epoch: 1, mode: Mode::Serving };
        world.append(&[JournalRecord::Store { shards: token.shards, epoch: 1 }.message()]);
        Self {
            world: world.clone(),
            redis: SimulatedRedis::new(world, token, plan.replicated, lua),
            instances: (0..INSTANCES)
                .map(|_| Arc::new(InstanceState::new(plan.config.clone())))
                .collect(),
            threads: (0..INSTANCES * THREADS).map(|_| Thread::default()).collect(),
            snapshots: Vec::new(),
            has_lost_writes: false,
            needs_rebuild: false,
            plan,
        }
    }

    fn under_faults(&mut self, rng: &mut Rng) -> Result<(), String> {
        self.world.state().failure_odds = rng.u32(10..100);
        // A larger workload takes more steps, and so does a rebuild.
        let scale = 1
            + self.plan.sizes.activities * self.plan.sizes.waits / 24
            + 2 * usize::from(self.plan.loses_writes);
        let fault_odds = rng.usize(15..200) * scale;
        while self.world.now() < START + SPAN {
            self.pass(if rng.u8(..10) == 0 {
                rng.i64(0..SPAN / 3)
            } else {
                rng.i64(200..4 * SECOND)
            });
            self.disturb_redis(rng);
            for _ in 0..rng.usize(0..60 * scale) {
                let Some(thread) = rng.choice(self.runnable()) else { break };
                for _ in 0..rng.u32(1..4) {
                    self.poll(thread)?;
                }
                if rng.usize(..fault_odds) == 0 {
                    self.inject_fault(thread, rng);
                }
            }
        }
        Ok(())
    }

    fn in_calm(&mut self) -> Result<(), String> {
        self.world.state().failure_odds = 0;
        self.redis.state().memory = Memory::default();
        // Those asleep now wake only after their activities have been forgotten.
        for thread in 0..self.threads.len() {
            if self.threads[thread].asleep_until > self.world.now() {
                self.world.state().evict(thread);
            }
        }
        self.settle(3 * TOLERANCE)?;
        self.settle(HISTORY + 3 * TOLERANCE)?;
        self.threads.iter_mut().for_each(|thread| thread.asleep_until = 0);
        self.settle(TOLERANCE)?;
        self.settle(HISTORY + 3 * TOLERANCE)
    }

    fn pass(&self, time: Ms) {
        self.world.pass(time);
        let inputs: Vec<_> = self.world.topics.inputs().collect();
        for state in &self.instances {
            if !self.world.state().injects_failure() {
                let time = Timestamp(self.world.now());
                state.set_sample(OffsetSample { time, ranges: self.world.ranges(&inputs) });
            }
        }
    }

    fn is_awake(&self, thread: usize) -> bool {
        self.threads[thread].asleep_until <= self.world.now()
    }

    /// A rebuild starts when one is needed, unless another is under way and awake.
    fn has_work(&self, thread: usize) -> bool {
        let rebuilds = |other| {
            role(other).is_none() && self.threads[other].running.is_some() && self.is_awake(other)
        };
        role(thread).is_some()
            || rebuilds(thread)
            || (self.needs_rebuild && !(0..self.threads.len()).any(rebuilds))
    }

    fn is_runnable(&self, thread: usize) -> bool {
        self.is_awake(thread) && self.has_work(thread) && !self.world.state().idle.contains(&thread)
    }

    fn runnable(&self) -> Vec<usize> {
        (0..self.threads.len()).filter(|&thread| self.is_runnable(thread)).collect()
    }

    fn poll(&mut self, thread: usize) -> Result<(), String> {
        if !self.has_work(thread) {
            return Ok(());
        }
        let running = self.threads[thread].running.get_or_insert_with(|| {
            let task = Task {
                state: self.instances[thread / THREADS].clone(),
                kafka: SimulatedKafka { world: self.world.clone(), worker: thread },
                redis: self.redis.clone(),
            };
            match role(thread) {
                Some(role) => Box::pin(task.serve(role)),
                None => Box::pin(task.rebuild()),
            }
        });
        match running.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => {}
            Poll::Ready(Ok(())) => {
                (self.threads[thread].running, self.needs_rebuild) = (None, false);
                self.world.state().reached.insert(HardCase::Rebuild);
            }
            Poll::Ready(Err(error)) => {
                self.crash(thread);
                if error.needs_rebuild() && !self.has_lost_writes {
                    return Err(format!("a false alarm: {error}"));
                } else if error.needs_rebuild() {
                    self.needs_rebuild = true;
                    self.world.state().idle.insert(thread);
                }
            }
        }
        Ok(())
    }

    fn crash(&mut self, thread: usize) {
        if self.threads[thread].running.take().is_some() && role(thread).is_none() {
            self.world.state().reached.insert(HardCase::InterruptedRebuild);
        }
    }

    fn inject_fault(&mut self, thread: usize, rng: &mut Rng) {
        let nap = self.world.now() + rng.i64(0..SPAN / 2);
        match rng.u8(..9) {
            0 | 1 => self.crash(thread),
            // Its partitions stand still.
            2 => self.threads[thread].asleep_until = nap,
            // Others take over, and it goes on where it was as if nothing had happened.
            3..=5 => {
                self.threads[thread].asleep_until = if rng.bool() { nap } else { Ms::MAX };
                self.world.state().evict(thread);
            }
            6 => self.redis.fail_over(rng.u16(..self.plan.shards)),
            7 => self.disturb_redis(rng),
            _ if rng.bool() => self.world.state().committed.clear(),
            _ => self.world.state().positions.clear(),
        }
    }

    fn disturb_redis(&mut self, rng: &mut Rng) {
        if self.plan.fills_up && rng.u8(..4) == 0 {
            self.redis.state().memory =
                Memory { used: rng.choice([10, 90]).unwrap(), limit: Some(100) };
        }
        if !self.plan.loses_writes {
            return;
        }
        if rng.u8(..4) == 0 {
            self.snapshots.push((0..NODES).map(|node| self.redis.snapshot(node)).collect());
        }
        if rng.u8(..8) == 0 {
            self.has_lost_writes = true;
            let one = rng.u16(..self.plan.shards);
            let nodes = if rng.bool() { 0..NODES } else { one..one + 1 };
            match rng.choice(&self.snapshots).filter(|_| rng.u8(..3) > 0) {
                Some(old) => {
                    nodes.for_each(|node| self.redis.restart_from(node, &old[usize::from(node)]))
                }
                None => nodes.for_each(|node| self.redis.flush(node)),
            }
        }
    }

    /// Lets `time` pass, and then runs until nothing changes any more.
    fn settle(&mut self, mut time: Ms) -> Result<(), String> {
        let state = |run: &Self| {
            let world = run.world.state();
            let records: usize = world.log.values().map(Vec::len).sum();
            (run.redis.primary.items(), records, world.committed.clone(), run.needs_rebuild)
        };
        let mut quiet = 0;
        for _ in 0..100 {
            let before = state(self);
            self.pass(std::mem::replace(&mut time, TOLERANCE / 4));
            for thread in self.runnable() {
                let mut polls = 0..100_000;
                while self.is_runnable(thread) {
                    polls.next().ok_or(format!("thread {thread} spins"))?;
                    self.poll(thread)?;
                }
            }
            quiet = if state(self) == before { quiet + 1 } else { 0 };
            if quiet == 3 {
                return Ok(());
            }
        }
        Err("it never settles".to_owned())
    }
}
