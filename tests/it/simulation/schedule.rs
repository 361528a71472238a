//! One run: a history under faults, and then calm until everything has aged out.

use eventwait::base::Offsets;
use eventwait::kafka::ends;
use eventwait::service::{Generation, JournalRecord};
use eventwait::store::{Mode, StoreToken};
use fastrand::Rng;

use super::coverage::{HardCase, Reached};
use super::lua::Lua;
use super::plan::{Plan, START};
use super::store::{SimulatedRedis, Writes};
use super::threads::Threads;
use super::verdict::{judge, leftovers};
use super::world::World;
use crate::histories::judge::Terms;
use crate::support::SECOND;
use crate::support::time::Ms;

/// Polls at one instant, beyond which some thread is taken to spin.
const MOST_POLLS: usize = 20_000;
/// Moves of the clock, after which the faults end although input is still unread.
const MOST_FAULTY_ROUNDS: usize = 80;
/// Moves of the clock, beyond which the service is taken to be stuck.
const MOST_ROUNDS: usize = 200;

pub struct Run {
    pub plan: Plan,
    pub rng: Rng,
    pub world: World,
    pub redis: SimulatedRedis,
    pub threads: Threads,
    /// Each has every node.
    pub snapshots: Vec<Vec<Writes>>,
    /// Some process is frozen until its activities have been forgotten.
    pub has_sleeper: bool,
    /// Where the input ended when the service started, until it has applied that much.
    backlog: Option<Offsets>,
    terms: Terms,
}

/// The cases that a run reached, and what it published.
type Outcome = (Reached, Vec<Vec<u8>>);

/// An error has the rule that it broke.
pub fn run(seed: u64, lua: Option<Lua>) -> Result<Outcome, String> {
    run_with(seed, lua, |plan| plan).map_err(|broken| {
        match run_with(seed, None, Plan::without_faults) {
            Ok(_) => broken,
            Err(_) => format!("(it fails without faults too) {broken}"),
        }
    })
}

fn run_with(seed: u64, lua: Option<Lua>, change: fn(Plan) -> Plan) -> Result<Outcome, String> {
    let mut rng = Rng::with_seed(seed);
    // The service draws from this thread's generator.
    fastrand::seed(seed);
    let plan = change(Plan::new(&mut rng));
    let world = World::new(rng.fork(), plan.partitions);
    world.trace(format_args!("{plan:?}"));
    let history = world.deliver(plan.history(rng.u64(..)), &plan);
    let mut run = Run::new(plan, rng, &world, lua);
    run.under_faults()?;
    let calm = run.in_calm();
    // A wrong message says more than what it leaves behind.
    if calm.is_ok() || run.has_applied_all() {
        judge(&world, &history, run.terms)?;
    }
    calm?;
    let state = world.state();
    Ok((state.reached.clone(), state.output.iter().map(|one| one.value.clone()).collect()))
}

impl Run {
    fn new(plan: Plan, mut rng: Rng, world: &World, lua: Option<Lua>) -> Self {
        let partitions = world.ranges(&[&world.topics.state]).len() as i32;
        let generation = Generation { id: 1, shards: plan.shards, partitions };
        world.append(&[JournalRecord::Generation(generation).message()]);
        world.pass(plan.outage);
        let token = StoreToken::new(plan.shards, generation.id, Mode::Serving);
        let redis = SimulatedRedis::new(world, token, plan.is_cluster, lua);
        let threads = Threads::new(world, &redis, plan.config(), plan.instances);
        let backlog = ends(&world.input_ranges()).ok().filter(|_| plan.outage > 0);
        let terms = Terms { is_at_least_once: !plan.has_transactions, ..Terms::live(plan.periods) };

        let state = &mut *world.state();
        (state.has_transactions, state.keeps_input) = (plan.has_transactions, !plan.deletes_input);
        state.sizes.state = if rng.u8(..3) == 0 { 400 } else { state.sizes.state };
        let (world, snapshots) = (world.clone(), Vec::new());
        Self { plan, rng, world, redis, threads, snapshots, has_sleeper: false, backlog, terms }
    }

    fn under_faults(&mut self) -> Result<(), String> {
        self.world.state().failure_odds =
            if self.plan.has_crashes { self.rng.u32(20..300) } else { 0 };
        let (fault_odds, polls) = (self.rng.u32(20..300), self.rng.usize(30..300));
        let end = (self.plan.last_record() + 8 * SECOND).max(self.world.now() + 10 * SECOND);
        for round in 0.. {
            let is_done = || round >= MOST_FAULTY_ROUNDS || self.has_applied_all();
            if self.world.now() >= end && is_done() {
                break;
            }
            for _ in 0..self.rng.usize(..polls) {
                let Some(thread) = self.rng.choice(self.threads.runnable()) else { break };
                let was_in_gap = self.world.state().unwritten.contains(&thread);
                self.threads.poll(thread)?;
                // The gap between Kafka's commit and Redis's write is short, and matters most.
                let is_in_gap = was_in_gap || self.world.state().unwritten.contains(&thread);
                if self.rng.u32(..if is_in_gap { 6 } else { fault_odds }) == 0 {
                    self.inject_fault(thread);
                }
            }
            if self.rng.u8(..3) == 0 {
                self.keep_house();
            }
            self.watch_backlog();
            let is_brief =
                self.rng.u8(..4) == 0 || (self.backlog.is_some() && self.rng.u8(..8) > 0);
            self.threads.pass(self.rng.i64(1..=if is_brief { 100 } else { self.plan.stride }));
        }
        Ok(())
    }

    /// An activity that needs all its members may miss the events of a stalled partition, and of one that is
    /// not sorted. So a backlog is held to its own terms if it is sorted, and is applied before any can stall.
    fn watch_backlog(&mut self) {
        let Some(ends) = &self.backlog else { return };
        let started = START + self.plan.outage;
        let may_stall = self.world.now() - started > 2 * self.plan.periods.tolerance;
        if may_stall || self.plan.loses_partitions || self.plan.delay > 0 {
            self.backlog = None;
        } else if self.has_applied(ends) {
            (self.terms.started, self.backlog) = (started, None);
            self.world.reach(HardCase::StrictBacklog);
        }
    }

    fn has_applied(&self, ends: &Offsets) -> bool {
        self.redis.status().is_some_and(|(token, status)| {
            let is_applied = |(partition, end)| status.applied.get(partition).unwrap_or(&0) >= end;
            token.mode == Mode::Serving && ends.iter().all(is_applied)
        })
    }

    fn has_applied_all(&self) -> bool {
        ends(&self.world.input_ranges()).is_ok_and(|ends| self.has_applied(&ends))
    }

    fn in_calm(&mut self) -> Result<(), String> {
        self.world.trace(format_args!("calm"));
        self.world.state().failure_odds = 0;
        self.world.state().yield_odds = 16;
        self.world.state().unreadable.clear();
        self.threads.pass(10 * SECOND);
        self.threads.add_instance_if_frozen();
        self.age_out()?;
        if self.threads.thaw() {
            self.world.trace(format_args!("the frozen go on"));
            self.age_out()?;
        }
        if self.has_sleeper || self.rng.u8(..4) == 0 {
            // Whatever was written late, Kafka alone must still be enough.
            self.tidy_and_compact();
            self.threads.may_see_loss = true;
            self.redis.nodes().for_each(|node| self.redis.flush(node));
            self.age_out()?;
        }
        Ok(())
    }

    /// Lets whole periods pass, until all input is applied and the store has nothing left.
    fn age_out(&mut self) -> Result<(), String> {
        let period = self.plan.periods.history + 2 * self.plan.periods.event_window + 10 * SECOND;
        let (mut problem, mut clean_rounds) = (String::new(), 0);
        for round in 0..MOST_ROUNDS {
            self.run_until_all_rest()?;
            let is_serving = self.has_applied_all() && !self.threads.is_rebuilding();
            let found = match is_serving {
                true => leftovers(&self.redis),
                false => Some(format!("reading stands still at {:?}", self.redis.status())),
            };
            clean_rounds = if found.is_none() { clean_rounds + 1 } else { 0 };
            if clean_rounds == 2 {
                return Ok(());
            }
            problem = found.unwrap_or(problem);
            let time: Ms = if is_serving && round % 2 == 1 { period } else { SECOND };
            self.threads.pass(time);
        }
        Err(problem)
    }

    fn run_until_all_rest(&mut self) -> Result<(), String> {
        for _ in 0..MOST_POLLS {
            let Some(thread) = self.rng.choice(self.threads.runnable()) else { return Ok(()) };
            self.threads.poll(thread)?;
        }
        Err(format!("the threads {:?} spin", self.threads.runnable()))
    }
}
