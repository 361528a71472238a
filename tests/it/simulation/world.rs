//! All that the simulated parts share: the clock, chance, and what Kafka holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use eventwait::base::{Partition, Source, Timestamp};
use eventwait::kafka::{Message, MessageSizes, OffsetRange, OffsetRanges, Record, Topic, Topics};
use fastrand::Rng;

use super::coverage::{HardCase, Reached};
use super::plan::{NAMESPACE, Plan, START};
use crate::histories::generator::History;
use crate::histories::judge::Delivery;
use crate::histories::model::Input;
use crate::support::time::Ms;

/// One stay of one thread in its group.
pub type Member = u64;

const STATE_PARTITIONS: i32 = 2;

#[derive(Default)]
pub struct Log {
    pub start: i64,
    /// Each offset's time of arrival, and its record unless that is a marker, aborted or compacted away.
    pub entries: Vec<(Ms, Option<Record>)>,
}

impl Log {
    pub fn end(&self, now: Ms) -> i64 {
        self.entries.partition_point(|(arrival, _)| *arrival <= now) as i64
    }

    pub fn get(&self, offset: i64) -> Option<&Record> {
        self.entries.get(offset as usize).filter(|_| offset >= self.start)?.1.as_ref()
    }
}

#[derive(Default)]
pub struct WorldState {
    pub rng: Rng,
    /// One in this many calls fails; 0 for none.
    pub failure_odds: u32,
    /// A thread yields at one in this many of its chances.
    pub yield_odds: u32,
    pub has_transactions: bool,
    pub keeps_input: bool,
    pub sizes: MessageSizes,
    pub logs: BTreeMap<Partition, Log>,
    /// Completions, notices and dead letters. The service cannot read them, as if Kafka deleted each at once.
    pub output: Vec<Message>,
    /// What the relay's group has for each shard.
    pub metadata: BTreeMap<u16, String>,
    /// The thread of each member that its group has not evicted.
    pub members: BTreeMap<Member, usize>,
    pub owners: BTreeMap<Partition, Member>,
    pub next_member: Member,
    pub unreadable: BTreeSet<Partition>,
    /// The thread that is being polled.
    pub current: usize,
    /// Threads that found nothing to do, until time moves or they are woken.
    pub resting: BTreeSet<usize>,
    /// Threads whose last commit is in Kafka and not yet in Redis.
    pub unwritten: BTreeSet<usize>,
    /// An announcement that the instances have yet to hear.
    pub announced: Option<bool>,
    pub has_compacted: bool,
    pub has_deleted: bool,
    pub reached: Reached,
}

#[derive(Clone)]
pub struct World {
    state: Arc<Mutex<WorldState>>,
    now: Arc<AtomicI64>,
    pub topics: Arc<Topics>,
}

impl World {
    pub fn new(rng: Rng, partitions: i32) -> Self {
        let topics = Topics::of(NAMESPACE);
        let counts = topics.inputs().map(|topic| (topic, partitions));
        let mut logs = BTreeMap::new();
        for (topic, count) in
            counts.chain([(&topics.journal, 1), (&topics.state, STATE_PARTITIONS)])
        {
            let partitions = (0..count).map(|number| Partition { topic: topic.into(), number });
            logs.extend(partitions.map(|partition| (partition, Log::default())));
        }
        let state = WorldState { rng, yield_odds: 3, logs, ..WorldState::default() };
        Self {
            state: Arc::new(Mutex::new(state)),
            now: Arc::new(AtomicI64::new(START)),
            topics: Arc::new(topics),
        }
    }

    /// Gives each record a partition, and the time at which it arrives there.
    pub fn deliver(&self, history: History, plan: &Plan) -> Vec<Delivery> {
        let state = &mut *self.state();
        let mut delay = || if state.rng.bool() { 0 } else { state.rng.i64(0..=plan.delay) };
        let mut sent = Vec::from_iter(history.into_iter().map(|one| (one.0 + delay(), one)));
        sent.sort_by_key(|(arrival, _)| *arrival);
        let deliver = |(arrival, (time, json)): (Ms, (Ms, serde_json::Value))| {
            let topic = if json["command"].is_null() { Topic::Events } else { Topic::Commands };
            let (topic, number) = (self.topics.name(&topic), state.rng.i32(0..plan.partitions));
            let partition = Partition { topic: topic.into(), number };
            let entries = &mut state.logs.get_mut(&partition).unwrap().entries;
            let offset = entries.len() as i64;
            let record = Record {
                source: Source { partition, offset },
                time: Some(Timestamp(time)),
                key: None,
                value: Some(json.to_string().into()),
                headers: Vec::new(),
            };
            entries.push((arrival, Some(record)));
            entries.extend((state.rng.u8(..4) == 0).then_some((arrival, None)));
            let input = Input { time, topic: topic.to_owned(), partition: number, offset, json };
            Delivery { input, sent: arrival, acknowledged: arrival }
        };
        sent.into_iter().map(deliver).collect()
    }

    pub fn state(&self) -> MutexGuard<'_, WorldState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Ms {
        self.now.load(Ordering::Relaxed)
    }

    pub fn pass(&self, time: Ms) {
        self.now.fetch_add(time, Ordering::Relaxed);
        self.state().resting.clear();
    }

    pub fn reach(&self, case: HardCase) {
        self.state().reached.insert(case);
    }

    /// Prints what happens, when one schedule is run alone.
    pub fn trace(&self, what: std::fmt::Arguments) {
        static ALONE: LazyLock<bool> = LazyLock::new(super::is_alone);
        if *ALONE {
            println!("{:>7} {what}", self.now() - START);
        }
    }

    pub fn append(&self, messages: &[Message]) -> Vec<Option<Source>> {
        let (now, state) = (self.now(), &mut *self.state());
        let append = |message: &Message| {
            let Message { topic, key, value, headers, .. } = message.clone();
            let number = if let Topic::State(number) = topic { number } else { 0 };
            let partition = Partition { topic: self.topics.name(&topic).into(), number };
            if !matches!(topic, Topic::State(_)) {
                let name = String::from_utf8_lossy(key.as_deref().unwrap_or_default());
                self.trace(format_args!("{topic:?} gets {}", name.trim_start_matches('-')));
            }
            let Some(Log { entries, .. }) = state.logs.get_mut(&partition) else {
                state.output.push(message.clone());
                return Some(Source { partition, offset: state.output.len() as i64 });
            };
            let source = Source { partition, offset: entries.len() as i64 };
            let (time, value) = (Some(Timestamp(now)), Some(value).filter(|one| !one.is_empty()));
            let is_deleted = value.is_none() && matches!(topic, Topic::State(_));
            state.reached.extend(is_deleted.then_some(HardCase::Tombstones));
            entries.push((now, Some(Record { source: source.clone(), time, key, value, headers })));
            Some(source)
        };
        messages.iter().map(append).collect()
    }

    pub fn ranges(&self, topics: &[&String]) -> OffsetRanges {
        let (now, state) = (self.now(), self.state());
        let range = |(partition, log): (&Partition, &Log)| {
            let end = (!state.unreadable.contains(partition)).then(|| log.end(now));
            (partition.clone(), OffsetRange { start: log.start, end })
        };
        let is_wanted = |partition: &Partition| topics.iter().any(|one| partition.topic == *one);
        state.logs.iter().filter(|(partition, _)| is_wanted(partition)).map(range).collect()
    }

    pub fn input_ranges(&self) -> OffsetRanges {
        self.ranges(&Vec::from_iter(self.topics.inputs()))
    }

    /// Lets the scheduler run something else at times, and always if the thread is to rest.
    pub async fn may_yield(&self) {
        if self.state().yields() {
            yield_to_scheduler().await;
        }
    }

    /// Returns once time has moved, or `woken` is ready.
    pub async fn rest_unless(&self, woken: impl Future<Output = ()>) {
        let (mut woken, mut has_rested) = (std::pin::pin!(woken), false);
        std::future::poll_fn(|context| {
            if woken.as_mut().poll(context).is_ready() || std::mem::replace(&mut has_rested, true) {
                return Poll::Ready(());
            }
            self.state().rest();
            Poll::Pending
        })
        .await;
    }

    pub async fn rest(&self) {
        self.rest_unless(std::future::pending()).await;
    }
}

impl WorldState {
    pub fn injects_failure(&mut self) -> bool {
        self.failure_odds > 0 && self.rng.u32(..self.failure_odds) == 0
    }

    fn yields(&mut self) -> bool {
        self.resting.contains(&self.current) || self.rng.u32(..self.yield_odds) == 0
    }

    /// The current thread stops at its next chance, until time moves.
    pub fn rest(&mut self) {
        self.resting.insert(self.current);
    }

    pub fn evict(&mut self, thread: usize) {
        let before = self.members.len();
        self.members.retain(|_, other| *other != thread);
        self.owners.retain(|_, member| self.members.contains_key(member));
        self.reached.extend((self.members.len() < before).then_some(HardCase::Eviction));
    }
}

pub async fn yield_to_scheduler() {
    let mut has_yielded = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut has_yielded, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}
