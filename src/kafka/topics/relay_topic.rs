//! Adding partitions to the relay's topic, for a store that gets more shards.

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use tracing::{info, warn};

use crate::kafka::connect::cluster::TIMEOUT;
use crate::kafka::connect::context::Context;
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::{BrokerError, Cluster, Creation};

impl Cluster {
    /// Like [`Cluster::ensure_relay_topic`], but first tries to add the partitions that it lacks.
    pub async fn grow_relay_topic(
        &self,
        shards: u16,
        creation: Creation,
    ) -> Result<(), BrokerError> {
        let (name, wanted) = (&self.options.topics.relay, usize::from(shards));
        let partitions = self.offset_reader()?.leaders(name)?.map(|leaders| leaders.len());
        if creation.enabled && partitions.is_some_and(|partitions| partitions < wanted) {
            let admin: Signed<AdminClient<Context>> =
                self.client(&self.config("admin"), Context::default())?;
            let options = AdminOptions::new().operation_timeout(Some(TIMEOUT));
            let results =
                admin.create_partitions(&[NewPartitions::new(name, wanted)], &options).await;
            match results.map_err(|error| self.failure("add partitions", &error, None))?.pop() {
                Some(Err((_, code))) => warn!("Kafka would not add partitions to {name}: {code}"),
                _ => {
                    info!("the topic {name} now has {wanted} partitions");
                    return Ok(());
                }
            }
        }
        self.ensure_relay_topic(shards, creation).await
    }
}
