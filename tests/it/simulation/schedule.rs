//! One run: a workload under faults, and then calm until everything has aged out.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use eventwait::domain::{Limits, Millis, Partition, Rules, Timestamp};
use eventwait::kafka::{Role, ends};
use eventwait::service::{InstanceState, JournalRecord, OffsetSample, ServiceError};
use eventwait::store::{Memory, Mode, StoreStatus, StoreToken};
use eventwait::wire::sources::{Decoder, Format};
use fastrand::Rng;
use futures_util::future::LocalBoxFuture;

use super::coverage::{HardCase, Reached};
use super::judge::{judge, published_counts, store_status, waiting_activities};
use super::kafka::SimulatedKafka;
use super::lua::Lua;
use super::plan::{HISTORY, Plan, SPAN, START, TOLERANCE};
use super::store::{NODES, SimulatedRedis, Snapshot};
use super::tasks::Task;
use super::world::World;
use crate::support::time::Ms;
use crate::support::workload::Workload;
use crate::support::{PARTITIONS, SECOND};

const INSTANCES: usize = 2;
/// The threads of each instance.
const JOBS: [Job; 5] = [
    Job::Work(Role::Commands),
    Job::Work(Role::Events),
    Job::Work(Role::Relay),
    Job::Rebuild,
    Job::UpdateReplayStart,
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    Work(Role),
    Rebuild,
    UpdateReplayStart,
}

#[derive(Default)]
struct Thread {
    running: Option<LocalBoxFuture<'static, Result<(), ServiceError>>>,
    asleep_until: Ms,
    /// It lost its partitions while it slept, and has not started again since.
    was_evicted: bool,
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
    // The service draws from this thread's generator.
    fastrand::seed(seed);
    let plan = Plan::new(&mut rng);
    let workload = Workload::sized(&plan.label, seed, plan.sizes, START, SPAN);
    let world = World::new(rng.fork(), workload.records());
    let mut run = Run::new(plan.clone(), &world, lua);
    let published = run
        .under_faults(&mut rng)
        .and_then(|()| run.in_calm())
        .and_then(|()| judge(&world, &run.redis, workload, run.has_lost_writes))
        .and_then(|published| {
            if rng.u8(..3) == 0 {
                run.under_changed_settings().map(|()| published)
            } else {
                Ok(published)
            }
        })
        .map_err(|broken| format!("{broken}\n{plan:?}"))?;
    Ok((world.state().reached.clone(), published))
}

fn job(thread: usize) -> Job {
    JOBS[thread % JOBS.len()]
}

impl Run {
    fn new(plan: Plan, world: &World, lua: Option<Lua>) -> Self {
        let token = StoreToken::new(plan.shards, 1, Mode::Serving);
        world.append(&[JournalRecord::Store { shards: token.shards, epoch: 1 }.message()]);
        Self {
            world: world.clone(),
            redis: SimulatedRedis::new(world, token, plan.replicated, lua),
            instances: (0..INSTANCES)
                .map(|_| Arc::new(InstanceState::new(plan.config.clone())))
                .collect(),
            threads: (0..INSTANCES * JOBS.len()).map(|_| Thread::default()).collect(),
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
        self.pass(self.plan.outage);
        while self.world.now() < START + self.plan.outage + SPAN {
            self.pass(if rng.u8(..10) == 0 {
                rng.i64(0..SPAN / 3)
            } else {
                rng.i64(200..4 * SECOND)
            });
            self.disturb_redis(rng);
            self.disturb_topics(rng);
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
        self.world.state().unreadable.clear();
        // Those asleep now wake only after their activities have been forgotten.
        for thread in 0..self.threads.len() {
            if self.threads[thread].asleep_until > self.world.now() {
                self.world.state().evict(thread);
            }
        }
        self.settle(3 * TOLERANCE)?;
        self.settle(HISTORY + 3 * TOLERANCE)?;
        self.threads.iter_mut().for_each(|thread| thread.asleep_until = 0);
        self.read_to_the_end()?;
        self.settle(HISTORY + 3 * TOLERANCE)
    }

    /// Reading may pause for longer than [`Self::settle`] waits. It stands still only if a further
    /// tolerance moves no checkpoint.
    fn read_to_the_end(&mut self) -> Result<(), String> {
        let mut before = None;
        loop {
            self.settle(TOLERANCE)?;
            let ends = ends(&self.world.ranges(&self.world.topics.inputs().collect::<Vec<_>>()));
            let StoreStatus { applied, shards, .. } = store_status(&self.redis);
            if ends.as_ref() == Ok(&applied) {
                return Ok(());
            } else if before.as_ref() == Some(&applied) {
                return Err(format!("reading stands still short of {ends:?}, at {shards:?}"));
            }
            before = Some(applied);
        }
    }

    /// Empties Redis, and rebuilds it under settings that refuse every registration and skip every
    /// event. The same activities must then wait for the same events, and nothing be published.
    fn under_changed_settings(&mut self) -> Result<(), String> {
        let state =
            |run: &Self| (waiting_activities(&run.world, &run.redis), published_counts(&run.world));
        // Only a commit tells a rebuild how far the old settings were used.
        self.settle(3 * SECOND)?;
        let before = state(self);
        let mut config = self.plan.config.clone();
        config.rules = Rules {
            event_window: Millis(1),
            history: Millis(1),
            limits: Limits { wait_records: 0, ..Limits::default() },
            ..config.rules
        };
        config.triggers.clear();
        let skip_all = Decoder {
            format: Format::Auto,
            only: Some(serde_json::from_str(r#"["Other/*"]"#).unwrap()),
            ..Decoder::AUTO
        };
        config.sources.named.push((self.world.topics.events[0].clone(), skip_all));
        self.instances.fill_with(|| Arc::new(InstanceState::new(config.clone())));
        self.threads.fill_with(Thread::default);
        (0..NODES).for_each(|node| self.redis.flush(node));
        self.has_lost_writes = true;
        self.settle(TOLERANCE)?;

        self.world
            .state()
            .reached
            .extend((!before.0.is_empty()).then_some(HardCase::ChangedSettings));
        match state(self) {
            after if after == before => Ok(()),
            after => {
                Err(format!("a rebuild under other settings turned {before:?} into {after:?}"))
            }
        }
    }

    fn disturb_topics(&self, rng: &mut Rng) {
        let state = &mut *self.world.state();
        if self.plan.loses_topics && rng.u8(..4) == 0 && state.unreadable.pop_first().is_none() {
            let topic = (&self.world.topics.events[0]).into();
            state.unreadable.insert(Partition { topic, number: rng.i32(0..PARTITIONS) });
            state.reached.insert(HardCase::UnreadableTopic);
        }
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
            job(other) == Job::Rebuild
                && self.threads[other].running.is_some()
                && self.is_awake(other)
        };
        job(thread) != Job::Rebuild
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
                state: self.instances[thread / JOBS.len()].clone(),
                kafka: SimulatedKafka { world: self.world.clone(), worker: thread },
                redis: self.redis.clone(),
            };
            match job(thread) {
                Job::Work(role) => Box::pin(task.serve(role)),
                Job::Rebuild => Box::pin(task.rebuild(self.plan.reshard_to)),
                Job::UpdateReplayStart => Box::pin(task.update_replay_start()),
            }
        });
        let polled = running.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        if let Poll::Ready(result) = &polled
            && *result != Err(ServiceError::Rebuilding)
        {
            self.world.trace(format_args!("thread {thread}, {:?}, ends: {result:?}", job(thread)));
        }
        match polled {
            Poll::Pending => {}
            Poll::Ready(Ok(())) => {
                (self.threads[thread].running, self.needs_rebuild) = (None, false);
                self.world.state().reached.insert(HardCase::Rebuild);
            }
            Poll::Ready(Err(error)) => {
                self.crash(thread);
                if (error.is_loss() && !self.has_lost_writes)
                    || matches!(error, ServiceError::Gap(_))
                {
                    return Err(format!("a false alarm: {error}"));
                }
                if error.to_string().contains("what triggers did") {
                    self.world.state().reached.insert(HardCase::LostSubscriptions);
                }
                self.needs_rebuild |= error.is_loss();
                if error.is_loss() || !matches!(job(thread), Job::Work(_)) {
                    self.world.state().idle.insert(thread);
                }
            }
        }
        Ok(())
    }

    fn crash(&mut self, thread: usize) {
        let was_evicted = std::mem::take(&mut self.threads[thread].was_evicted);
        let case = self.threads[thread].running.take().and(match job(thread) {
            Job::Rebuild => Some(HardCase::InterruptedRebuild),
            Job::Work(Role::Commands) if was_evicted => Some(HardCase::CrashAfterEviction),
            _ => None,
        });
        self.world.state().reached.extend(case);
    }

    fn inject_fault(&mut self, thread: usize, rng: &mut Rng) {
        let nap = self.world.now() + rng.i64(0..SPAN / 2);
        let fault = rng.u8(..9);
        self.world.trace(format_args!("fault {fault} at thread {thread}, {:?}", job(thread)));
        match fault {
            0 | 1 => self.crash(thread),
            // Its partitions stand still.
            2 => self.threads[thread].asleep_until = nap,
            // Others take over, and it goes on where it was as if nothing had happened.
            3..=5 => {
                self.threads[thread].asleep_until = if rng.bool() { nap } else { Ms::MAX };
                self.threads[thread].was_evicted = true;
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
            self.redis.state().memory = Memory {
                used: rng.choice([1000, 7000, 8500, 9500]).unwrap(),
                limit: Some(10_000),
                other_nodes: 0,
            };
        }
        if !self.plan.loses_writes {
            return;
        }
        if rng.u8(..4) == 0 {
            self.snapshots.push((0..NODES).map(|node| self.redis.snapshot(node)).collect());
        }
        if rng.u8(..8) == 0 {
            self.has_lost_writes = true;
            let rebuilds = |(thread, other): (usize, &Thread)| {
                job(thread) == Job::Rebuild && other.running.is_some()
            };
            let during_rebuild = self.threads.iter().enumerate().any(rebuilds);
            self.world
                .state()
                .reached
                .extend(during_rebuild.then_some(HardCase::LossDuringRebuild));
            let one = rng.u16(..self.plan.shards);
            let nodes = if rng.bool() { 0..NODES } else { one..one + 1 };
            match rng.choice(&self.snapshots).filter(|_| rng.u8(..3) > 0) {
                Some(old) => {
                    nodes.for_each(|node| self.redis.restart_from(node, &old[usize::from(node)]))
                }
                None => nodes.for_each(|node| self.redis.flush(node)),
            }
            if rng.u8(..4) == 0 {
                self.lose_offsets(rng);
            }
        }
    }

    /// Every group forgets its offsets, so only the output topics can show that Redis went back.
    /// The relays return late, to outboxes that may have filled again.
    fn lose_offsets(&mut self, rng: &mut Rng) {
        self.world.trace(format_args!("every group loses its offsets"));
        for thread in (0..self.threads.len()).filter(|&t| matches!(job(t), Job::Work(_))) {
            self.crash(thread);
            if job(thread) == Job::Work(Role::Relay) {
                self.threads[thread].asleep_until = self.world.now() + rng.i64(0..SPAN / 2);
            }
        }
        let state = &mut *self.world.state();
        (state.committed, state.positions) = Default::default();
        state.reached.insert(HardCase::LossWithoutOffsets);
    }

    /// Lets `time` pass, and then runs until nothing changes any more.
    fn settle(&mut self, mut time: Ms) -> Result<(), String> {
        let state = |run: &Self| {
            let world = run.world.state();
            let records: usize = world.log.values().map(Vec::len).sum();
            (run.redis.primary.items(), records, world.committed.clone(), run.needs_rebuild)
        };
        let mut quiet = 0;
        // A rebuild that waits a few milliseconds uses up a round, and may do so for each record.
        for _ in 0..1000 {
            let before = state(self);
            self.pass(std::mem::replace(&mut time, TOLERANCE / 4));
            for thread in self.runnable() {
                let mut polls = 0..100_000;
                while self.is_runnable(thread) {
                    polls.next().ok_or(format!("thread {thread} spins"))?;
                    self.poll(thread)?;
                }
            }
            let rebuilds = (0..self.threads.len())
                .any(|t| job(t) == Job::Rebuild && self.is_awake(t) && self.has_work(t));
            quiet = if state(self) == before && !rebuilds { quiet + 1 } else { 0 };
            if quiet == 3 {
                return Ok(());
            }
        }
        Err("it never settles".to_owned())
    }
}
