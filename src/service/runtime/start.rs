//! Opening the store, and refusing one that is not whole.

use std::sync::{Arc, OnceLock};

use tracing::{debug, info, warn};

use crate::curam::Definition;
use crate::kafka::{Cluster, Creation, Kafka};
use crate::service::ServiceError;
use crate::service::journal::{
    Generation, Journal, JournalRecord, load_definitions, open_store, read_tokens, serving_token,
    verify_definitions,
};
use crate::service::recovery::{check_before_migration, is_unmigrated};
use crate::service::state::InstanceState;
use crate::service::telemetry::Obstacle;
use crate::store::{Backend, Connector, Load, Mode, Shard, Store, StoreToken};

/// All that an instance needs to run.
pub struct Service {
    pub state: InstanceState,
    pub kafka: Cluster,
    pub connector: Arc<dyn Connector>,
    pub creation: Creation,
    /// For a new store.
    pub shards: Shard,
    pub definitions: Vec<Definition>,
    /// Restore a store that has lost writes, without waiting for `eventwait rebuild`.
    pub auto_rebuild: bool,
    /// The broker is the embedded one, which cannot describe its topics.
    pub embedded: bool,
    /// The journal's epoch, once [`Service::prepare`] has succeeded.
    pub epoch: OnceLock<u64>,
}

impl Service {
    /// A new connection to the store, if that can serve.
    pub async fn connect(&self) -> Result<Store, ServiceError> {
        open_store(self.connector.connect().await?, self.epoch.get().copied().unwrap_or(0)).await
    }

    /// Records that a loop is alive, and what keeps it from working. True if that is news.
    pub(super) fn report(&self, name: &'static str, problem: Option<&str>) -> bool {
        let changed = self.state.health.heartbeat(name, problem.map(Obstacle::from));
        if changed && self.state.health.problems().is_empty() {
            info!("ready");
        }
        changed
    }

    /// Learns the topics' limits.
    pub(super) async fn describe_topics(&self) -> Result<(), ServiceError> {
        if !self.embedded {
            self.kafka.learn_message_sizes().await?;
            // Until this succeeds, nothing is left to Kafka to keep.
            let _ = self.kafka.learn_retentions().await.inspect_err(|error| debug!("{error}"));
        }
        Ok(())
    }

    /// Creates what a new namespace lacks, and loads the definitions.
    pub async fn prepare(&self) -> Result<(), ServiceError> {
        let mut backend = self.connector.connect().await?;
        self.ensure_topics_to_serve().await?;
        if !self.embedded {
            self.kafka.require_compaction().await?;
        }
        // The journal first: its record is written after every shard has its token.
        let journal = Journal::read(&self.kafka)?;
        check_before_migration(&self.kafka, &mut *backend, &journal).await?;
        if is_unmigrated(&journal) {
            return Err(ServiceError::Rebuilding);
        }
        let journaled = journal.store;
        let mut tokens =
            read_tokens(&mut *backend, journaled.map_or(self.shards, |(_, shards)| shards)).await?;
        if journaled.is_none() {
            tokens = self.create(&mut *backend).await?;
        }
        let token = serving_token(&tokens, journaled.map_or(0, |(epoch, _)| epoch))?;
        let mut store = Store::new(backend, token);
        let mut sink = self.kafka.sink();
        if journaled.is_none() {
            // Workers start after that record, so offsets without it are another Kafka's.
            if !store.read_status().await?.pushed.is_empty()
                && Journal::read(&self.kafka)?.store.is_none()
            {
                return Err(unknown_to_kafka());
            }
            let partitions = self.kafka.ranges(&[&self.kafka.topics().state])?.len() as i32;
            let generation = Generation { id: token.epoch, shards: token.shards, partitions };
            sink.send(&[JournalRecord::Generation(generation).message()])?;
        }
        if token.shards != self.shards {
            warn!(
                "the store keeps the {} shards that it has; to change that, run `eventwait rebuild --reshard`",
                token.shards
            );
        }
        self.kafka.ensure_relay_topic(token.shards, self.creation).await?;
        verify_definitions(&mut store, &journal).await?;
        load_definitions(&mut store, &mut *sink, &self.definitions, Load::UnlessReplaced).await?;
        let _ = self.epoch.set(token.epoch);
        Ok(())
    }

    /// Gives a token to the shards that have none. Instances that start together agree on the first's.
    async fn create(
        &self,
        backend: &mut dyn Backend,
    ) -> Result<Vec<Option<StoreToken>>, ServiceError> {
        let new = StoreToken::new(self.shards, backend.now().0 as u64, Mode::Serving);
        let first = new.write(backend, &[None]).await?.pop().flatten().unwrap_or(new);
        Ok(first.write(backend, &vec![None; first.shards.into()]).await?)
    }
}

fn unknown_to_kafka() -> ServiceError {
    ServiceError::Gap(
        "Redis has offsets for this namespace, which Kafka has never heard of; \
         check that these two belong together"
            .to_owned(),
    )
}
