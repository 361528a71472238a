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
    /// A registration was refused as `store-full`.
    FullStore,
    Failover,
    /// A commands worker went on after others had taken over, and then crashed.
    CrashAfterEviction,
    /// A rebuild finished.
    Rebuild,
    /// A rebuild crashed or failed part-way.
    InterruptedRebuild,
    /// Redis lost writes again while it was being rebuilt.
    LossDuringRebuild,
    /// Redis lost writes, and at the same time every group its offsets.
    LossWithoutOffsets,
    /// An empty shard was rebuilt from the journal's replay start, and not from the beginning.
    ReplayStart,
    /// A store with waiting activities was rebuilt under settings that would have refused them.
    ChangedSettings,
    Reshard,
    /// The frontier followed the timestamps in a backlog.
    Watermark,
    /// Held events filled Redis, and input waited.
    PausedForMemory,
    /// Filters used up a step's budget.
    HotKey,
    UnreadableTopic,
    /// A registration found a held event whose data was left in Kafka.
    DataFromKafka,
    /// Several marks shared one copy of an event's data.
    SharedData,
    /// A completed activity's id was taken out of a block of the index.
    IndexBlock,
    /// A condition that is not flat was met.
    SatisfiedTree,
    SatisfiedAfterAmendment,
    CancelledByLabel,
    /// An amendment was read before its registration.
    EarlyAmendment,
    /// A round began in the millisecond in which the last one ended.
    TiedRounds,
    /// A trigger's registration was refused as `store-full`.
    RefusedTrigger,
    /// A shard went back to before the subscriptions of a queued command.
    LostSubscriptions,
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

    pub fn check(&self, schedules: u64) {
        println!("of {schedules} schedules, this many reached each case: {:?}", self.0);
        for case in ALL.iter().filter(|_| schedules >= ENOUGH) {
            assert!(self.0.contains_key(case), "no schedule reached {case:?}");
        }
    }
}
