//! All that the simulated parts share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use eventwait::domain::{Partition, Source, Timestamp};
use eventwait::kafka::{
    Message, OffsetRange, OffsetRanges, Offsets, OutboxPosition, Record, Topic, Topics,
};
use fastrand::Rng;

use super::coverage::Reached;
use super::plan::{NAMESPACE, START, TOLERANCE};
use crate::support::time::Ms;
use crate::support::{self, PARTITIONS};

/// One stay of one worker in its group.
pub type Member = u64;

pub struct WorldState {
    pub rng: Rng,
    /// One in this many calls fails; 0 for none.
    pub failure_odds: u32,
    /// Each offset's time of arrival, and its record unless it is a transaction's marker.
    pub log: BTreeMap<Partition, Vec<(Ms, Option<Record>)>>,
    pub committed: Offsets,
    pub positions: BTreeMap<u16, OutboxPosition>,
    /// The worker of each member that the group has not evicted.
    pub members: BTreeMap<Member, usize>,
    pub owners: BTreeMap<Partition, Member>,
    pub next_member: Member,
    /// Workers that found nothing to do, until time moves.
    pub idle: BTreeSet<usize>,
    pub reached: Reached,
    /// Partitions whose topic is gone or forbidden for now.
    pub unreadable: BTreeSet<Partition>,
}

#[derive(Clone)]
pub struct World {
    state: Arc<Mutex<WorldState>>,
    now: Arc<AtomicI64>,
    pub topics: Arc<Topics>,
}

impl World {
    /// Each record reaches its partition within the tolerance of its timestamp.
    pub fn new(mut rng: Rng, records: &[support::Record]) -> Self {
        let mut log = BTreeMap::<_, Vec<(Ms, Option<Record>)>>::new();
        let topics = Topics::of(NAMESPACE);
        let inputs = topics.inputs().flat_map(|topic| (0..PARTITIONS).map(move |n| (topic, n)));
        let others = [&topics.completions, &topics.notices, &topics.dead_letters, &topics.journal];
        for (topic, number) in inputs.chain(others.map(|topic| (topic, 0))) {
            log.insert(Partition { topic: topic.into(), number }, Vec::new());
        }
        for record in records {
            let by_key = || {
                record.key.iter().flatten().map(|&byte| i32::from(byte)).sum::<i32>() % PARTITIONS
            };
            let partition = Partition {
                topic: format!("{NAMESPACE}.{}", record.topic).into(),
                number: record.partition.unwrap_or_else(by_key),
            };
            let entries = log.get_mut(&partition).unwrap();
            let time = record.time.unwrap();
            let arrival =
                (time + rng.i64(0..=TOLERANCE)).max(entries.last().map_or(0, |(last, _)| *last));
            let source = Source { partition, offset: entries.len() as i64 };
            let (key, value) = (record.key.clone(), record.value.clone());
            entries.push((
                arrival,
                Some(Record { source, time: Some(Timestamp(time)), key, value, headers: vec![] }),
            ));
            entries.extend((rng.u8(..4) == 0).then_some((arrival, None)));
        }
        let state = WorldState {
            rng,
            failure_odds: 0,
            log,
            committed: Offsets::new(),
            positions: BTreeMap::new(),
            reached: Reached::new(),
            unreadable: BTreeSet::new(),
            members: BTreeMap::new(),
            owners: BTreeMap::new(),
            next_member: 0,
            idle: BTreeSet::new(),
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            now: Arc::new(AtomicI64::new(START)),
            topics: Arc::new(topics),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, WorldState> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn now(&self) -> Ms {
        self.now.load(Ordering::Relaxed)
    }

    pub fn pass(&self, time: Ms) {
        self.now.fetch_add(time, Ordering::Relaxed);
        self.state().idle.clear();
    }

    /// Prints what happens, when one schedule is run alone.
    pub fn trace(&self, what: std::fmt::Arguments) {
        static ALONE: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("EVENTWAIT_TEST_SEED").is_some());
        if *ALONE {
            println!("{:>7} {what}", self.now() - START);
        }
    }

    pub fn append(&self, messages: &[Message]) -> Vec<Option<Source>> {
        let (now, state) = (self.now(), &mut *self.state());
        let mut sources = Vec::new();
        for Message { topic, key, value, headers, .. } in messages.iter().cloned() {
            self.trace(format_args!(
                "{topic:?} gets {:.60} {}",
                String::from_utf8_lossy(key.as_deref().unwrap_or_default()).trim_start_matches('-'),
                String::from_utf8_lossy(
                    headers
                        .iter()
                        .find(|(name, _)| name == "eventwait-error")
                        .and_then(|(_, code)| code.as_deref())
                        .unwrap_or_default()
                )
            ));
            let partition = self.only_partition(&topic);
            let entries = state.log.get_mut(&partition).unwrap();
            let source = Source { partition, offset: entries.len() as i64 };
            let (time, value) = (Some(Timestamp(now)), Some(value));
            sources.push(Some(source.clone()));
            entries.push((now, Some(Record { source, time, key, value, headers })));
        }
        sources
    }

    /// What the service has written to a topic.
    pub fn written(&self, topic: &Topic) -> Vec<Record> {
        let entries = &self.state().log[&self.only_partition(topic)];
        entries.iter().filter_map(|(_, record)| record.clone()).collect()
    }

    fn only_partition(&self, topic: &Topic) -> Partition {
        Partition { topic: self.topics.name(topic).into(), number: 0 }
    }

    pub fn ranges(&self, topics: &[&String]) -> OffsetRanges {
        let (now, state) = (self.now(), self.state());
        let range = |partition, entries: &[(Ms, _)]| OffsetRange {
            start: 0,
            end: Some(entries.partition_point(|(at, _)| *at <= now) as i64)
                .filter(|_| !state.unreadable.contains(partition)),
        };
        state
            .log
            .iter()
            .filter(|(p, _)| topics.iter().any(|topic| p.topic == *topic))
            .map(|(partition, entries)| (partition.clone(), range(partition, entries)))
            .collect()
    }
}

impl WorldState {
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
