//! Running a rebuild under a lease, for `eventwait rebuild` and for an instance alike.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};

use super::start::Service;
use super::threads::{runtime, spawn};
use crate::base::Millis;
use crate::kafka::{BrokerError, GroupProtocol, Kafka};
use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::service::recovery::{
    Rebuild, RebuildMember, RebuildProgress, Summary, TakenStore, check_before_migration, migrate,
    renew_lease, reshard, take_store,
};
use crate::service::state::InstanceState;
use crate::service::telemetry::{Obstacle, RECOVERY};
use crate::store::{Mode, Store, StoreError, StoreToken};
use crate::wire::api::RebuildStatus;

const RENEW_EVERY: Duration = Duration::from_millis(250);

/// The flags of `eventwait rebuild`.
#[derive(Clone, Copy, Default)]
pub struct RebuildOptions {
    /// Go on although input that the store needs is gone.
    pub accept_gap: bool,
    /// Give the store the number of shards that the settings have.
    pub reshard: bool,
}

impl Service {
    /// Takes the store from whoever has it, and blocks until it is rebuilt.
    ///
    /// It tries again for up to `timeout`, since a store that needs a rebuild is often unavailable
    /// for a while. It may be loading its snapshot, and after that, or after a promotion, it seems
    /// to lack a replica. Likewise a partition that has just been created has no leader yet.
    pub fn rebuild(
        &self,
        timeout: Millis,
        options: RebuildOptions,
    ) -> Result<Summary, ServiceError> {
        let mut give_up = Instant::now() + Duration::from(timeout);
        loop {
            let slowdown = self.kafka.slowdown();
            match self.rebuild_once(options) {
                Ok((summary, true)) => return Ok(summary),
                Ok((_, false)) => {}
                // A new process would start with the timeouts that have just proved too short.
                Err(error @ ServiceError::Kafka(_)) if self.kafka.slowdown() > slowdown => {
                    info!("rebuild: trying again more slowly: {error}");
                    give_up = Instant::now() + Duration::from(timeout);
                }
                Err(
                    ServiceError::Store(StoreError::Unavailable(why))
                    | ServiceError::Kafka(BrokerError::Unavailable(why)),
                ) if Instant::now() < give_up => {
                    info!("{why}");
                    std::thread::sleep(Duration::from_secs(1));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn rebuild_once(&self, options: RebuildOptions) -> Result<(Summary, bool), ServiceError> {
        let runtime = runtime();
        let mut taken = runtime.block_on(async {
            self.connector.inspect().await?;
            self.kafka.ensure_topics(self.creation).await?;
            self.kafka.require_compaction().await?;
            if options.reshard {
                self.prepare_to_reshard().await?;
            }
            self.take_by_force().await
        })?;
        let (token, progress) = (taken.store.token(), &RebuildProgress::new(None));
        let restore = |_: &_| runtime.block_on(self.restore(&mut taken, progress, options));
        self.with_lease(token, progress, restore)
    }

    /// Fails now, and not when the store has been stopped, if a permission is missing.
    async fn prepare_to_reshard(&self) -> Result<(), ServiceError> {
        Ok(self.kafka.grow_relay_topic(self.shards, self.creation).await?)
    }

    async fn take_by_force(&self) -> Result<TakenStore, ServiceError> {
        loop {
            let (mut backend, journal) =
                (self.connector.connect().await?, Journal::read(&self.kafka)?);
            let first = StoreToken::read(&mut *backend, 1).await?[0];
            match check_before_migration(&self.kafka, &mut *backend, &journal).await {
                Err(ServiceError::Rebuilding) => continue,
                checked => checked?,
            }
            match take_store(backend, &journal, self.shards, first).await {
                Err(ServiceError::Store(StoreError::TokenChanged)) => {}
                taken => return taken,
            }
        }
    }

    /// Rebuilds the store, and says whether it now serves. If not, it must be rebuilt once more,
    /// into its new shards.
    pub(super) async fn restore(
        &self,
        taken: &mut TakenStore,
        progress: &RebuildProgress,
        options: RebuildOptions,
    ) -> Result<(Summary, bool), ServiceError> {
        let shards = taken.store.token().shards;
        self.describe_topics().await?;
        self.kafka.ensure_relay_topic(shards, self.creation).await?;
        let (state, kafka) = (&InstanceState::new(self.state.config.clone()), &self.kafka);
        progress.begin("waiting for the instances to hand over their shards", 0);
        // Nothing goes to Kafka before this, which fails if this is not the namespace's Redis.
        let mut membership = RebuildMember::join(kafka, &taken.store, self.handover()).await?;
        let rebuild = Rebuild { state, kafka, progress, accept_gap: options.accept_gap };
        migrate(rebuild, taken, &mut membership).await?;
        let summary = rebuild.run(taken, &mut membership).await?;
        let serves = !options.reshard || shards == self.shards;
        if serves {
            drop(membership);
            taken.store.set_mode(Mode::Serving).await?;
            taken.store.set_migrating(false).await?;
        } else {
            reshard((state, kafka), &mut taken.store, &mut membership, self.shards).await?;
            info!("rebuild: going from {shards} shards to {}", self.shards);
        }
        Ok((summary, serves))
    }

    /// Well over the time for which the group keeps the shards of an instance that has died.
    pub(super) fn handover(&self) -> Millis {
        let session = match self.kafka.options.group_protocol {
            GroupProtocol::Classic => self.kafka.options.session_timeout,
            // The broker sets it, by default to this.
            GroupProtocol::Consumer => Millis::seconds(45),
        };
        Millis(2 * session.0 + 10_000)
    }

    /// Renews the lease while `work` runs. That takes a thread, since calls to Kafka block. The
    /// argument of `work` is cancelled if someone else takes the store.
    pub(super) fn with_lease<T>(
        &self,
        token: StoreToken,
        progress: &RebuildProgress,
        work: impl FnOnce(&CancellationToken) -> T,
    ) -> T {
        let ended = &CancellationToken::new();
        std::thread::scope(|scope| {
            let _end_on_return = ended.clone().drop_guard();
            spawn(scope, "lease", || {
                ended.run_until_cancelled(self.keep_lease(token, progress)).map(|_| ended.cancel())
            });
            work(ended)
        })
    }

    /// Returns once the store has another token.
    async fn keep_lease(&self, token: StoreToken, progress: &RebuildProgress) {
        let mut connection = None;
        for renewals in 1.. {
            self.show_rebuild(progress.status());
            let renewed = async {
                let mut store = match connection.take() {
                    Some(store) => store,
                    None => Store::new(self.connector.connect().await?, token),
                };
                renew_lease(&mut store, renewals, progress.status()).await.map(|()| store)
            };
            match renewed.await {
                Ok(store) => connection = Some(store),
                Err(StoreError::TokenChanged) => return,
                Err(error) => debug!("cannot renew the rebuild's lease: {error}"),
            }
            tokio::time::sleep(RENEW_EVERY).await;
        }
    }

    /// Shows a rebuild in this instance's status, metrics and probes.
    pub(super) fn show_rebuild(&self, status: RebuildStatus) {
        let message =
            status.error.clone().unwrap_or_else(|| format!("rebuilding the store: {status}"));
        let needs_operator = status.error.is_some() || !self.auto_rebuild;
        self.state
            .health
            .heartbeat(RECOVERY, Some(Obstacle { message, is_loss: false, needs_operator }));
        self.state.set_rebuild(Some(status));
    }
}
