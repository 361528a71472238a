//! What each thread does, as a future that the scheduler polls. These follow `service::runtime`.

use std::sync::Arc;

use eventwait::base::{Millis, Timestamp};
use eventwait::kafka::{Kafka, Role};
use eventwait::service::{
    Ingest, InstanceState, Journal, OffsetSample, Owner, Rebuild, RebuildMember, RebuildProgress,
    ServiceError, delete_replaced, open_store, read_tokens, reshard, serving_token, take_store,
    verify_epoch,
};
use eventwait::store::{Mode, Shard, StoreToken};

use super::coverage::HardCase;
use super::kafka::SimulatedKafka;
use super::store::SimulatedRedis;
use super::world::yield_to_scheduler;

/// Samples between two moves of the clock, which stands for the real sampler's pace.
const MOST_SAMPLES: usize = 3;
const HANDOVER: Millis = Millis::seconds(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Sample,
    Read(Role),
    Own,
    /// Rebuilds the store if it is lost.
    Heal,
    /// `eventwait rebuild --reshard`, with this many shards in its settings.
    Reshard(Shard),
}

pub struct Task {
    pub state: Arc<InstanceState>,
    /// The journal's, when the instance started.
    pub epoch: u64,
    pub kafka: SimulatedKafka,
    pub redis: SimulatedRedis,
}

impl Task {
    pub async fn run(self, job: Job) -> Result<(), ServiceError> {
        match job {
            Job::Sample => self.sample().await,
            Job::Read(role) => self.read(role).await,
            Job::Own => self.own().await,
            Job::Heal => self.heal().await,
            Job::Reshard(shards) => self.reshard(shards).await,
        }
    }

    async fn sample(&self) -> ! {
        let world = &self.kafka.world;
        loop {
            let began = world.now();
            for number in (0..MOST_SAMPLES).take_while(|_| world.now() == began) {
                let (time, known) = (Timestamp(world.now()), self.state.take_known());
                world.may_yield().await;
                let ranges = world.input_ranges();
                world.may_yield().await;
                if !world.state().injects_failure() {
                    self.state.set_sample(OffsetSample { time, ranges, known });
                    world.state().reached.extend((number > 0).then_some(HardCase::SampleOnDemand));
                }
                world.rest_unless(self.state.sample_is_wanted()).await;
            }
            if world.now() == began {
                world.rest().await;
            }
        }
    }

    async fn read(&self, role: Role) -> Result<(), ServiceError> {
        let kafka = &self.kafka;
        while self.state.sample().is_none() {
            kafka.world.rest().await;
        }
        let mut store = open_store(self.redis.connect(), self.epoch).await?;
        if role == Role::Commands {
            verify_epoch(&mut store, &Journal::read(kafka)?).await?;
        }
        let mut ingest = Ingest::start(role, &self.state, store, kafka, kafka.input(role)?).await?;
        loop {
            ingest.step().await?;
            yield_to_scheduler().await;
        }
    }

    async fn own(&self) -> Result<(), ServiceError> {
        let world = &self.kafka.world;
        let store = open_store(self.redis.connect(), self.epoch).await?;
        let publisher = self.kafka.publisher(store.token().shards)?;
        let mut owner = Owner::new(&self.state, store, &self.kafka, (0, publisher));
        loop {
            if owner.step().await?.0 > world.now() {
                world.rest_unless(owner.is_woken()).await;
            }
            yield_to_scheduler().await;
        }
    }

    async fn heal(&self) -> Result<(), ServiceError> {
        let tokens = read_tokens(&mut *self.redis.connect(), 1).await?;
        let (epoch, _) = Journal::read(&self.kafka)?.store.unwrap();
        if serving_token(&tokens, epoch).is_err() {
            self.restore(tokens[0], None).await?;
        }
        Ok(())
    }

    async fn reshard(&self, shards: Shard) -> Result<(), ServiceError> {
        loop {
            let first = StoreToken::read(&mut *self.redis.connect(), 1).await?[0];
            if self.restore(first, Some(shards)).await? {
                return Ok(());
            }
        }
    }

    /// Returns whether the store now serves. If not, it must be rebuilt once more, into its new shards.
    async fn restore(
        &self,
        first: Option<StoreToken>,
        to: Option<Shard>,
    ) -> Result<bool, ServiceError> {
        let (kafka, world, progress) =
            (&self.kafka, &self.kafka.world, &RebuildProgress::new(None));
        let mut taken = take_store(self.redis.connect(), &Journal::read(kafka)?, 1, first).await?;
        world.trace(format_args!("thread {} rebuilds as {}", kafka.thread, taken.store.token()));
        let state = &InstanceState::new(self.state.config.clone());
        let mut membership = RebuildMember::join(kafka, &taken.store, HANDOVER).await?;
        Rebuild { state, kafka, progress, accept_gap: false }
            .run(&mut taken, &mut membership)
            .await?;
        if let Some(shards) = to.filter(|&shards| shards != taken.store.token().shards) {
            reshard((state, kafka), &mut taken.store, &mut membership, shards).await?;
            world.reach(HardCase::Reshard);
            return Ok(false);
        }
        drop(membership);
        taken.store.set_mode(Mode::Serving).await?;
        let state = &mut *world.state();
        state.reached.insert(HardCase::Rebuild);
        state.reached.extend(state.has_compacted.then_some(HardCase::RebuildAfterCompaction));
        state.reached.extend(state.has_deleted.then_some(HardCase::RebuildAfterDeletion));
        Ok(true)
    }
}

/// What the recovery thread does while nothing is lost. It never calls the store, and so never yields.
pub fn tidy(kafka: &SimulatedKafka) {
    // It may fail or stop anywhere, and the next try goes on.
    let _ = delete_replaced(kafka, || !kafka.world.state().injects_failure());
}
