//! The time for which a member owns some shards, and one step of it.
//!
//! All that it holds in memory is either committed or still in the inboxes. So after any error it is
//! dropped, and the next tenure begins as it would after a crash.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::desk::Desk;
use super::horizon::Horizon;
use super::hot_keys::Budget;
use super::outgoing::Outgoing;
use super::scrub::Scrub;
use super::shard::{Committed, OwnedShard};
use crate::base::{Millis, Source, Timestamp};
use crate::kafka::{Kafka, Publisher, Sink};
use crate::rules::Frontier;
use crate::service::ServiceError;
use crate::service::journal::Generation;
use crate::service::state::InstanceState;
use crate::store::{Shard, Store};

pub struct Tenure<'a> {
    pub(super) state: &'a InstanceState,
    pub(super) kafka: &'a dyn Kafka,
    pub(super) sink: Box<dyn Sink + 'a>,
    pub(super) store: Store,
    pub(super) generation: Generation,
    /// Above that of every earlier owner of these shards.
    pub(super) number: u64,
    pub(super) shards: BTreeMap<Shard, OwnedShard>,
    pub(super) desk: Desk,
    pub(super) horizon: Horizon,
    /// That of all shards, and not only of these. Nothing that another owner needs is swept.
    pub(super) frontier: Frontier,
    /// The time of the earliest held event that some timeline may yet have to look at.
    pub(super) first_lookup: Timestamp,
    pub(super) outgoing: Outgoing,
    /// It has taken on the messages that an earlier owner left unsent. A rebuild takes no step, and leaves them.
    pub(super) has_resumed: bool,
    pub(super) budget: Budget,
    pub(super) scrub: Scrub,
    /// The next commit relies on subscriptions or on held events, which other shards have.
    pub(super) relies_on_keys: bool,
    /// Since when it has had anything to commit, and since when a timeline has had.
    pub(super) unsaved_since: Option<Timestamp>,
    pub(super) changed_since: Option<Timestamp>,
    /// When an inbox last had anything new.
    pub(super) received_at: Timestamp,
    /// How many to read of each inbox, going by the size of the last.
    pub(super) elements_at_once: NonZeroUsize,
}

/// When to commit the shards that have [`Committed::Changed`], and when all.
struct CommitsDue {
    changed: Timestamp,
    all: Timestamp,
}

impl CommitsDue {
    fn all(time: Timestamp) -> Self {
        Self { changed: time, all: time }
    }
}

impl Tenure<'_> {
    /// Does a bounded share of each kind of work, reading the inboxes only if they `have_grown`. Returns
    /// the time until which there is no more to do, unless an inbox grows or a sample comes.
    pub async fn step(
        &mut self,
        publisher: &mut dyn Publisher,
        have_grown: bool,
    ) -> Result<Timestamp, ServiceError> {
        if !std::mem::replace(&mut self.has_resumed, true) {
            self.resume_unsent().await?;
        }
        self.budget.renew(self.state.config.batching.filter_steps);
        let has_more = have_grown && self.receive().await?;
        if has_more {
            self.state.wake_owner();
        }
        self.horizon.update(self.state, self.shards.values(), self.store.now());
        let has_fired = self.fire_timers().await?;
        self.look_up().await?;
        self.advance().await?;
        self.budget.report(&mut self.store).await?;

        let now = self.store.now();
        if self.shards.values().any(OwnedShard::has_uncommitted) {
            self.unsaved_since.get_or_insert(now);
        }
        let due = self.commits_due(has_more);
        if has_fired || due.all <= now {
            self.commit(publisher).await?;
        } else if due.changed <= now {
            self.commit_shards(publisher, Committed::Changed).await?;
        }
        let has_swept = self.sweep().await?;
        let (owned, times) = (self.shards.keys().copied(), (self.frontier, self.expired_through()));
        self.scrub.step((&mut self.store, &self.state.config), owned, times).await?;
        let CommitsDue { changed, all } = self.commits_due(has_more);
        Ok(if has_fired || has_swept { now } else { changed.min(all) })
    }

    /// A transaction costs the brokers far more than a message does. So only a message in live traffic is
    /// committed at once, and in a backlog, where nobody gains from a few milliseconds, much is gathered.
    fn commits_due(&self, has_more: bool) -> CommitsDue {
        let (config, now) = (&self.state.config, self.store.now());
        let limit = config.inbox_limit(self.store.token().shards).div_ceil(2) as usize;
        let has_full_inbox =
            self.shards.values().any(|shard| shard.uncommitted.consumed.1 >= limit);
        let has_snapshot = self.shards.values().any(|shard| shard.snapshot.is_some());
        let is_live = !has_more
            && now.since(self.horizon.certainty.flowing.through) <= Millis(3 * config.tick().0);
        let wait = match (is_live, self.outgoing.is_empty()) {
            _ if self.is_full() || has_full_inbox || has_snapshot => {
                return CommitsDue::all(Timestamp::MIN);
            }
            (true, false) => Millis(0),
            (true, true) => Millis(config.tick().0 / 10),
            (false, _) => Millis(config.tick().0 * 5),
        };
        // Redis's clock may be set back, which must not put a commit off.
        let after = |since: Option<Timestamp>, wait| {
            since.map_or(Timestamp::MAX, |at| if at > now { now } else { at + wait })
        };
        let changed = after(self.changed_since, wait);
        if is_live {
            return CommitsDue { changed, all: after(self.unsaved_since, config.tick()) };
        }
        CommitsDue::all(match changed.min(after(self.unsaved_since, wait)) {
            Timestamp::MAX => Timestamp::MAX,
            // Readers that have stopped may be waiting for this commit.
            due => due.min(self.received_at + Millis(config.tick().0 / 2)),
        })
    }

    /// Whether the next commit has as much as one should. A slow Kafka takes less.
    pub(super) fn is_full(&self) -> bool {
        let batching = &self.state.config.batching;
        self.desk.weight + self.desk.shelf.weight >= batching.desk_bytes
            || self.outgoing.bytes >= batching.transaction_bytes / self.kafka.slowdown()
    }

    pub(super) fn shard(&mut self, shard: Shard) -> &mut OwnedShard {
        self.shards.get_mut(&shard).expect("it is owned")
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// It grows with each commit.
    pub fn commits(&self) -> u64 {
        self.shards.values().map(|shard| shard.position.number).sum()
    }

    /// Gives up the input before `from`, or all that it has had of a partition which `is_replaced`.
    pub fn go_on_from(&mut self, Source { partition, offset }: &Source, is_replaced: bool) {
        for own in self
            .shards
            .values_mut()
            .filter(|own| is_replaced || own.received.get(partition) < Some(offset))
        {
            own.received.insert(partition.clone(), *offset);
            own.uncommitted.applied.insert(partition.clone(), *offset);
            if is_replaced {
                own.window.forget(partition);
                own.uncommitted.has_window = true;
            }
        }
    }

    /// Whether all that it has received is committed.
    pub fn is_saved(&self) -> bool {
        self.changed_since.is_none() && !self.shards.values().any(OwnedShard::has_uncommitted)
    }
}
