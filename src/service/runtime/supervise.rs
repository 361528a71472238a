//! The threads of an instance, and starting each worker again after an error.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::select;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::start::Service;
use super::threads::{pause, runtime, spawn, spawn_blocking};
use crate::base::{Millis, Timestamp};
use crate::kafka::{BrokerError, Kafka, Role};
use crate::service::ServiceError;
use crate::service::journal::{Journal, verify_definitions, verify_epoch};
use crate::service::reader::Ingest;
use crate::service::state::OffsetSample;
use crate::service::telemetry::{RECOVERY, SAMPLER, Spans};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(1);
/// The least time between samples, however many ends wait for one.
const SAMPLE_PACE: Duration = Duration::from_millis(2);
const RETENTIONS_EVERY: Duration = Duration::from_secs(15);

const LACKS_MEMORY: &str = "Redis is near its maxmemory, so input waits in Kafka, and none is lost. \
    Raise maxmemory. If held events fill it, shorten event_window, or set `only` on their source";

impl Service {
    /// Runs until `stop`, and then drains. It blocks the thread.
    ///
    /// A server that cannot be reached within `timeout` of the start is an error. From then on
    /// the service waits for it, for any length of time.
    pub fn run(&self, timeout: Millis, stop: &CancellationToken) -> Result<(), ServiceError> {
        std::thread::scope(|scope| {
            // It is there from the first, since the store may be lost already.
            let stop_recovery = stop.child_token();
            let _stop_on_return = stop_recovery.clone().drop_guard();
            spawn_blocking(scope, RECOVERY, move || self.recover(&stop_recovery));
            self.run_workers(timeout, stop)
        })
    }

    fn run_workers(&self, timeout: Millis, stop: &CancellationToken) -> Result<(), ServiceError> {
        if !runtime().block_on(self.start(timeout, stop))? {
            return Ok(());
        }
        // The owner stops last, to commit what the readers have pushed.
        let stop_owner = &CancellationToken::new();
        std::thread::scope(|scope| {
            spawn(scope, SAMPLER, || self.restart_on_error(SAMPLER, stop, || self.sample(stop)));
            spawn(scope, "relay", || {
                self.restart_on_error("relay", stop_owner, || self.own(stop_owner))
            });
            let workers = [Role::Commands, Role::Events].map(|role| {
                let name = role.as_str();
                spawn(scope, name, move || {
                    self.restart_on_error(name, stop, move || self.ingest(role, stop))
                })
            });
            spawn(scope, "listener", || stop.run_until_cancelled(self.listen()).map(drop));
            spawn(scope, "retentions", || {
                stop.run_until_cancelled(self.watch_retentions()).map(drop)
            });
            workers.into_iter().for_each(|worker| drop(worker.join()));
            stop_owner.cancel();
        });
        self.state.spans.iter().for_each(Spans::flush);
        Ok(())
    }

    /// False if stopped first.
    async fn start(&self, timeout: Millis, stop: &CancellationToken) -> Result<bool, ServiceError> {
        let mut give_up = Some(Instant::now() + Duration::from(timeout));
        let mut inspected = false;
        loop {
            let attempt = async {
                if !inspected {
                    self.connector.inspect().await?;
                    inspected = true;
                }
                self.prepare().await
            };
            let Err(error) = attempt.await else {
                return Ok(true);
            };
            if error.is_loss() || error.needs_operator() {
                give_up = None;
            }
            if error.is_misconfiguration() || give_up.is_some_and(|time| Instant::now() >= time) {
                return Err(error);
            }
            self.state.health.fail_all(&error);
            if !pause(LAST_RETRY, stop).await {
                return Ok(false);
            }
        }
    }

    /// Runs `session` again after each error, until it ends without one.
    async fn restart_on_error<F>(
        &self,
        name: &'static str,
        stop: &CancellationToken,
        session: impl Fn() -> F,
    ) where
        F: Future<Output = Result<(), ServiceError>>,
    {
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let Err(error) = session().await else { return };
            self.state.health.fail(name, &error);
            if error == BrokerError::TooLarge.into() {
                self.kafka.halve_message_sizes();
            }
            delay = if started.elapsed() > LAST_RETRY * 10 {
                FIRST_RETRY
            } else {
                (delay * 2).min(LAST_RETRY)
            };
            if !pause(delay, stop).await {
                return;
            }
        }
    }

    pub(super) fn heartbeat(&self, name: &'static str, joined: bool) {
        self.report(name, (!joined).then_some("joining its consumer group"));
    }

    /// Records an error before the worker's clients are dropped, which may block for a while.
    pub(super) fn recording_error<T>(
        &self,
        role: Role,
        result: Result<T, ServiceError>,
    ) -> Result<T, ServiceError> {
        result.inspect_err(|error| self.state.health.fail(role.as_str(), error))
    }

    async fn sample(&self, stop: &CancellationToken) -> Result<(), ServiceError> {
        let (mut sampler, config) = (self.kafka.input_sampler()?, &self.state.config);
        let (mut time, mut thorough_at) = (Timestamp::MIN, Instant::now());
        loop {
            // One that does not look for new topics cannot move the frontier, but can confirm an end.
            let is_thorough = config.sources.patterns.is_empty() || Instant::now() >= thorough_at;
            // These first: all that Kafka held at that time then lies within the offset ranges.
            let (now, known) = (self.connector.now(), self.state.take_known());
            let mut pace = Duration::from(config.tick());
            match sampler.sample(&self.state.checkpointed(), is_thorough) {
                Ok((ranges, unreadable)) => {
                    self.state.warnings.set_unreadable(unreadable);
                    if is_thorough {
                        (time, thorough_at) =
                            (now, Instant::now() + Duration::from(config.sample_interval()));
                    }
                    self.state.set_sample(OffsetSample { time, ranges, known });
                    self.heartbeat(SAMPLER, true);
                    pace = SAMPLE_PACE;
                }
                Err(error) => self.state.health.fail(SAMPLER, &error.into()),
            }
            if !pause(pace, stop).await {
                return Ok(());
            }
            let rest = thorough_at.saturating_duration_since(Instant::now());
            select(pin!(pause(rest, stop)), pin!(self.state.sample_is_wanted())).await;
        }
    }

    /// Runs for ever, since the topics' settings may change.
    async fn watch_retentions(&self) {
        if self.embedded {
            return;
        }
        loop {
            // The first sample finds the topics that patterns match.
            let has_sample = self.state.sample().is_some();
            if has_sample && let Err(error) = self.kafka.learn_retentions().await {
                debug!("{error}");
            }
            tokio::time::sleep(if has_sample { RETENTIONS_EVERY } else { FIRST_RETRY }).await;
        }
    }

    async fn ingest(&self, role: Role, stop: &CancellationToken) -> Result<(), ServiceError> {
        while self.state.sample().is_none() {
            if !pause(Duration::from_millis(10), stop).await {
                return Ok(());
            }
            self.heartbeat(role.as_str(), false);
        }
        let mut store = self.connect().await?;
        if role == Role::Commands {
            let journal = Journal::read(&self.kafka)?;
            verify_epoch(&mut store, &journal).await?;
            verify_definitions(&mut store, &journal).await?;
        }
        self.describe_topics().await?;
        let input = self.kafka.input(role)?;
        let mut ingest = Ingest::start(role, &self.state, store, &self.kafka, input).await?;
        while !stop.is_cancelled() {
            self.recording_error(role, ingest.step().await)?;
            if !ingest.lacks_memory() {
                self.heartbeat(role.as_str(), ingest.has_joined());
            } else if self.report(role.as_str(), Some(LACKS_MEMORY)) {
                warn!("{} paused: {LACKS_MEMORY}", role.as_str());
            }
        }
        ingest.refresh().await
    }

    /// Passes on other instances' news of inboxes.
    async fn listen(&self) {
        loop {
            let error = self.connector.listen(&|have_grown| self.state.hear(have_grown)).await;
            debug!("not listening for other instances: {error}");
            tokio::time::sleep(LAST_RETRY).await;
        }
    }
}
