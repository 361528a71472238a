//! Writing a new generation of logs, which an ordinary rebuild then loads into an empty store.
//!
//! A change of shards does this, and so does a migration. The generation counts only once the journal has
//! it, so whoever is stopped half-way leaves the old one as it was.

use std::collections::BTreeMap;

use crate::base::{Offsets, Timestamp};
use crate::kafka::{Kafka, ends};
use crate::rules::{Repeat, Rules, Timeline, Timer};
use crate::service::journal::{Generation, JournalRecord};
use crate::service::{ServiceError, log};
use crate::store::{
    Commit, Draft, LabelCancel, LogPosition, Shard, Totals, TriggerCounts, Window, shard_of,
};

/// Bytes of one shard's changes that make a commit.
const AT_ONCE: usize = 256 << 10;

pub struct Seed<'a> {
    kafka: &'a dyn Kafka,
    sink: Box<dyn crate::kafka::Sink + 'a>,
    rules: Rules,
    generation: Generation,
    /// Where the state topic ended before the first commit.
    starts: Offsets,
    /// For each shard, the commit that is being made, and how many came before it.
    commits: BTreeMap<Shard, (Commit, u64)>,
}

/// What a shard has besides timelines.
#[derive(Clone, Default)]
pub struct Ledger {
    /// Its timelines have had all input before these offsets.
    pub applied: Offsets,
    pub cancels: Vec<LabelCancel>,
    pub void_cancels: Vec<Repeat>,
    pub counts: TriggerCounts,
    pub window: Window,
    /// The time of the latest event that it has had, and of the latest that need not be held.
    pub latest_event: i64,
    pub expired_through: i64,
}

impl<'a> Seed<'a> {
    /// `id` must be above every epoch so far.
    pub fn new(
        kafka: &'a dyn Kafka,
        (id, shards): (u64, Shard),
        rules: Rules,
    ) -> Result<Self, ServiceError> {
        let starts = ends(&kafka.ranges(&[&kafka.topics().state])?)?;
        let generation = Generation { id, shards, partitions: starts.len() as i32 };
        let commits = (0..shards)
            .map(|shard| (shard, (Commit::new(Totals::default(), Vec::new()), 0)))
            .collect();
        Ok(Self { kafka, sink: kafka.sink(), rules, generation, starts, commits })
    }

    /// Adds an id, once. Its activity must be whole, with its large data.
    pub fn add(
        &mut self,
        activity_id: &str,
        timeline: Timeline,
        timer: Option<Timer>,
    ) -> Result<(), ServiceError> {
        let (shard, mut draft) = (shard_of(activity_id, self.generation.shards), Draft::default());
        (draft.timeline, draft.timer) = (timeline, timer);
        let (commit, _) = self.commits.get_mut(&shard).expect("each shard has one");
        commit.save(activity_id, &mut draft, &self.rules);
        // Adding up its size each time would take longer than saving does.
        if commit.changes.fields.len() % 16 == 0 && commit.changes.size() >= AT_ONCE
            || draft.weight() >= AT_ONCE
        {
            self.send(shard)?;
        }
        Ok(())
    }

    fn send(&mut self, shard: Shard) -> Result<(), ServiceError> {
        let (mut commit, before) = self.commits.remove(&shard).expect("each shard has one");
        let (symbols, limit) = (commit.finish(), self.sink.sizes().state);
        let changes = commit.changes.encode();
        self.sink.send(&Vec::from_iter(log::records(
            self.generation,
            (shard, 0, before + 1),
            &changes,
            limit,
        )))?;
        self.commits.insert(shard, (commit.next(symbols), before + 1));
        Ok(())
    }

    /// Makes the generation the namespace's own.
    pub fn finish(
        mut self,
        ledger: impl Fn(Shard) -> Ledger,
        now: Timestamp,
    ) -> Result<(), ServiceError> {
        let mut records = Vec::new();
        for shard in 0..self.generation.shards {
            let Ledger {
                applied,
                cancels,
                void_cancels,
                counts,
                window,
                latest_event,
                expired_through,
            } = ledger(shard);
            let (commit, _) = self.commits.get_mut(&shard).expect("each shard has one");
            let totals = Totals {
                latest_event,
                expired_through,
                snapshot_at: now.0,
                ..commit.changes.totals
            };
            (commit.changes.applied, commit.changes.totals) = (applied, totals);
            cancels.iter().for_each(|cancel| commit.save_label_cancel(cancel, true));
            commit.save_void_cancels(&void_cancels);
            commit.save_trigger_counts(&counts);
            commit.save_window(&window);
            self.send(shard)?;
            let offset = self.starts[&self.generation.source(shard, self.kafka)];
            let start =
                LogPosition { generation: self.generation.id, offset, ..LogPosition::default() };
            records.push(JournalRecord::Snapshot { shard, start }.message());
        }
        self.sink.send(&records)?;
        Ok(self.sink.send(&[JournalRecord::Generation(self.generation).message()])?)
    }
}
