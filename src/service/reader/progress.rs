//! What a reader knows of the store: how far input is pushed and applied, and so the frontier.

use crate::base::{Millis, Offsets, Partition, Timestamp};
use crate::kafka::Input;
use crate::service::ServiceError;
use crate::service::journal::verify_shards;
use crate::service::state::{FrontierTracker, IdleCheck, InstanceState};
use crate::store::{Store, StoreStatus, raise};

const RECOMMIT: Millis = Millis::seconds(2);

pub struct Progress<'a> {
    state: &'a InstanceState,
    pub tracker: FrontierTracker,
    /// As it will be once the inboxes are empty.
    pub ahead: FrontierTracker,
    pub status: StoreStatus,
    /// Every inbox has had the records before these offsets, from this reader or another.
    pub pushed: Offsets,
    /// In the fullest inbox.
    pub inbox_bytes: u64,
    idle: IdleCheck,
    committed: (Offsets, Timestamp),
}

impl<'a> Progress<'a> {
    pub fn new(state: &'a InstanceState) -> Self {
        let (tracker, ahead, status, pushed, idle) = Default::default();
        let committed = (Offsets::new(), Timestamp::MIN);
        Self { state, tracker, ahead, status, pushed, inbox_bytes: 0, idle, committed }
    }

    /// Like [`Self::read`], but asks the store little while there is no input.
    pub async fn refresh(
        &mut self,
        store: &mut Store,
        input: &mut dyn Input,
        queues: bool,
    ) -> Result<(), ServiceError> {
        let is_idle = self.idle.is_current(self.state, store)
            && self.pushed == self.status.applied
            && self.tracker.advance_if_idle(self.state.sample(), &self.status, &self.state.config);
        match is_idle {
            true => self.idle.probe(self.state, store).await?,
            false => self.read(store, input, queues).await?,
        }
        self.commit(input, store.now());
        Ok(())
    }

    /// Reads the status, with the `queues` or without, and checks that nothing was lost.
    pub async fn read(
        &mut self,
        store: &mut Store,
        input: &mut dyn Input,
        queues: bool,
    ) -> Result<(), ServiceError> {
        let sample = self.state.sample();
        let status = if queues {
            store.read_status_with_queues().await?
        } else {
            store.read_status().await?
        };
        verify_shards(store, &status).await?;
        for (partition, range) in sample.iter().flat_map(|sample| &sample.ranges) {
            if let Some(next) = status.pushed.get(partition).filter(|&&next| next < range.start) {
                let last = range.start - 1;
                return Err(ServiceError::Gap(format!(
                    "retention removed offsets {next} to {last} of {partition}"
                )));
            }
        }
        self.ahead.advance(
            sample.clone(),
            (&status.pushed, &status.watermarks),
            &self.state.config,
        );
        self.tracker.advance(sample, (&status.applied, &status.watermarks), &self.state.config);
        status
            .pushed
            .iter()
            .for_each(|(partition, &next)| raise(&mut self.pushed, partition, next));
        input.resume_from(&self.pushed);
        self.inbox_bytes = status.shards.iter().map(|shard| shard.inbox_bytes).max().unwrap_or(0);
        self.status = status;
        self.idle.has_read(store.now());
        Ok(())
    }

    /// The group's offsets are only for lag monitors. A rebalance may refuse a commit unseen, so it is
    /// repeated now and then.
    fn commit(&mut self, input: &mut dyn Input, now: Timestamp) {
        let applied = |partition: Partition| {
            self.status.applied.get(&partition).map(|&next| (partition, next))
        };
        let offsets = Offsets::from_iter(input.owned().into_iter().flatten().filter_map(applied));
        let (known, at) = &self.committed;
        if !offsets.is_empty() && (offsets != *known || !(*at..*at + RECOMMIT).contains(&now)) {
            input.commit(&offsets);
            self.committed = (offsets, now);
        }
    }
}
