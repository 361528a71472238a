//! One run: a workload under faults, and then calm until everything has aged out.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use eventwait::domain::{Millis, Rules, Timestamp};
use eventwait::kafka::{Message, Role, Topic};
use eventwait::service::{Config, Ingest, InstanceState, OffsetSample, Relay, ServiceError};
use fastrand::Rng;

use super::kafka::Client;
use super::store::{Cluster, TOKEN};
use super::world::{World, yield_to_scheduler};
use crate::support::output::Output;
use crate::support::time::Ms;
use crate::support::workload::Workload;
use crate::support::{PARTITIONS, SECOND, oracle};

const START: Ms = 1_800_000_000_000;
const SPAN: Ms = 60 * SECOND;
const TOLERANCE: Ms = SECOND;
/// Every command about an activity then falls within its history.
const HISTORY: Ms = SPAN;
const INSTANCES: usize = 2;

struct Worker {
    session: Pin<Box<dyn Future<Output = ServiceError>>>,
    asleep_until: Ms,
}

struct Run {
    world: World,
    cluster: Cluster,
    instances: Vec<Arc<InstanceState>>,
    workers: Vec<Worker>,
}

/// Returns what was published, or the rule that this broke.
pub fn run(seed: u64) -> Result<Vec<Vec<u8>>, String> {
    let mut rng = Rng::with_seed(seed);
    let workload = Workload::generate(seed, rng.usize(2..=5), START, SPAN);
    let world = World::new(rng.fork(), workload.records(), START, TOLERANCE);
    let mut run = Run::new(&world, rng.u8(..3) == 0);

    world.state().failure_odds = rng.u32(10..100);
    let faults = rng.u32(15..200);
    while world.now() < START + SPAN {
        run.pass(if rng.u8(..10) == 0 { rng.i64(0..SPAN / 3) } else { rng.i64(200..4 * SECOND) });
        for _ in 0..rng.u32(0..60) {
            let Some(worker) = rng.choice(run.runnable()) else { break };
            for _ in 0..rng.u32(1..4) {
                run.poll(worker)?;
            }
            if rng.u32(..faults) == 0 {
                run.inject_fault(worker, &mut rng);
            }
        }
    }

    // Those asleep now wake only after their activities have been forgotten.
    world.state().failure_odds = 0;
    for worker in 0..run.workers.len() {
        if run.workers[worker].asleep_until > world.now() {
            world.state().evict(worker);
        }
    }
    run.settle(3 * TOLERANCE)?;
    run.settle(HISTORY + 3 * TOLERANCE)?;
    run.workers.iter_mut().for_each(|worker| worker.asleep_until = 0);
    run.settle(TOLERANCE)?;
    run.settle(HISTORY + 3 * TOLERANCE)?;
    run.judge(&workload)
}

impl Run {
    fn new(world: &World, replicated: bool) -> Self {
        let rules = Rules {
            tolerance: Millis(TOLERANCE),
            event_window: Millis(SPAN / 6),
            history: Millis(HISTORY),
            ..Rules::default()
        };
        let config = Config {
            namespace: "sim".into(),
            commands_topic: "commands".into(),
            rules,
            sources: Default::default(),
            memory_limit: 100,
            chunk: 3,
        };
        let instances =
            (0..INSTANCES).map(|_| Arc::new(InstanceState::new(config.clone()))).collect();
        let mut run = Self {
            world: world.clone(),
            cluster: Cluster::new(world, replicated),
            instances,
            workers: vec![],
        };
        run.workers = (0..INSTANCES * 3)
            .map(|worker| Worker { session: run.session(worker), asleep_until: 0 })
            .collect();
        run
    }

    fn session(&self, worker: usize) -> Pin<Box<dyn Future<Output = ServiceError>>> {
        let (world, cluster, shared) =
            (self.world.clone(), self.cluster.clone(), self.instances[worker / 3].clone());
        let role = Role::ALL[worker % 3];
        let session = async move {
            if role == Role::Relay {
                let mut relay = Relay::new(
                    &shared,
                    cluster.connect(),
                    Client::new(&world, worker, "relay", TOKEN.shards.into()),
                );
                loop {
                    if relay.step().await?.0 > world.now() {
                        world.state().idle.insert(worker);
                    }
                    yield_to_scheduler().await;
                }
            }
            let client = Client::new(&world, worker, role.as_str(), PARTITIONS);
            let partitions = client.partitions();
            let mut ingest = Ingest::start(
                role,
                &shared,
                cluster.connect(),
                client,
                Box::new(world),
                &partitions,
            )
            .await?;
            loop {
                ingest.step().await?;
                yield_to_scheduler().await;
            }
        };
        Box::pin(async {
            let Err::<std::convert::Infallible, _>(error) = session.await;
            error
        })
    }

    fn pass(&self, time: Ms) {
        self.world.pass(time);
        for shared in &self.instances {
            if !self.world.state().injects_failure() {
                shared.set_sample(OffsetSample {
                    time: Timestamp(self.world.now()),
                    ranges: self.world.ranges(),
                });
            }
        }
    }

    fn runnable(&self) -> Vec<usize> {
        let (now, state) = (self.world.now(), self.world.state());
        (0..self.workers.len())
            .filter(|w| self.workers[*w].asleep_until <= now && !state.idle.contains(w))
            .collect()
    }

    fn poll(&mut self, worker: usize) -> Result<(), String> {
        match self.workers[worker].session.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(error) if error.needs_rebuild() => {
                return Err(format!("a false alarm: {error}"));
            }
            Poll::Ready(_) => self.workers[worker].session = self.session(worker),
            Poll::Pending => {}
        }
        Ok(())
    }

    fn inject_fault(&mut self, worker: usize, rng: &mut Rng) {
        let nap = self.world.now() + rng.i64(0..SPAN / 2);
        match rng.u8(..8) {
            0 | 1 => self.workers[worker].session = self.session(worker),
            // Its partitions stand still.
            2 => self.workers[worker].asleep_until = nap,
            // Others take over, and it goes on where it was as if nothing had happened.
            3..=5 => {
                self.workers[worker].asleep_until = if rng.bool() { nap } else { Ms::MAX };
                self.world.state().evict(worker);
            }
            6 => self.cluster.fail_over(rng.u16(..TOKEN.shards)),
            _ if self.world.one_in(2) => self.world.state().committed.clear(),
            _ => self.world.state().positions.clear(),
        }
    }

    /// Lets `time` pass, and then runs until nothing changes any more.
    fn settle(&mut self, mut time: Ms) -> Result<(), String> {
        let state = |run: &Self| {
            let world = run.world.state();
            (run.cluster.primary.items(), world.published.len(), world.committed.clone())
        };
        let mut quiet = 0;
        for _ in 0..100 {
            let before = state(self);
            self.pass(std::mem::replace(&mut time, TOLERANCE / 4));
            for worker in self.runnable() {
                let mut polls = 0..10_000;
                while !self.world.state().idle.contains(&worker) {
                    polls.next().ok_or(format!("worker {worker} spins"))?;
                    self.poll(worker)?;
                }
            }
            quiet = if state(self) == before { quiet + 1 } else { 0 };
            if quiet == 3 {
                return Ok(());
            }
        }
        Err("it never settles".to_owned())
    }

    fn judge(&mut self, workload: &Workload) -> Result<Vec<Vec<u8>>, String> {
        let outputs = |topic: Topic| -> Vec<Output> {
            let output = |message: &Message| Output {
                key: message.key.clone(),
                value: message.value.clone(),
                headers: Vec::new(),
                json: serde_json::from_slice(&message.value).unwrap(),
            };
            self.world.state().published.iter().filter(|m| m.topic == topic).map(output).collect()
        };
        let (completions, notices) = (outputs(Topic::Completions), outputs(Topic::Notices));
        let broken = oracle::violations(
            &workload.activities,
            &workload.events,
            2 * TOLERANCE,
            &completions,
            &notices,
        );
        if !broken.is_empty() {
            return Err(broken.join("\n"));
        }
        let ended =
            workload.activities.iter().filter(|a| !a.is_refused()).count() == completions.len();
        match self.cluster.primary.items() {
            // A worker that sleeps through a failover and a whole activity can strand a subscription.
            left @ 1.. if ended && !self.cluster.has_failed_over() => {
                Err(format!("{left} items are left in the store"))
            }
            _ => Ok(completions.into_iter().chain(notices).map(|output| output.value).collect()),
        }
    }
}
