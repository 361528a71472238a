//! The owner in one lane of an instance. It has a new tenure after each rebalance.

use tokio::sync::watch;
use tracing::debug;

use super::gauges::Gauges;
use super::{Takeover, Tenure, hot_keys};
use crate::base::{Millis, Timestamp};
use crate::kafka::{BrokerError, Kafka, Publisher};
use crate::service::ServiceError;
use crate::service::journal::verify_shards;
use crate::service::state::{FrontierTracker, IdleCheck, InstanceState, News};
use crate::store::{Shard, Store, StoreError, StoreStatus};

pub struct Owner<'a> {
    state: &'a InstanceState,
    store: Store,
    kafka: &'a dyn Kafka,
    publisher: Box<dyn Publisher + 'a>,
    lane: usize,
    news: watch::Receiver<News>,
    /// What it has acted on.
    seen: News,
    /// Absent until the group has been joined.
    owned: Option<Vec<Shard>>,
    tenure: Option<Tenure<'a>>,
    /// Of all shards.
    tracker: FrontierTracker,
    gauges: Gauges,
    /// The last status, unless there has been work since.
    status: Option<StoreStatus>,
    idle: IdleCheck,
    checked_at: Timestamp,
}

impl<'a> Owner<'a> {
    pub fn new(
        state: &'a InstanceState,
        store: Store,
        kafka: &'a dyn Kafka,
        (lane, publisher): (usize, Box<dyn Publisher + 'a>),
    ) -> Self {
        let (owned, tenure, tracker, status, idle, seen, gauges) = Default::default();
        let (news, checked_at) = (state.news(), Timestamp::MIN);
        Self {
            state,
            store,
            kafka,
            publisher,
            lane,
            news,
            seen,
            owned,
            tenure,
            tracker,
            gauges,
            status,
            idle,
            checked_at,
        }
    }

    /// Returns once there may be more to do than the last step found.
    pub async fn is_woken(&mut self) {
        // The state outlives it, and so the sender does.
        let _ = self.news.changed().await;
    }

    /// Whether it has joined the group, and has taken over its shards.
    pub fn is_serving(&self) -> bool {
        self.owned.as_ref().is_some_and(|owned| owned.is_empty() || self.tenure.is_some())
    }

    /// Returns the time until which there is nothing more to do, unless it is woken.
    pub async fn step(&mut self) -> Result<Timestamp, ServiceError> {
        if let Some(owned) = self.publisher.poll()? {
            self.state.set_owned(self.lane, owned.len());
            (self.owned, self.tenure) = (Some(owned), None);
        }
        let (now, tick) = (self.store.now(), self.state.config.tick());
        if !(self.checked_at..self.checked_at + tick).contains(&now) {
            self.find_work().await?;
        }
        let until = match self.work().await {
            Err(
                error @ (ServiceError::Kafka(BrokerError::Aborted(_))
                | ServiceError::Store(StoreError::Overtaken)),
            ) => {
                debug!("the owner will take over again: {error}");
                self.tenure = None;
                now + Millis(tick.0 / 10)
            }
            other => other?,
        };
        Ok(until.min(self.checked_at + tick))
    }

    async fn work(&mut self) -> Result<Timestamp, ServiceError> {
        self.news.mark_unchanged();
        let tenure = match (&mut self.tenure, &self.owned) {
            (Some(tenure), _) => tenure,
            (tenure, Some(owned)) if !owned.is_empty() => {
                let takeover =
                    Takeover { state: self.state, kafka: self.kafka, store: self.store.fork() };
                self.state.wake_owner();
                tenure.insert(takeover.begin(&mut *self.publisher, owned, None).await?)
            }
            _ => return Ok(Timestamp::MAX),
        };
        let commits = tenure.commits();
        let growths = self.news.borrow_and_update().growths;
        let have_grown = std::mem::replace(&mut self.seen.growths, growths) != growths;
        let until = tenure.step(&mut *self.publisher, have_grown).await?;
        if tenure.commits() != commits && self.status.take().is_some() {
            // A timer may have caused it, and idle owners would not see their figures change.
            self.state.hear(false);
            if !self.state.owns_all(&self.store) {
                self.store.announce(false).await?;
            }
        }
        Ok(until)
    }

    /// Commits what the readers have pushed, as far as a few steps allow.
    pub async fn finish(&mut self) -> Result<(), ServiceError> {
        let Some(tenure) = &mut self.tenure else { return Ok(()) };
        let finish = async {
            tenure.step(&mut *self.publisher, true).await?;
            tenure.commit(&mut *self.publisher).await
        };
        match finish.await {
            Err(
                ServiceError::Kafka(BrokerError::Aborted(_))
                | ServiceError::Store(StoreError::Overtaken),
            ) => Ok(()),
            other => other,
        }
    }

    /// Moves the frontier, and finds what there is to do.
    async fn find_work(&mut self) -> Result<(), ServiceError> {
        let changes = self.news.borrow().changes;
        let has_news = std::mem::replace(&mut self.seen.changes, changes) != changes;
        let shows_figures = self.lane == 0;
        let current = self.status.take().filter(|status| {
            !has_news
                && self.idle.is_current(self.state, &self.store)
                && self.tracker.advance_if_idle(self.state.sample(), status, &self.state.config)
        });
        let status = match current {
            Some(status) => self.idle.probe(self.state, &mut self.store).await.map(|()| status)?,
            None => {
                self.idle.has_read(self.store.now());
                let (sample, status) =
                    (self.state.sample(), self.store.read_status_with_queues().await?);
                verify_shards(&mut self.store, &status).await?;
                self.tracker.advance(
                    sample,
                    (&status.applied, &status.watermarks),
                    &self.state.config,
                );
                if shows_figures {
                    self.gauges.count_triggers(self.state, &mut self.store).await?;
                }
                status
            }
        };
        self.checked_at = self.store.now();
        if shows_figures {
            let memory = self.store.memory().await?;
            self.gauges.update(self.state, &status, &self.tracker, memory, self.checked_at);
            hot_keys::refresh(self.state, &mut self.store, &status).await?;
        }
        self.tenure.iter_mut().for_each(|tenure| tenure.plan(&status, &self.tracker));
        // Waking only saves time, and may be missed.
        if status.shards.iter().any(|shard| shard.inbox > 0) {
            self.state.wake_owner();
        } else if !self.tenure.as_ref().is_some_and(Tenure::has_work_due) {
            self.status = Some(status);
        }
        Ok(())
    }
}
