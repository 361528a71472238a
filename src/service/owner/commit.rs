//! One commit: the messages and all changes of state in one transaction, and then the same in Redis.
//!
//! Kafka comes first. Whatever Redis shows is therefore safe, and a message is in Kafka exactly when the
//! state that gave it is. An owner that dies between the two leaves the next to read the commit from the log.

use std::collections::BTreeMap;

use super::outgoing::Outgoing;
use super::shard::{Committed, OwnedShard, Snapshot, Uncommitted};
use super::tenure::Tenure;
use crate::base::{Millis, Source, Timestamp};
use crate::kafka::{Message, Publisher};
use crate::rules::MessageKind;
use crate::service::journal::JournalRecord;
use crate::service::{InstanceState, ServiceError, log};
use crate::store::{Commit, Hint, Key, LogPosition, Queue, Shard, add_counts};

/// How much longer than the history period Kafka must keep a completion, for Redis to rely on it.
const RETENTION_MARGIN: Millis = Millis::seconds(3600);

/// What the relay's group keeps of a shard's last commit. It shows if the log has lost its end.
pub fn metadata(generation: u64, number: u64) -> String {
    format!("log {generation} {number}")
}

impl Tenure<'_> {
    pub async fn commit(&mut self, publisher: &mut dyn Publisher) -> Result<(), ServiceError> {
        self.commit_shards(publisher, Committed::All).await
    }

    pub(super) async fn commit_shards(
        &mut self,
        publisher: &mut dyn Publisher,
        which: Committed,
    ) -> Result<(), ServiceError> {
        if self.shards.values().any(|own| !own.unsent.is_empty()) {
            self.save_unsent(publisher, which).await?;
        }
        let outgoing = std::mem::replace(&mut self.outgoing, Outgoing::new(publisher.sizes()));
        self.write(publisher, outgoing, which).await?;
        self.changed_since = None;
        if which == Committed::All || self.is_saved() {
            self.unsaved_since = None;
        }
        self.desk.clear(&self.state.config.batching);
        Ok(())
    }

    /// Commits what has changed, with these messages.
    pub(super) async fn write(
        &mut self,
        publisher: &mut dyn Publisher,
        mut outgoing: Outgoing,
        which: Committed,
    ) -> Result<(), ServiceError> {
        let (config, now) = (&self.state.config, self.store.now());
        let (mut commits, finished) = self.begin_commits(which).await?;
        if commits.is_empty() {
            assert!(outgoing.is_empty(), "a message comes with a change of its shard");
            return Ok(());
        }
        let sizes = publisher.sizes();
        outgoing.finish(self.kafka, config, now)?;
        let numbers = Vec::from_iter(
            commits.keys().map(|shard| (*shard, self.shards[shard].position.number + 1)),
        );
        self.store.intend(self.number, numbers.iter().copied()).await?;
        match std::mem::take(&mut self.relies_on_keys) {
            true => self.store.make_dependable().await?,
            // A failover that took back the intent would be taken for a loss.
            false => self.store.make_durable().await?,
        }
        let marks = Vec::from_iter(
            numbers.iter().map(|&(shard, n)| (shard, metadata(self.generation.id, n))),
        );
        let (mut owners, messages) = (Vec::new(), std::mem::take(&mut outgoing.messages));
        let sources = publisher.publish(&marks, messages, &mut |sources| {
            self.shorten(&outgoing, sources);
            let records;
            (owners, records) = self.finish_commits(&mut commits, sizes.state);
            records
        })?;
        let ends = BTreeMap::from_iter(
            owners.into_iter().zip(sources).filter_map(|(s, at)| Some((s, at?.offset + 1))),
        );
        let written = commits.into_iter().map(|(shard, commit)| {
            let position = &mut self.shards.get_mut(&shard).expect("it is owned").position;
            let offset = ends.get(&shard).map_or(position.offset, |&end| end);
            let (number, totals) = (position.number + 1, commit.changes.totals);
            *position = LogPosition { number, offset, owner: self.number, totals, ..*position };
            (shard, *position, commit)
        });
        let written = Vec::from_iter(written);
        self.store.write_commits(self.number, written).await?;

        let hints = outgoing.hints.iter().map(|(id, hint)| (Hint::Refusals(id), now, hint));
        self.store.add_hints(&Vec::from_iter(hints)).await?;
        outgoing.count(self.state, self.store.now());
        let snapshots = finished
            .into_iter()
            .map(|(shard, start)| JournalRecord::Snapshot { shard, start }.message());
        Ok(self.sink.send(&Vec::from_iter(snapshots))?)
    }

    /// A commit for each shard that has changed, with all but its timelines. Also returns where each snapshot
    /// began that these finish.
    async fn begin_commits(
        &mut self,
        which: Committed,
    ) -> Result<(BTreeMap<Shard, Commit>, Vec<(Shard, LogPosition)>), ServiceError> {
        let mut is_changed = vec![false; self.store.token().shards.into()];
        self.desk.all.iter().for_each(|one| is_changed[usize::from(one.shard)] |= one.is_changed);
        self.desk.shelf.changed_shards().for_each(|shard| is_changed[usize::from(shard)] = true);
        let (config, expired) = (&self.state.config, self.expired_through());
        let (mut commits, mut finished) = (BTreeMap::new(), Vec::new());
        for (&shard, own) in &mut self.shards {
            let is_wanted =
                if which == Committed::All { own.has_uncommitted() } else { own.has_changes() };
            if !is_changed[usize::from(shard)] && !is_wanted {
                continue;
            }
            let mut commit = self.store.begin_commit(shard, own.position.totals);
            own.save(&mut commit, expired, self.state);
            if let Some(Snapshot { start, cursor }) = &mut own.snapshot {
                if start.is_none() {
                    *start = Some(LogPosition { owner: self.number, ..own.position });
                    self.store.begin_snapshot(&mut commit, &own.received);
                }
                let count = config.batching.snapshot_fields.div_ceil(self.kafka.slowdown());
                let fields;
                (fields, *cursor) =
                    self.store.scan_fields((shard, Key::STATE), cursor.take(), count).await?;
                commit.copy(fields);
                finished.extend(
                    own.snapshot
                        .take_if(|own| own.cursor.is_none())
                        .and_then(|own| Some((shard, own.start?))),
                );
            }
            commits.insert(shard, commit);
        }
        for (&shard, commit) in &mut commits {
            let changed =
                self.desk.all.iter_mut().filter(|one| one.shard == shard && one.is_changed);
            self.store.count_shares(shard, commit, changed.map(|one| &mut one.draft)).await?;
        }
        Ok((commits, finished))
    }

    /// Leaves to Kafka the activities whose completions it has at `sources`, if it is sure to keep those.
    fn shorten(&mut self, outgoing: &Outgoing, sources: &[Option<Source>]) {
        let retention = self.kafka.sure_retention(&self.kafka.topics().completions);
        let is_kept =
            retention.0.saturating_sub(RETENTION_MARGIN.0) >= self.state.config.rules.history.0;
        for (reported, source) in outgoing.reported.iter().zip(sources).filter(|_| is_kept) {
            if let (MessageKind::Completion, Some(place), Some(source)) =
                (&reported.kind, reported.place, source)
            {
                self.desk.all[place].draft.shorten(&reported.head, source.clone());
            }
        }
    }

    /// Adds the timelines, and returns the records for the log with the shard of each.
    fn finish_commits(
        &mut self,
        commits: &mut BTreeMap<Shard, Commit>,
        limit: usize,
    ) -> (Vec<Shard>, Vec<Message>) {
        self.desk.shelf.save(commits);
        for one in self.desk.all.iter_mut().filter(|one| one.is_changed) {
            let commit = commits.get_mut(&one.shard).expect("its shard has changed");
            commit.save(&one.id, &mut one.draft, &self.state.config.rules);
            one.is_changed = false;
            if !one.draft.timeline.lookups.is_empty() {
                self.shards.entry(one.shard).or_default().due[Queue::Lookups as usize] =
                    Some(Timestamp::MIN);
            }
        }
        let mut all = (Vec::new(), Vec::new());
        for (&shard, commit) in commits {
            commit.finish();
            let name = (shard, self.number, self.shards[&shard].position.number + 1);
            all.extend(
                log::records(self.generation, name, &commit.changes.encode(), limit)
                    .map(|one| (shard, one)),
            );
        }
        all
    }
}

impl OwnedShard {
    /// Held events up to the time `expired` may be gone.
    fn save(&mut self, commit: &mut Commit, expired: Timestamp, state: &InstanceState) {
        let Uncommitted {
            applied,
            watermarks,
            consumed,
            removals,
            dequeued,
            counts,
            has_window,
            has_unsent,
            has_input: _,
        } = std::mem::take(&mut self.uncommitted);
        (commit.changes.applied, commit.changes.removals) = (applied, removals);
        (commit.watermarks, commit.consumed) = (watermarks, consumed);
        dequeued.into_iter().for_each(|(queue, members)| commit.dequeue(queue, members));
        self.cancels.save(commit);
        if has_unsent {
            commit.save_unsent(&self.unsent);
        }
        if !counts.is_empty() {
            add_counts(&mut self.counts, &counts);
            commit.save_trigger_counts(&self.counts);
            state.metrics.count_triggers(&counts);
        }
        let (totals, length) = (&mut commit.changes.totals, state.config.rules.event_window);
        totals.expired_through = totals.expired_through.max(expired.0);
        // Whether a held event is a repeat depends on the window before it.
        let (latest, old) =
            (Timestamp(totals.latest_event), Timestamp(totals.expired_through) - length);
        if self.window.advance(&self.received, latest, old, length) || has_window {
            commit.save_window(&self.window);
        }
    }
}
