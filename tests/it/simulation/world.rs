//! All that the simulated parts share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use eventwait::domain::{Partition, Source, Timestamp};
use eventwait::kafka::{Message, OffsetRange, OffsetRanges, Offsets, OutboxPosition, Record};
use fastrand::Rng;

use crate::support::time::Ms;
use crate::support::{self, PARTITIONS};

/// One stay of one worker in its group.
pub type Member = u64;

pub struct State {
    pub rng: Rng,
    /// One in this many calls fails; 0 for none.
    pub failure_odds: u32,
    /// Each offset's time of arrival, and its record unless it is a transaction's marker.
    pub log: BTreeMap<Partition, Vec<(Ms, Option<Record>)>>,
    pub committed: Offsets,
    pub positions: BTreeMap<u16, OutboxPosition>,
    pub published: Vec<Message>,
    /// The worker of each member that the group has not evicted.
    pub members: BTreeMap<Member, usize>,
    pub owners: BTreeMap<Partition, Member>,
    pub next_member: Member,
    /// Workers that found nothing to do, until time moves.
    pub idle: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct World {
    state: Arc<Mutex<State>>,
    now: Arc<Mutex<Ms>>,
}

impl World {
    /// Each record reaches its partition within `tolerance` of its timestamp.
    pub fn new(mut rng: Rng, records: &[support::Record], start: Ms, tolerance: Ms) -> Self {
        let mut log = BTreeMap::<_, Vec<(Ms, Option<Record>)>>::new();
        for (topic, number) in
            ["commands", "events"].into_iter().flat_map(|t| (0..PARTITIONS).map(move |n| (t, n)))
        {
            log.insert(Partition { topic: topic.into(), number }, Vec::new());
        }
        for record in records {
            let by_key = || {
                record.key.iter().flatten().map(|&byte| i32::from(byte)).sum::<i32>() % PARTITIONS
            };
            let partition = Partition {
                topic: (&record.topic).into(),
                number: record.partition.unwrap_or_else(by_key),
            };
            let entries = log.get_mut(&partition).unwrap();
            let time = record.time.unwrap();
            let arrival =
                (time + rng.i64(0..=tolerance)).max(entries.last().map_or(0, |(last, _)| *last));
            let source = Source { partition, offset: entries.len() as i64 };
            let (key, value) = (record.key.clone(), record.value.clone());
            entries.push((
                arrival,
                Some(Record { source, time: Some(Timestamp(time)), key, value, headers: vec![] }),
            ));
            entries.extend((rng.u8(..4) == 0).then_some((arrival, None)));
        }
        let state = State {
            rng,
            failure_odds: 0,
            log,
            committed: Offsets::new(),
            positions: BTreeMap::new(),
            published: Vec::new(),
            members: BTreeMap::new(),
            owners: BTreeMap::new(),
            next_member: 0,
            idle: BTreeSet::new(),
        };
        Self { state: Arc::new(Mutex::new(state)), now: Arc::new(Mutex::new(start)) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn now(&self) -> Ms {
        *self.now.lock().unwrap()
    }

    pub fn pass(&self, time: Ms) {
        *self.now.lock().unwrap() += time;
        self.state().idle.clear();
    }

    pub fn one_in(&self, n: u32) -> bool {
        self.state().rng.u32(..n) == 0
    }

    pub fn ranges(&self) -> OffsetRanges {
        let (now, state) = (self.now(), self.state());
        let range = |entries: &[(Ms, _)]| OffsetRange {
            start: 0,
            end: Some(entries.partition_point(|(at, _)| *at <= now) as i64),
        };
        state.log.iter().map(|(partition, entries)| (partition.clone(), range(entries))).collect()
    }
}

impl State {
    pub fn injects_failure(&mut self) -> bool {
        self.failure_odds > 0 && self.rng.u32(..self.failure_odds) == 0
    }

    pub fn evict(&mut self, worker: usize) {
        self.members.retain(|_, other| *other != worker);
        self.owners.retain(|_, member| self.members.contains_key(member));
    }
}

/// Lets the scheduler run something else.
pub async fn yield_to_scheduler() {
    let mut given = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut given, true) {
            std::task::Poll::Ready(())
        } else {
            std::task::Poll::Pending
        }
    })
    .await;
}
