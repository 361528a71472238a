//! The owners of an instance. They share one member of the relay's group, and so start and end together.

use std::pin::pin;

use futures_util::future::select;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::start::Service;
use super::threads::{pause, spawn, spawn_blocking};
use crate::base::Millis;
use crate::kafka::{LANES, Publisher, Role};
use crate::service::ServiceError;
use crate::service::owner::Owner;
use crate::store::{StoreError, StoreToken};

struct Lanes<'a> {
    service: &'a Service,
    token: StoreToken,
    /// It is also cancelled by the first error.
    stop: CancellationToken,
    error: Mutex<Option<ServiceError>>,
    /// Whether each serves, if it has taken a step since the last heartbeat.
    steps: Mutex<[Option<bool>; LANES]>,
}

impl Service {
    /// Blocks the thread until `stop`, or until an owner fails.
    pub(super) async fn own(&self, stop: &CancellationToken) -> Result<(), ServiceError> {
        let token = self.connect().await?.token();
        self.describe_topics().await?;
        let (publisher, (error, steps)) =
            (self.kafka.shared_publisher(token.shards)?, Default::default());
        let lanes = &Lanes { service: self, token, stop: stop.child_token(), error, steps };
        std::thread::scope(|scope| {
            let (publishers, publish) = publisher.lanes();
            spawn_blocking(scope, "publisher", publish);
            for (lane, publisher) in publishers.into_iter().enumerate() {
                spawn(scope, "owner", move || async move {
                    let ended = lanes.run(lane, Box::new(publisher)).await;
                    if let Err(error) = self.recording_error(Role::Relay, ended) {
                        lanes.error.lock().get_or_insert(error);
                        lanes.stop.cancel();
                    }
                });
            }
        });
        lanes.error.lock().take().map_or(Ok(()), Err)
    }
}

impl Lanes<'_> {
    async fn run(
        &self,
        lane: usize,
        publisher: Box<dyn Publisher + '_>,
    ) -> Result<(), ServiceError> {
        let Service { state, kafka, connector, .. } = self.service;
        let store = self.service.connect().await?;
        if store.token() != self.token {
            return Err(StoreError::TokenChanged.into());
        }
        let mut owner = Owner::new(state, store, kafka, (lane, publisher));
        while !self.stop.is_cancelled() {
            let until = owner.step().await?;
            self.note_step(lane, owner.is_serving());
            let wait = until.since(connector.now()).min(state.config.tick());
            if wait > Millis(0) {
                select(pin!(pause(wait.into(), &self.stop)), pin!(owner.is_woken())).await;
            }
        }
        let has_failed = self.error.lock().is_some();
        if has_failed { Ok(()) } else { owner.finish().await }
    }

    /// A heartbeat waits for every lane, so that one which is stuck shows.
    fn note_step(&self, lane: usize, is_serving: bool) {
        let steps = &mut *self.steps.lock();
        steps[lane] = Some(is_serving);
        if !steps.contains(&None) && !self.stop.is_cancelled() {
            self.service
                .heartbeat(Role::Relay.as_str(), !std::mem::take(steps).contains(&Some(false)));
        }
    }
}
