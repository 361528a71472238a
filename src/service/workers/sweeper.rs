//! Applying queued commands, firing timers and removing what has aged out, a bounded amount at a time.

use std::collections::BTreeSet;

use crate::domain::{Frontier, Millis, Offsets, Partition, Rules, Timestamp};
use crate::service::ServiceError;
use crate::service::apply::QueueApplier;
use crate::service::state::FrontierTracker;
use crate::store::{
    Checkpoint, Document, Marker, Queue, Shard, Store, StoreError, StoreStatus, Updated, Version,
};

/// The latest time in `queue` that is due.
fn due_through(queue: Queue, frontier: Frontier, rules: &Rules) -> Timestamp {
    match queue {
        Queue::Timers | Queue::History => frontier.all,
        Queue::Held => rules.outside_window(frontier.commands),
        // An id must outlast the unread events that may repeat it.
        Queue::Ids => rules.outside_window(frontier.all),
        Queue::Commands => rules.read_through(frontier.all),
    }
}

/// How long ago the oldest work in any queue fell due.
pub fn overdue_by(status: &StoreStatus, frontier: Frontier, rules: &Rules) -> Millis {
    let earliest = status.shards.iter().flat_map(|shard| Queue::SWEPT.into_iter().zip(shard.due));
    let overdue =
        earliest.filter_map(|(queue, time)| Some(due_through(queue, frontier, rules).since(time?)));
    overdue.fold(Millis(0), Ord::max)
}

/// The checkpoints that sweeps have relied on. A shard that has less has gone back, and applying
/// its records again would miss what the other shards have swept.
pub async fn swept_offsets(store: &mut Store) -> Result<Vec<(Partition, i64)>, StoreError> {
    let (documents, own) =
        (Vec::from_iter(store.shards().map(Document::Swept)), store.token().epoch);
    let found = store.read_documents::<(u64, Offsets)>(&documents).await?;
    let found = found.into_iter().filter_map(|(_, swept)| swept.filter(|(epoch, _)| *epoch == own));
    Ok(found.flat_map(|(_, offsets)| offsets).collect())
}

pub struct Sweeper<'a> {
    queue: QueueApplier<'a>,
    frontier: Frontier,
    applied: Offsets,
    /// For each [`Queue`], the latest time that is due, and the shards that have something due.
    due: [(Timestamp, Vec<Shard>); 5],
}

impl<'a> Sweeper<'a> {
    /// It goes by the rules of `queue`.
    pub fn new(queue: QueueApplier<'a>) -> Self {
        let due = std::array::from_fn(|_| (Timestamp::MIN, Vec::new()));
        Self { queue, frontier: Frontier::UNKNOWN, applied: Offsets::new(), due }
    }

    pub fn is_idle(&self) -> bool {
        self.due.iter().all(|(_, shards)| shards.is_empty())
    }

    pub fn drop_plan(&mut self) {
        self.due.iter_mut().for_each(|(_, shards)| shards.clear());
    }

    /// Finds what is due in `shards`. `status` includes the queues, and `tracker` has seen it.
    pub async fn plan(
        &mut self,
        store: &mut Store,
        status: &StoreStatus,
        tracker: &FrontierTracker,
        shards: &[Shard],
    ) -> Result<(), StoreError> {
        self.frontier = tracker.frontier;
        self.applied.clone_from(&status.applied);
        // The frontier does not go back for a command that came late, but its events must stay held.
        let tolerance = self.queue.settings.rules.tolerance;
        let queued = status.first_queued().map_or(Timestamp::MAX, |time| time + tolerance);
        let holding = Frontier { commands: queued.min(self.frontier.commands), ..self.frontier };
        let queues = Queue::SWEPT.into_iter().map(|queue| (queue, holding));
        for (queue, frontier) in queues.chain([(Queue::Commands, tracker.read)]) {
            let through = due_through(queue, frontier, &self.queue.settings.rules);
            let is_due = |&shard: &Shard| {
                status.shards[usize::from(shard)].due[queue as usize]
                    .is_some_and(|time| time <= through)
            };
            self.due[queue as usize] = (through, shards.iter().copied().filter(is_due).collect());
        }
        // Were a failover to take back the checkpoints behind this frontier, their records would be
        // applied again, and miss what had been swept. Writing them again lets us wait for them.
        let [_, (_, held), _, (_, ids), _] = &self.due;
        let sweeping = BTreeSet::from_iter(held.iter().chain(ids));
        if !sweeping.is_empty() {
            let again = |(partition, &next)| Checkpoint {
                seen: Some(next),
                ..Checkpoint::new(Marker::Applied, partition, next)
            };
            store.save_checkpoints(&status.applied.iter().map(again).collect::<Vec<_>>()).await?;
            store.make_durable().await?;
            let relied_on = (store.token().epoch, &status.applied);
            let write = |&shard| (Document::Swept(shard), Version::ANY, relied_on);
            store.write_documents(&Vec::from_iter(sweeping.into_iter().map(write))).await?;
        }
        Ok(())
    }

    /// Does a share of the plan.
    pub async fn sweep(&mut self, store: &mut Store) -> Result<Updated, ServiceError> {
        let (rules, frontier) = (&self.queue.settings.rules, self.frontier);
        let [(_, timers), held, (_, history), ids, (through, commands)] = &mut self.due;
        *commands = self.queue.apply_due(store, commands, *through, frontier).await?;
        let updated;
        (*timers, updated) = store.fire_timers(timers, frontier, rules).await?;
        for ((through, shards), queue) in [(held, Queue::Held), (ids, Queue::Ids)] {
            *shards = store.expire(shards, queue, *through).await?;
        }
        let commands_topic = &self.queue.state.config.commands_topic;
        *history = store.forget(history, frontier, rules, (commands_topic, &self.applied)).await?;
        Ok(updated)
    }
}
