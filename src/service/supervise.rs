//! The threads of an instance, and starting each worker again after a fault.

use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::select;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};

use super::definitions;
use super::journal::Journal;
use super::shared::SAMPLER;
use super::{Fault, Ingest, Relay, Sample, Service, Spans};
use crate::domain::{Partition, STACK_SIZE, Span};
use crate::kafka::{self, Role};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(1);
/// How often to ask where partitions begin, which only retention changes.
const STARTS_EVERY: Duration = Duration::from_secs(3);

/// Sleeps, and says whether to go on.
async fn pause(duration: Duration, stop: &CancellationToken) -> bool {
    tokio::time::timeout(duration, stop.cancelled()).await.is_err()
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime needs only file descriptors").block_on(future)
}

fn spawn<'s, F: Future<Output = ()>>(
    scope: &'s Scope<'s, '_>,
    name: &str,
    work: impl FnOnce() -> F + Send + 's,
) -> ScopedJoinHandle<'s, ()> {
    let run = || {
        // A thread that died would leave an instance that looks alive and does part of its work.
        if catch_unwind(AssertUnwindSafe(|| block_on(work()))).is_err() {
            std::process::abort();
        }
    };
    let thread = Builder::new().name(name.to_owned()).stack_size(STACK_SIZE);
    thread.spawn_scoped(scope, run).expect("a thread can start")
}

impl Service {
    /// Runs until `stop`, and then drains. It blocks the thread.
    ///
    /// A server that cannot be reached within `patience` of the start is an error. From then on
    /// the service waits for it, for any length of time.
    pub fn run(&self, patience: Span, stop: &CancellationToken) -> Result<(), Fault> {
        if !block_on(self.start(patience, stop))? {
            return Ok(());
        }
        // The relay stops last, to publish what the others decided.
        let stop_relay = &CancellationToken::new();
        std::thread::scope(|scope| {
            spawn(scope, SAMPLER, || self.keep(SAMPLER, stop, || self.sample(stop)));
            spawn(scope, "relay", || self.keep("relay", stop_relay, || self.relay(stop_relay)));
            let workers = [Role::Commands, Role::Events].map(|role| {
                let name = role.as_str();
                spawn(scope, name, move || self.keep(name, stop, move || self.ingest(role, stop)))
            });
            spawn(scope, "listener", || stop.run_until_cancelled(self.listen()).map(drop));
            workers.into_iter().for_each(|worker| drop(worker.join()));
            stop_relay.cancel();
        });
        self.shared.spans.iter().for_each(Spans::flush);
        Ok(())
    }

    /// False if stopped first.
    async fn start(&self, patience: Span, stop: &CancellationToken) -> Result<bool, Fault> {
        let mut give_up = Some(Instant::now() + Duration::from(patience));
        let mut inspected = false;
        loop {
            let attempt = async {
                if !inspected {
                    self.connector.inspect().await?;
                    inspected = true;
                }
                self.prepare().await
            };
            let Err(fault) = attempt.await else {
                return Ok(true);
            };
            if fault.needs_rebuild() {
                give_up = None;
            }
            if fault.is_misconfiguration() || give_up.is_some_and(|time| Instant::now() >= time) {
                return Err(fault);
            }
            self.shared.fail_all(&fault);
            if !pause(LAST_RETRY, stop).await {
                return Ok(false);
            }
        }
    }

    /// Runs `session` again after each fault, until it ends without one.
    async fn keep<F>(&self, name: &'static str, stop: &CancellationToken, session: impl Fn() -> F)
    where
        F: Future<Output = Result<(), Fault>>,
    {
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let Err(fault) = session().await else { return };
            self.shared.fail(name, &fault);
            if fault == kafka::Error::TooLarge.into() {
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

    fn turn(&self, name: &'static str, joined: bool) {
        let trouble = (!joined).then(|| "joining its consumer group".to_owned());
        if self.shared.turn(name, trouble, false) && self.shared.troubles().is_empty() {
            info!("ready");
        }
    }

    /// Records a fault before the worker's clients are dropped, which may block for a while.
    fn noting<T>(&self, role: Role, result: Result<T, Fault>) -> Result<T, Fault> {
        result.inspect_err(|fault| self.shared.fail(role.as_str(), fault))
    }

    pub(super) async fn describe_topics(&self) -> Result<(), Fault> {
        if !self.embedded {
            self.kafka.learn_message_sizes().await?;
            self.shared.set_retention(self.kafka.shortest_retention().await?);
        }
        Ok(())
    }

    async fn sample(&self, stop: &CancellationToken) -> Result<(), Fault> {
        let mut surveyor = self.kafka.surveyor()?;
        let mut starts_at = Instant::now();
        loop {
            if starts_at.elapsed() >= STARTS_EVERY {
                surveyor.forget_starts();
                starts_at = Instant::now();
            }
            // The time first: all that Kafka held at that time then lies within the extents.
            let time = self.connector.now();
            let mut interval = self.shared.config.tick();
            match surveyor.input_extents() {
                Ok(extents) => {
                    interval = self.shared.config.sample_interval();
                    self.shared.set_sample(Sample { time, extents });
                    self.turn(SAMPLER, true);
                }
                Err(error) => self.shared.fail(SAMPLER, &error.into()),
            }
            if !pause(interval.into(), stop).await {
                return Ok(());
            }
        }
    }

    async fn ingest(&self, role: Role, stop: &CancellationToken) -> Result<(), Fault> {
        let sample = loop {
            match self.shared.sample() {
                Some(sample) => break sample,
                None if pause(Duration::from_millis(10), stop).await => {
                    self.turn(role.as_str(), false)
                }
                None => return Ok(()),
            }
        };
        let is_own = |p: &&Partition| {
            (p.topic == self.shared.config.commands_topic) == (role == Role::Commands)
        };
        let partitions: Vec<_> = sample.extents.keys().filter(is_own).cloned().collect();
        let mut store = self.connect().await?;
        if role == Role::Commands {
            definitions::verify(&mut store, &Journal::read(&self.kafka)?).await?;
        }
        self.describe_topics().await?;
        let (input, sink) = (self.kafka.input(role)?, self.kafka.sink());
        let mut ingest = Ingest::start(role, &self.shared, store, input, sink, &partitions).await?;
        while !stop.is_cancelled() {
            self.noting(role, ingest.step().await)?;
            self.turn(role.as_str(), ingest.has_joined());
        }
        ingest.checkpoint().await
    }

    async fn relay(&self, stop: &CancellationToken) -> Result<(), Fault> {
        let store = self.connect().await?;
        self.describe_topics().await?;
        let outlet = self.kafka.outlet(store.stamp().shards)?;
        let mut relay = Relay::new(&self.shared, store, outlet);
        loop {
            let last = stop.is_cancelled();
            let until = self.noting(Role::Relay, relay.step().await)?;
            if last {
                return relay.clear().await;
            }
            self.turn(Role::Relay.as_str(), relay.has_joined());
            let wait = until.since(self.connector.now()).min(self.shared.config.tick());
            if wait > Span(0) {
                select(
                    std::pin::pin!(pause(wait.into(), stop)),
                    std::pin::pin!(self.shared.outbox_grew()),
                )
                .await;
            }
        }
    }

    /// Passes on other instances' news of outboxes.
    async fn listen(&self) {
        loop {
            let error = self.connector.listen(&|shards| drop(self.shared.wake_relay(shards))).await;
            debug!("not listening for other instances: {error}");
            tokio::time::sleep(LAST_RETRY).await;
        }
    }
}
