//! Firing timers, and removing what has aged out. Each step does a bounded amount of each.

use super::label_cancels::labels_of;
use super::shard::Snapshot;
use super::tenure::Tenure;
use crate::base::{Millis, Text, Timestamp};
use crate::rules::Patience;
use crate::service::state::FrontierTracker;
use crate::store::{
    Bytes, LabelScan, Listed, Queue, Shard, StoreError, StoreStatus, ids_to_forget,
};

/// Bytes that one step takes from one queue of all shards together.
const BYTES: usize = 64 << 10;
/// Leftovers are cheap for their size, and the more are merged the less memory they take.
const LEFTOVER_BYTES: usize = 4 << 20;
/// Cancels by label that one step works on in each shard.
const CANCELS: usize = 64;

impl Tenure<'_> {
    /// Takes in a status with the queues, and the `tracker` that has followed it.
    pub fn plan(&mut self, status: &StoreStatus, tracker: &FrontierTracker) {
        let (now, config) = (self.store.now(), &self.state.config);
        // Input that any shard has yet to commit may lead to a lookup: a delivery on a hot key, or news of
        // a repeat. Only a topic that stays away is not waited for, or it would fill Redis.
        let uncommitted = config.rules.read_through(tracker.without_absent()) + Millis(1);
        self.first_lookup =
            status.first_due(Queue::Lookups).map_or(uncommitted, |at| at.min(uncommitted));
        self.frontier = tracker.frontier;
        self.shards
            .iter_mut()
            .for_each(|(&shard, own)| own.due = status.shards[usize::from(shard)].due);
        // One at a time. A snapshot also takes out of Kafka what has been forgotten.
        if self.shards.values().all(|own| own.snapshot.is_none()) {
            let is_due = |own: &&mut super::shard::OwnedShard| {
                let (totals, history) = (own.position.totals, config.rules.history);
                let age = now.since(Timestamp(totals.snapshot_at));
                let is_bloated = totals.logged > 2 * totals.live + config.batching.snapshot_slack;
                (is_bloated && age >= config.snapshot_interval())
                    || (totals.logged > 0 && age >= history.max(Millis::seconds(60)))
            };
            self.shards
                .values_mut()
                .filter(is_due)
                .take(1)
                .for_each(|own| own.snapshot = Some(Snapshot::default()));
        }
    }

    /// Whether it is to sweep before the next input, and so change the queues.
    pub fn has_work_due(&self) -> bool {
        let is_due = |queue: Queue, time: Timestamp| match queue {
            Queue::Held | Queue::Removals | Queue::Ids => time <= self.expired_through(),
            Queue::Lookups | Queue::Leftovers => true,
            _ => time <= self.horizon.certainty.flowing.through,
        };
        let due = self.shards.values().flat_map(|own| Queue::ALL.into_iter().zip(own.due));
        due.into_iter().any(|(queue, time)| time.is_some_and(|time| is_due(queue, time)))
    }

    /// The time of the latest event that nobody needs to be held any more.
    pub(super) fn expired_through(&self) -> Timestamp {
        let rules = &self.state.config.rules;
        rules.outside_window(self.frontier.commands).min(self.first_lookup - Millis(1))
    }

    /// The first members of `queue` up to the time `through`. A shard that has none is not asked again until
    /// the next plan.
    async fn due(
        &mut self,
        queue: Queue,
        through: Timestamp,
    ) -> Result<Vec<(Shard, Vec<Bytes>)>, StoreError> {
        let mut shards = Vec::new();
        for (&shard, own) in &mut self.shards {
            shards.extend(own.due[queue as usize].take_if(|time| *time <= through).map(|_| shard));
        }
        let bytes = if queue == Queue::Leftovers { LEFTOVER_BYTES } else { BYTES };
        self.store.due(&shards, (queue, through), (self.state.config.batching.timers, bytes)).await
    }

    fn ask_again(&mut self, queue: Queue, due: &[(Shard, Vec<Bytes>)]) {
        due.iter()
            .for_each(|(shard, _)| self.shard(*shard).due[queue as usize] = Some(Timestamp::MIN));
    }

    /// Touches the timelines that are due. They stay queued until a commit, which must follow if this is true.
    pub(super) async fn fire_timers(&mut self) -> Result<bool, StoreError> {
        let certainty = &self.horizon.certainty;
        let (read, prompt) = (certainty.all.through, certainty.allows_through(Patience::Commands));
        let mut ids = self.visit_label_cancels(read).await?;
        let mut has_fired = !ids.is_empty();
        for (queue, through) in
            [(Queue::Timers, read), (Queue::Prompt, prompt), (Queue::Lookups, Timestamp::MAX)]
        {
            let due = self.due(queue, through).await?;
            let members = due.iter().flat_map(|(_, members)| members);
            let own: Result<Vec<_>, _> = members.map(Text::from_utf8).collect();
            let (own, most) = (
                own.or(Err(StoreError::Corrupt("a timer")))?,
                self.state.config.batching.desk_bytes,
            );
            // An end that was awaited in hand has been dealt with, and goes with whatever commit comes next.
            let is_news = queue != Queue::Prompt || !own.iter().all(|id| self.desk.has(id));
            let places = self.desk.take_within(&mut self.store, own.iter(), most).await?;
            // One whose input is not all received stays due, and must not keep the owner busy.
            let may_go_on = |&place: &usize| {
                let one = &self.desk.all[place];
                one.draft.timeline.first_unreceived(&self.shards[&one.shard].received).is_none()
                    || queue == Queue::Lookups
            };
            if is_news && places.iter().any(may_go_on) {
                has_fired = true;
                self.ask_again(queue, &due);
            }
        }
        let due = self.due(Queue::History, read).await?;
        self.ask_again(Queue::History, &due);
        for (shard, members) in due {
            members
                .iter()
                .try_for_each(|member| ids_to_forget(member).map(|more| ids.extend(more)))?;
            self.shard(shard).uncommitted.dequeued.push((Queue::History, members));
            has_fired = true;
        }
        self.desk.take(&mut self.store, ids.iter()).await?;
        Ok(has_fired)
    }

    /// The next ids to visit for the cancels by label up to the time `through`.
    async fn visit_label_cancels(&mut self, through: Timestamp) -> Result<Vec<Text>, StoreError> {
        self.shards.values_mut().for_each(|own| own.cancels.forget_void(through));
        let due = self.shards.iter().flat_map(|(&shard, own)| {
            own.cancels
                .due(through)
                .take(CANCELS)
                .map(move |(name, cancel)| (shard, name, cancel.clone()))
        });
        let due = Vec::from_iter(due);
        if due.is_empty() {
            return Ok(Vec::new());
        }
        // The index lacks those that are not committed.
        for place in 0..self.desk.all.len() {
            if self.desk.all[place].is_changed {
                self.desk.touch(place);
            }
        }
        let scans = Vec::from_iter(due.iter().map(|(shard, _, cancel)| LabelScan {
            shard: *shard,
            half: Listed::Waiting,
            labels: labels_of(&cancel.command),
            prefix: "",
            after: cancel.after.as_deref(),
        }));
        let limit = self.state.config.batching.timers.div_ceil(scans.len()).max(2);
        let pages = self.store.scan_labels(&scans, limit).await?;
        let ids = pages.concat();
        self.desk.take(&mut self.store, ids.iter()).await?;
        for &place in &self.desk.touched().to_vec() {
            let one = &mut self.desk.all[place];
            self.shards[&one.shard].cancels.give_to(&mut one.draft.timeline);
        }
        for ((shard, name, _), page) in due.into_iter().zip(pages) {
            self.shard(shard).cancels.advance(name, page.get(limit - 1).cloned());
        }
        Ok(ids)
    }

    /// Returns whether there may be more to remove.
    pub(super) async fn sweep(&mut self) -> Result<bool, StoreError> {
        let (config, expired) = (&self.state.config, self.expired_through());
        // An id must outlast the unread events that may repeat it.
        let ids = config.rules.outside_window(self.frontier.all);
        let mut has_swept = false;
        for (queue, through) in
            [(Queue::Held, expired), (Queue::Ids, ids), (Queue::Removals, expired)]
        {
            let due = self.due(queue, through).await?;
            self.ask_again(queue, &due);
            has_swept |= !due.is_empty();
            match queue {
                _ if due.is_empty() => {}
                Queue::Removals => self.store.remove_due(self.number, due, through).await?,
                _ => self.store.expire(queue, due).await?,
            }
        }
        let due = self.due(Queue::Leftovers, Timestamp::MAX).await?;
        let size = |(_, members): &(_, Vec<Bytes>)| members.iter().map(Vec::len).sum::<usize>();
        let share = LEFTOVER_BYTES.div_ceil(self.shards.len());
        let is_full = |one: &&(_, Vec<_>)| {
            size(one) >= share || one.1.len() >= config.batching.timers / self.shards.len()
        };
        self.ask_again(
            Queue::Leftovers,
            &Vec::from_iter(due.iter().filter(is_full).map(|one| (one.0, Vec::new()))),
        );
        let (mut shards, mut most) = (Vec::new(), 0);
        for (shard, ended) in self.store.sort_leftovers(self.number, due, expired).await? {
            let unpacked = &mut self.shard(shard).unpacked;
            *unpacked += ended;
            if *unpacked >= config.batching.packed_ids {
                shards.push(shard);
                most = most.max(std::mem::take(unpacked));
            }
        }
        // Twice as many, to catch up on those that an earlier owner left.
        self.store.pack_index(self.number, &shards, 2 * most).await?;
        Ok(has_swept
            || self
                .shards
                .values()
                .any(|own| own.cancels.due(self.horizon.certainty.all.through).next().is_some()))
    }
}
