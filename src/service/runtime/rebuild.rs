//! Getting Kafka and Redis ready for a rebuild, and running it.

use std::time::{Duration, Instant};

use tracing::info;

use super::start::Service;
use crate::domain::Millis;
use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::service::recovery::{Rebuild, Summary, take_store};
use crate::store::StoreError;

impl Service {
    /// Waits up to `timeout` for a store that is not yet usable.
    pub async fn rebuild(
        &self,
        timeout: Millis,
        accept_gap: bool,
    ) -> Result<Summary, ServiceError> {
        let give_up = Instant::now() + Duration::from(timeout);
        retry_while_unavailable(give_up, async || Ok(self.connector.inspect().await?)).await?;
        self.kafka.ensure_topics(self.creation).await?;
        self.describe_topics().await?;
        let (store, journal) = retry_while_unavailable(give_up, async || {
            let (backend, journal) = (self.connector.connect().await?, Journal::read(&self.kafka)?);
            Ok((take_store(backend, &journal, self.shards).await?, journal))
        })
        .await?;
        self.kafka.ensure_relay_topic(store.token().shards, self.creation).await?;
        Rebuild::run(&self.state, &self.kafka, store, journal, accept_gap).await
    }
}

/// A store that needs a rebuild is often unavailable for a while. It may be loading its snapshot,
/// and after that, or after a promotion, it seems to lack a replica.
async fn retry_while_unavailable<T>(
    give_up: Instant,
    attempt: impl AsyncFn() -> Result<T, ServiceError>,
) -> Result<T, ServiceError> {
    loop {
        match attempt().await {
            Err(ServiceError::Store(StoreError::Unavailable(why))) if Instant::now() < give_up => {
                info!("{why}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}
