//! What each thread of an instance does, as a future that the scheduler polls.

use std::sync::Arc;

use eventwait::domain::Millis;
use eventwait::kafka::{Kafka, Role};
use eventwait::service::{
    Ingest, InstanceState, Journal, Rebuild, RebuildProgress, Relay, ServiceError,
    commit_to_shards, journal_replay_start, open_store, take_store,
};
use eventwait::store::{Mode, Shard, StoreToken};

use super::coverage::HardCase;
use super::kafka::SimulatedKafka;
use super::plan::SPAN;
use super::store::SimulatedRedis;
use super::world::yield_to_scheduler;

/// What one task works with.
pub struct Task {
    pub state: Arc<InstanceState>,
    pub kafka: SimulatedKafka,
    pub redis: SimulatedRedis,
}

impl Task {
    /// Runs a worker until it fails.
    pub async fn serve(self, role: Role) -> Result<(), ServiceError> {
        let (kafka, world) = (&self.kafka, &self.kafka.world);
        let store = open_store(self.redis.connect(), 0).await?;
        if role == Role::Relay {
            let mut relay = Relay::start(&self.state, store, kafka)?;
            loop {
                if relay.step().await?.0 > world.now() {
                    world.state().idle.insert(kafka.worker);
                }
                yield_to_scheduler().await;
            }
        }
        let mut ingest =
            Ingest::start(role, &self.state, store, kafka, kafka.input(role)?, None).await?;
        loop {
            ingest.step().await?;
            if ingest.lacks_memory() {
                world.state().reached.insert(HardCase::PausedForMemory);
            }
            yield_to_scheduler().await;
        }
    }

    /// Takes the store from whoever has it, as an instance does when a lease has run out.
    pub async fn rebuild(self, reshard_to: Option<Shard>) -> Result<(), ServiceError> {
        let (kafka, progress) = (&self.kafka, &RebuildProgress::new(None));
        loop {
            let (mut backend, journal) = (self.redis.connect(), Journal::read(kafka)?);
            let first = StoreToken::read(&mut *backend, 1).await?[0];
            let mut taken = take_store(backend, &journal, 1, first).await?;
            if !taken.empty.is_empty()
                && journal
                    .replay_start
                    .is_some_and(|start| start.offsets.values().any(|&offset| offset > 0))
            {
                kafka.world.state().reached.insert(HardCase::ReplayStart);
            }
            let state = &InstanceState::new(self.state.config.clone());
            Rebuild { state, kafka, progress, accept_gap: false, handover: Millis(SPAN) }
                .run(&mut taken)
                .await?;
            match reshard_to.filter(|&shards| shards != taken.store.token().shards) {
                Some(shards) => commit_to_shards(state, kafka, &mut taken.store, shards).await?,
                None => return Ok(taken.store.set_mode(Mode::Serving).await?),
            }
            kafka.world.state().reached.insert(HardCase::Reshard);
        }
    }

    pub async fn update_replay_start(self) -> Result<(), ServiceError> {
        let (kafka, world) = (&self.kafka, &self.kafka.world);
        loop {
            let mut store = open_store(self.redis.connect(), 0).await?;
            let pause = async || {
                world.state().idle.insert(kafka.worker);
                yield_to_scheduler().await;
                true
            };
            journal_replay_start(&self.state, kafka, &mut store, pause).await?;
            let rest = world.state().rng.u8(1..8);
            for _ in 0..rest {
                pause().await;
            }
        }
    }
}
