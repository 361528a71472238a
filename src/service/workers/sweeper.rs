//! Firing timers and removing what has aged out, a bounded amount at a time.

use std::collections::BTreeSet;

use crate::domain::{Frontier, Millis, Offsets, Partition, Rules, Timestamp};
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
    }
}

/// How long ago the oldest work in any queue fell due.
pub fn overdue_by(status: &StoreStatus, frontier: Frontier, rules: &Rules) -> Millis {
    let earliest = status.shards.iter().flat_map(|shard| Queue::ALL.into_iter().zip(shard.due));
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
    rules: Rules,
    commands_topic: &'a str,
    frontier: Frontier,
    applied: Offsets,
    /// For each of [`Queue::ALL`], the shards that have something due.
    due: [Vec<Shard>; 4],
}

impl<'a> Sweeper<'a> {
    pub fn new(rules: Rules, commands_topic: &'a str) -> Self {
        Self {
            rules,
            commands_topic,
            frontier: Frontier::UNKNOWN,
            applied: Offsets::new(),
            due: Default::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.due.iter().all(Vec::is_empty)
    }

    pub fn drop_plan(&mut self) {
        self.due = Default::default();
    }

    /// Finds what is due in `shards`. `status` includes the queues, and gave `frontier`.
    pub async fn plan(
        &mut self,
        store: &mut Store,
        status: &StoreStatus,
        frontier: Frontier,
        shards: &[Shard],
    ) -> Result<(), StoreError> {
        self.frontier = frontier;
        self.applied.clone_from(&status.applied);
        self.due = Queue::ALL.map(|queue| {
            let through = due_through(queue, frontier, &self.rules);
            let is_due = |&shard: &Shard| {
                status.shards[usize::from(shard)].due[queue as usize]
                    .is_some_and(|time| time <= through)
            };
            shards.iter().copied().filter(is_due).collect()
        });
        // Were a failover to take back the checkpoints behind this frontier, their records would be
        // applied again, and miss what had been swept. Writing them again lets us wait for them.
        let [_, held, _, ids] = &self.due;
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
    pub async fn sweep(&mut self, store: &mut Store) -> Result<Updated, StoreError> {
        let (rules, frontier) = (&self.rules, self.frontier);
        let [timers, held, history, ids] = &mut self.due;
        let updated;
        (*timers, updated) = store.fire_timers(timers, frontier, rules).await?;
        for (shards, queue) in [(held, Queue::Held), (ids, Queue::Ids)] {
            *shards = store.expire(shards, queue, due_through(queue, frontier, rules)).await?;
        }
        *history =
            store.forget(history, frontier, rules, (self.commands_topic, &self.applied)).await?;
        Ok(updated)
    }
}
