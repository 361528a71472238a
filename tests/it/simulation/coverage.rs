//! Counting the schedules that reach each hard case, so that none goes untested unseen.

use std::collections::{BTreeMap, BTreeSet};

macro_rules! cases {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum HardCase {
            $($(#[$doc])* $name,)+
        }

        const ALL: &[HardCase] = &[$(HardCase::$name),+];
    };
}

cases! {
    /// An activity had pages in fields of their own.
    Paging,
    SpilledSubscribers,
    SpilledEvents,
    /// A timeline was committed with held events still to look through.
    UnfinishedLookup,
    /// Large event data was kept in a field of its own.
    LargeData,
    /// A record was read from Kafka again, for its data or for a dead letter.
    Fetch,
    /// The frontier followed the timestamps in a backlog.
    Watermark,
    /// A backlog was applied so soon that nothing in it could be missed.
    StrictBacklog,
    /// An end waited for a sample, which was taken for it.
    SampleOnDemand,
    PausedPartition,
    UnreadablePartition,
    Crash,
    /// An owner stopped between Kafka's commit and Redis's write.
    CrashBeforeWrite,
    Rebalance,
    /// A member was frozen for so long that others took over.
    Eviction,
    /// A transaction failed because its shards had gone to another member.
    Fenced,
    /// Without transactions, an owner wrote to the log after its eviction.
    Zombie,
    /// Without transactions, an owner stopped part-way through a commit.
    HalfCommit,
    /// A commit took several records.
    CommitInParts,
    /// A failover lost writes.
    Failover,
    Flush,
    OldSnapshot,
    /// One node of a cluster went back alone.
    OneNodeBack,
    /// A rebuild finished.
    Rebuild,
    /// A rebuild crashed or failed part-way.
    InterruptedRebuild,
    /// Redis lost writes again while it was being rebuilt.
    LossDuringRebuild,
    RebuildAfterCompaction,
    RebuildAfterDeletion,
    Reshard,
    /// A snapshot moved the start of a log, and what came before got its tombstones.
    Tombstones,
}

pub type Reached = BTreeSet<HardCase>;

/// In fewer schedules, a case might be missed by chance.
const ENOUGH: u64 = 2500;

#[derive(Default)]
pub struct Coverage(BTreeMap<HardCase, u64>);

impl Coverage {
    pub fn add(&mut self, reached: &Reached) {
        reached.iter().for_each(|&case| *self.0.entry(case).or_default() += 1);
    }

    pub fn print(&self) {
        println!("this many schedules reached each case: {:?}", self.0);
    }

    pub fn check(&self, schedules: u64) {
        for case in ALL.iter().filter(|_| schedules >= ENOUGH) {
            assert!(self.0.contains_key(case), "no schedule reached {case:?}");
        }
    }
}
