//! The threads of an instance, and starting each worker again after an error.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::select;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::start::Service;
use super::threads::{pause, runtime, spawn, spawn_blocking};
use crate::domain::Millis;
use crate::kafka::{BrokerError, Kafka, Role};
use crate::service::ServiceError;
use crate::service::journal::{Journal, verify_definitions, verify_epoch};
use crate::service::state::{OffsetSample, RECOVERY, SAMPLER, Spans};
use crate::service::workers::{Ingest, Relay};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(1);
/// How often to ask where the output ends. A rebuild reads about this much more of it than was lost.
const OUTPUT_EVERY: Duration = Duration::from_secs(3);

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
        // The relay stops last, to publish what the others decided.
        let stop_relay = &CancellationToken::new();
        std::thread::scope(|scope| {
            spawn(scope, SAMPLER, || self.restart_on_error(SAMPLER, stop, || self.sample(stop)));
            spawn(scope, "relay", || {
                self.restart_on_error("relay", stop_relay, || self.relay(stop_relay))
            });
            let workers = [Role::Commands, Role::Events].map(|role| {
                let name = role.as_str();
                spawn(scope, name, move || {
                    self.restart_on_error(name, stop, move || self.ingest(role, stop))
                })
            });
            spawn(scope, "listener", || stop.run_until_cancelled(self.listen()).map(drop));
            spawn(scope, "replay-risks", || {
                stop.run_until_cancelled(self.watch_replay_risks()).map(drop)
            });
            workers.into_iter().for_each(|worker| drop(worker.join()));
            stop_relay.cancel();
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

    fn heartbeat(&self, name: &'static str, joined: bool) {
        self.report(name, (!joined).then_some("joining its consumer group"));
    }

    /// Records an error before the worker's clients are dropped, which may block for a while.
    fn recording_error<T>(
        &self,
        role: Role,
        result: Result<T, ServiceError>,
    ) -> Result<T, ServiceError> {
        result.inspect_err(|error| self.state.health.fail(role.as_str(), error))
    }

    async fn sample(&self, stop: &CancellationToken) -> Result<(), ServiceError> {
        let (mut sampler, mut output_at) = (self.kafka.input_sampler()?, Instant::now());
        loop {
            if output_at.elapsed() >= OUTPUT_EVERY {
                let time = self.connector.now();
                *self.state.output_ends.lock() =
                    sampler.output_ends().map(|ends| (time, ends)).ok();
                output_at = Instant::now();
            }
            // The time first: all that Kafka held at that time then lies within the offset ranges.
            let time = self.connector.now();
            let mut interval = self.state.config.tick();
            match sampler.sample(&self.state.checkpointed()) {
                Ok((ranges, unreadable)) => {
                    self.state.warnings.set_unreadable(unreadable);
                    interval = self.state.config.sample_interval();
                    self.state.set_sample(OffsetSample { time, ranges });
                    self.heartbeat(SAMPLER, true);
                }
                Err(error) => self.state.health.fail(SAMPLER, &error.into()),
            }
            if !pause(interval.into(), stop).await {
                return Ok(());
            }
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
        let mut ingest = Ingest::start(role, &self.state, store, &self.kafka, input, None).await?;
        while !stop.is_cancelled() {
            self.recording_error(role, ingest.step().await)?;
            if !ingest.lacks_memory() {
                self.heartbeat(role.as_str(), ingest.has_joined());
            } else if self.report(role.as_str(), Some(LACKS_MEMORY)) {
                warn!("{} paused: {LACKS_MEMORY}", role.as_str());
            }
        }
        ingest.checkpoint().await
    }

    async fn relay(&self, stop: &CancellationToken) -> Result<(), ServiceError> {
        let store = self.connect().await?;
        self.describe_topics().await?;
        let mut relay = Relay::start(&self.state, store, &self.kafka)?;
        while !stop.is_cancelled() {
            let until = self.recording_error(Role::Relay, relay.step().await)?;
            self.heartbeat(Role::Relay.as_str(), relay.has_joined());
            let wait = until.since(self.connector.now()).min(self.state.config.tick());
            if wait > Millis(0) {
                select(
                    std::pin::pin!(pause(wait.into(), stop)),
                    std::pin::pin!(self.state.outbox_grew()),
                )
                .await;
            }
        }
        self.recording_error(Role::Relay, relay.finish().await)
    }

    /// Passes on other instances' news of outboxes.
    async fn listen(&self) {
        loop {
            let error = self.connector.listen(&|shards| self.state.hear(shards)).await;
            debug!("not listening for other instances: {error}");
            tokio::time::sleep(LAST_RETRY).await;
        }
    }
}
