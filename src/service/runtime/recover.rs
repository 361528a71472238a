//! The recovery thread of an instance.
//!
//! When a worker has found that the store lost writes, this rebuilds it, or watches the instance
//! that does. The rest of the time it deletes what snapshots have replaced.

use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};

use super::rebuild::RebuildOptions;
use super::start::Service;
use super::threads::{pause, runtime};
use crate::base::Millis;
use crate::service::ServiceError;
use crate::service::journal::{Journal, read_tokens, serving_token};
use crate::service::log::delete_replaced;
use crate::service::recovery::{
    Lease, LeaseWatch, RebuildProgress, TakenStore, check_before_migration, is_unmigrated,
    take_store,
};
use crate::service::telemetry::RECOVERY;
use crate::store::{Document, Mode, Store, StoreError, StoreToken};

const POLL: Duration = Duration::from_millis(200);
/// The least time between tries that wait for a person.
const BLOCKED_RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Attempts {
    watch: LeaseWatch,
    /// The token of this instance's last try, if that failed. Its lease need not be waited out.
    failed: Option<StoreToken>,
    /// What that try needed a person for.
    error: Option<String>,
    /// How many tries in a row have failed.
    failures: u32,
}

impl Service {
    pub(super) fn recover(&self, stop: &CancellationToken) {
        let (runtime, mut attempts) = (runtime(), Attempts::default());
        let interval = Duration::from(self.state.config.snapshot_interval());
        let mut tidy_at = Instant::now() + interval.min(Duration::from_secs(60));
        while runtime.block_on(pause(POLL, stop)) {
            if self.state.health.has_seen_loss() {
                match runtime.block_on(self.take_if_due(&mut attempts)) {
                    Ok(Some(taken)) => self.lead(&runtime, taken, &mut attempts, stop),
                    // Another instance was quicker.
                    Ok(None) | Err(ServiceError::Store(StoreError::TokenChanged)) => {}
                    Err(error) => self.state.health.fail(RECOVERY, &error),
                }
                continue;
            }
            attempts = Attempts::default();
            self.show_no_rebuild();
            if Instant::now() >= tidy_at
                && !self.embedded
                && self.state.health.problems().is_empty()
            {
                self.tidy_state_topic(stop);
                // The instances take turns.
                tidy_at =
                    Instant::now() + interval * self.state.instances(self.shards).max(1) as u32;
            }
        }
    }

    fn show_no_rebuild(&self) {
        self.state.set_rebuild(None);
        self.report(RECOVERY, None);
    }

    fn tidy_state_topic(&self, stop: &CancellationToken) {
        let go_on = || {
            self.report(RECOVERY, None);
            !stop.is_cancelled() && !self.state.health.has_seen_loss()
        };
        if let Err(error) = delete_replaced(&self.kafka, go_on) {
            debug!("cannot delete old records of the state topic: {error}");
        }
    }

    /// Takes the store if it is lost, and nobody alive is rebuilding it.
    async fn take_if_due(
        &self,
        attempts: &mut Attempts,
    ) -> Result<Option<TakenStore>, ServiceError> {
        let mut backend = self.connector.connect().await?;
        let tokens = read_tokens(&mut *backend, self.shards).await?;
        let rebuilding = tokens.iter().flatten().find(|token| token.mode == Mode::Rebuilding);
        if let Some(&token) = rebuilding.filter(|&&token| Some(token) != attempts.failed) {
            let (version, lease) =
                Store::new(backend.fork(), token).read_document::<Lease>(Document::Lease).await?;
            let lease_time = self.kafka.options.session_timeout.max(Millis::seconds(3));
            if attempts.watch.unchanged_for(tokens[0], version) < lease_time.into() {
                let status = lease.map(|lease| lease.status).unwrap_or_default();
                match &status.error {
                    Some(error) if attempts.error.as_ref() != Some(error) => {
                        tracing::error!("{RECOVERY} stopped: {error}")
                    }
                    _ => {}
                }
                attempts.error.clone_from(&status.error);
                self.show_rebuild(status);
                return Ok(None);
            }
        }
        self.state.set_rebuild(None);
        let journal = Journal::read(&self.kafka)?;
        // Whoever starts a new release has asked for its migration.
        let is_migrating = match rebuilding {
            Some(&token) => Store::new(backend.fork(), token).is_migrating().await?,
            None => false,
        };
        if !(self.auto_rebuild || is_migrating || is_unmigrated(&journal)) {
            return Err(ServiceError::AutoRebuildOff);
        }
        // The workers may not have seen yet that it serves again.
        if journal.store.is_none_or(|(epoch, _)| serving_token(&tokens, epoch).is_ok()) {
            self.show_no_rebuild();
            return Ok(None);
        }
        // It may be a new server, and one that evicts.
        self.connector.inspect().await?;
        check_before_migration(&self.kafka, &mut *backend, &journal).await?;
        take_store(backend, &journal, self.shards, tokens[0]).await.map(Some)
    }

    /// Rebuilds the store. After a failure it keeps the lease until it is time for the next try, so
    /// that the others show the cause, and do not each try in turn.
    fn lead(
        &self,
        runtime: &Runtime,
        mut taken: TakenStore,
        attempts: &mut Attempts,
        stop: &CancellationToken,
    ) {
        info!("this instance rebuilds the store");
        let (token, began) = (taken.store.token(), Instant::now());
        let progress = &RebuildProgress::new(attempts.error.take());
        self.with_lease(token, progress, |lease_lost| {
            let restore = self.restore(&mut taken, progress, RebuildOptions::default());
            let error = match runtime.block_on(stop.run_until_cancelled(restore)) {
                Some(Err(error)) => error,
                Some(Ok((summary, _))) => {
                    self.state.metrics.rebuilds.inc();
                    summary
                        .unrecoverable
                        .iter()
                        .for_each(|line| tracing::warn!("unrecoverable: {line}"));
                    let (waiting, seconds) = (summary.waiting, began.elapsed().as_secs_f64());
                    return info!(waiting, "rebuilt the store in {seconds:.1} s");
                }
                None => return,
            };
            self.state.health.fail(RECOVERY, &error);
            let blocked = error.needs_operator() || error.is_misconfiguration();
            (attempts.failed, attempts.error) = (Some(token), blocked.then(|| error.to_string()));
            progress.set_error(attempts.error.clone());
            progress.begin(
                &if blocked {
                    "waiting for a person".to_owned()
                } else {
                    format!("about to try again: {error}")
                },
                0,
            );
            let first_wait = match error {
                // Each such try takes some shards from the instances that work.
                ServiceError::OtherStore => self.handover().into(),
                _ if blocked => BLOCKED_RETRY,
                _ => POLL,
            };
            let wait = first_wait * (1 << attempts.failures.min(4));
            attempts.failures += 1;
            runtime.block_on(stop.run_until_cancelled(pause(wait, lease_lost)));
        });
    }
}
