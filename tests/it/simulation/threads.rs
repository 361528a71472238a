//! The threads of all instances, and starting each again after an error.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use eventwait::kafka::{BrokerError, Role};
use eventwait::service::{Config, InstanceState, Journal, ServiceError};
use eventwait::store::{Shard, StoreError};
use futures_util::future::LocalBoxFuture;

use super::coverage::HardCase;
use super::kafka::SimulatedKafka;
use super::store::SimulatedRedis;
use super::tasks::{Job, Task};
use super::world::World;
use crate::support::SECOND;
use crate::support::time::Ms;

const JOBS: [Job; 5] =
    [Job::Sample, Job::Read(Role::Commands), Job::Read(Role::Events), Job::Own, Job::Heal];
/// A thread that is frozen for this long is evicted from its group, and loses any lease.
const SESSION: Ms = 3 * SECOND;

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

struct Thread {
    job: Job,
    instance: usize,
    running: Option<LocalBoxFuture<'static, Result<(), ServiceError>>>,
    woken: Arc<Woken>,
    frozen: std::ops::Range<Ms>,
}

struct Instance {
    state: Arc<InstanceState>,
    epoch: u64,
    has_seen_loss: bool,
}

pub struct Threads {
    world: World,
    redis: SimulatedRedis,
    config: Config,
    instances: Vec<Instance>,
    all: Vec<Thread>,
    /// Until then, a worker that reports a loss is wrong.
    pub may_see_loss: bool,
}

impl Threads {
    pub fn new(world: &World, redis: &SimulatedRedis, config: Config, instances: usize) -> Self {
        let (world, redis) = (world.clone(), redis.clone());
        let mut threads =
            Self { world, redis, config, instances: vec![], all: vec![], may_see_loss: false };
        for instance in 0..instances {
            threads.instances.push(threads.new_instance());
            JOBS.into_iter().for_each(|job| threads.add(job, instance));
        }
        threads
    }

    fn add(&mut self, job: Job, instance: usize) {
        self.all.push(Thread { job, instance, running: None, woken: Arc::default(), frozen: 0..0 });
    }

    fn new_instance(&self) -> Instance {
        let journal = Journal::read(&self.kafka(0)).unwrap();
        let state = Arc::new(InstanceState::new(self.config.clone()));
        Instance { state, epoch: journal.store.unwrap().0, has_seen_loss: false }
    }

    pub fn kafka(&self, thread: usize) -> SimulatedKafka {
        SimulatedKafka { world: self.world.clone(), thread }
    }

    fn start(&mut self, thread: usize) {
        let Thread { job, instance, .. } = self.all[thread];
        let Instance { state, epoch, .. } = &self.instances[instance];
        let (kafka, redis) = (self.kafka(thread), self.redis.clone());
        let task = Task { state: state.clone(), epoch: *epoch, kafka, redis };
        self.all[thread].running = Some(Box::pin(task.run(job)));
    }

    /// A person runs `eventwait rebuild --reshard`, which takes the store from whoever has it.
    pub fn reshard(&mut self, shards: Shard) {
        self.world.trace(format_args!("thread {} is to make {shards} shards", self.all.len()));
        self.may_see_loss = true;
        self.add(Job::Reshard(shards), 0);
        self.start(self.all.len() - 1);
    }

    /// Whether a rebuild is under way, and keeps its lease.
    pub fn is_rebuilding(&self) -> bool {
        let now = self.world.now();
        self.all.iter().any(|one| {
            let has_lease = !one.frozen.contains(&now) || now < one.frozen.start + SESSION;
            matches!(one.job, Job::Heal | Job::Reshard(_)) && one.running.is_some() && has_lease
        })
    }

    pub fn is_runnable(&self, thread: usize) -> bool {
        let one = &self.all[thread];
        let has_work = one.running.is_some()
            || match one.job {
                Job::Heal => self.instances[one.instance].has_seen_loss && !self.is_rebuilding(),
                Job::Reshard(_) => false,
                _ => true,
            };
        has_work
            && !one.frozen.contains(&self.world.now())
            && (one.woken.0.load(Relaxed) || !self.world.state().resting.contains(&thread))
    }

    pub fn runnable(&self) -> Vec<usize> {
        (0..self.all.len()).filter(|&thread| self.is_runnable(thread)).collect()
    }

    pub fn poll(&mut self, thread: usize) -> Result<(), String> {
        if self.all[thread].running.is_none() {
            self.start(thread);
        }
        let Thread { job, instance, running, woken, .. } = &mut self.all[thread];
        let (job, instance) = (*job, *instance);
        woken.0.store(false, Relaxed);
        self.world.state().current = thread;
        self.world.state().resting.remove(&thread);
        let waker = Waker::from(woken.clone());
        let polled = running.as_mut().unwrap().as_mut().poll(&mut Context::from_waker(&waker));
        if let Some(have_grown) = self.world.state().announced.take() {
            self.instances.iter().for_each(|one| one.state.hear(have_grown));
        }
        let Poll::Ready(result) = polled else { return Ok(()) };
        self.world.state().rest();
        let Err(error) = result else {
            self.all[thread].running = None;
            self.instances[instance].has_seen_loss = false;
            return Ok(());
        };
        if error != ServiceError::Rebuilding {
            self.world.trace(format_args!("thread {thread}, {job:?}, fails: {error}"));
        }
        self.stop(thread);
        self.instances[instance].has_seen_loss |= error.is_loss();
        if self.is_expected(job, &error) { Ok(()) } else { Err(format!("{job:?} failed: {error}")) }
    }

    fn is_expected(&self, job: Job, error: &ServiceError) -> bool {
        use {BrokerError as Broker, ServiceError as Service, StoreError as Store};
        match error {
            Service::Store(Store::Unavailable(_) | Store::Overtaken | Store::Behind) => true,
            Service::Kafka(Broker::Unavailable(_) | Broker::Aborted(_)) => true,
            Service::Store(Store::TokenChanged) | Service::Lost(_) | Service::Rebuilding => {
                self.may_see_loss
            }
            // A reader may have an old position. It starts again, and finds that nothing is missing.
            Service::Gap(_) => matches!(job, Job::Read(_)) && self.world.state().has_deleted,
            // Only a rebuild that was itself frozen waits that long for its shards.
            Service::OtherStore => self.all.iter().any(|one| !one.frozen.is_empty()),
            _ => false,
        }
    }

    pub fn stop(&mut self, thread: usize) {
        let Thread { job, running, .. } = &mut self.all[thread];
        let was_rebuilding = running.take().is_some() && matches!(job, Job::Heal | Job::Reshard(_));
        let state = &mut *self.world.state();
        state.reached.extend(was_rebuilding.then_some(HardCase::InterruptedRebuild));
        state.reached.extend(state.unwritten.remove(&thread).then_some(HardCase::CrashBeforeWrite));
    }

    /// The threads of the process that has this one.
    pub fn process_of(&self, thread: usize) -> std::ops::Range<usize> {
        let Thread { job, instance, .. } = self.all[thread];
        let first = instance * JOBS.len();
        if JOBS.contains(&job) { first..first + JOBS.len() } else { thread..thread + 1 }
    }

    /// Kills the process that has this thread. An instance starts again at once, and remembers nothing.
    pub fn kill(&mut self, thread: usize) {
        self.process_of(thread).for_each(|thread| self.stop(thread));
        if JOBS.contains(&self.all[thread].job) {
            self.instances[self.all[thread].instance] = self.new_instance();
        }
        self.world.reach(HardCase::Crash);
    }

    pub fn freeze(&mut self, thread: usize, until: Ms) {
        self.all[thread].frozen = self.world.now()..until;
    }

    /// Starts another instance, since all the others may be frozen for good.
    pub fn add_instance_if_frozen(&mut self) {
        if self.all.iter().any(|one| one.frozen.contains(&self.world.now())) {
            self.instances.push(self.new_instance());
            JOBS.into_iter().for_each(|job| self.add(job, self.instances.len() - 1));
        }
    }

    /// Returns whether any was frozen.
    pub fn thaw(&mut self) -> bool {
        let now = self.world.now();
        let frozen = self.all.iter_mut().filter(|one| one.frozen.contains(&now));
        frozen.map(|one| one.frozen.end = now).count() > 0
    }

    pub fn pass(&mut self, time: Ms) {
        self.world.pass(time);
        let now = self.world.now();
        let is_silent =
            |one: &Thread| one.frozen.contains(&now) && now >= one.frozen.start + SESSION;
        for thread in (0..self.all.len()).filter(|&thread| is_silent(&self.all[thread])) {
            self.world.state().evict(thread);
        }
    }
}
