//! What each thread of an instance does, as a future that the scheduler polls.

use std::sync::Arc;

use eventwait::kafka::{Kafka, Role};
use eventwait::service::{
    Ingest, InstanceState, Journal, Rebuild, Relay, ServiceError, open_store, take_store,
};

use super::kafka::SimulatedKafka;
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
        let mut partitions: Vec<_> = kafka.input_ranges()?.into_keys().collect();
        partitions.retain(|p| (p.topic == kafka.topics().commands) == (role == Role::Commands));
        let (input, sink) = (kafka.input(role)?, kafka.sink());
        let mut ingest = Ingest::start(role, &self.state, store, input, sink, &partitions).await?;
        loop {
            ingest.step().await?;
            yield_to_scheduler().await;
        }
    }

    pub async fn rebuild(self) -> Result<(), ServiceError> {
        let journal = Journal::read(&self.kafka)?;
        let store = take_store(self.redis.connect(), &journal, 1).await?;
        Rebuild::run(&self.state, &self.kafka, store, journal, false).await.map(drop)
    }
}
