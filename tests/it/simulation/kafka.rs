//! Kafka's topics, as one thread reaches them.

use std::collections::BTreeSet;

use eventwait::base::{Millis, Partition, Source, Timestamp};
use eventwait::kafka::{
    BrokerError, Input, Kafka, Message, MessageSizes, OffsetRanges, Offsets, Publisher, Reader,
    Record, Role, Sink, Topics,
};

use super::coverage::HardCase;
use super::group::{GroupMember, away};
use super::world::World;

pub struct SimulatedKafka {
    pub world: World,
    pub thread: usize,
}

impl Kafka for SimulatedKafka {
    fn has_transactions(&self) -> bool {
        self.world.state().has_transactions
    }

    fn topics(&self) -> &Topics {
        &self.world.topics
    }

    fn input(&self, role: Role) -> Result<Box<dyn Input + '_>, BrokerError> {
        let all = self.world.input_ranges().into_keys();
        let partitions = all.filter(|partition| role.reads(partition, self.topics())).collect();
        Ok(GroupMember::new(&self.world, self.thread, partitions))
    }

    fn publisher(&self, shards: u16) -> Result<Box<dyn Publisher + '_>, BrokerError> {
        let partition = |number| Partition { topic: (&self.topics().relay).into(), number };
        Ok(GroupMember::new(&self.world, self.thread, (0..shards.into()).map(partition).collect()))
    }

    fn sink(&self) -> Box<dyn Sink + Send + '_> {
        Box::new(self.world.clone())
    }

    fn reader(
        &self,
        from: &Offsets,
        mut ends: Offsets,
    ) -> Result<Box<dyn Reader + '_>, BrokerError> {
        ends.retain(|partition, end| from.get(partition).is_some_and(|next| next < end));
        let total = ends.iter().map(|(partition, end)| end - from[partition]).sum();
        Ok(Box::new(LogReader { world: self.world.clone(), next: from.clone(), ends, total }))
    }

    fn has_topic(&self, topic: &str) -> Result<bool, BrokerError> {
        Ok(self.world.state().logs.keys().any(|partition| partition.topic == topic))
    }

    fn ranges(&self, topics: &[&String]) -> Result<OffsetRanges, BrokerError> {
        Ok(self.world.ranges(topics))
    }

    fn input_ranges(&self) -> Result<OffsetRanges, BrokerError> {
        Ok(self.world.input_ranges())
    }

    fn sure_retention(&self, _: &str) -> Millis {
        // Threads may know different things, as when a topic's settings have just changed.
        let state = &mut *self.world.state();
        Millis(if state.keeps_input && state.rng.u8(..4) > 0 { i64::MAX } else { 0 })
    }

    fn fetch(&self, sources: &BTreeSet<Source>) -> Result<Vec<Record>, BrokerError> {
        let state = &mut *self.world.state();
        if sources.is_empty() {
            return Ok(Vec::new());
        } else if state.injects_failure() {
            return Err(away());
        }
        state.reached.insert(HardCase::Fetch);
        let record =
            |source: &Source| state.logs.get(&source.partition)?.get(source.offset).cloned();
        Ok(sources.iter().filter_map(record).collect())
    }

    fn offsets_at(&self, _: &OffsetRanges, _: Timestamp) -> Result<Offsets, BrokerError> {
        unreachable!("only the API searches by time")
    }
}

/// It takes each record only when it is asked, so a cleaner can overtake it.
struct LogReader {
    world: World,
    next: Offsets,
    ends: Offsets,
    total: i64,
}

impl Reader for LogReader {
    fn total(&self) -> i64 {
        self.total
    }

    fn unfinished(&self) -> &Offsets {
        &self.ends
    }

    fn pause(&mut self, _: &BTreeSet<Partition>) -> Result<(), BrokerError> {
        Ok(())
    }

    fn poll(&mut self, limit: usize) -> Result<Vec<Record>, BrokerError> {
        self.next_batch(limit)
    }

    fn next_batch(&mut self, limit: usize) -> Result<Vec<Record>, BrokerError> {
        let (state, mut records) = (&mut *self.world.state(), Vec::new());
        while records.is_empty()
            && limit > 0
            && let Some((partition, &end)) = state.rng.choice(&self.ends)
        {
            let (partition, most) = (partition.clone(), limit.min(state.rng.usize(1..20)));
            let next = self.next.get_mut(&partition).unwrap();
            while *next < end && records.len() < most {
                records.extend(state.logs[&partition].get(*next).cloned());
                *next += 1;
            }
            if *next == end {
                self.ends.remove(&partition);
            }
        }
        Ok(records)
    }
}

impl Sink for World {
    fn sizes(&self) -> MessageSizes {
        self.state().sizes
    }

    fn send(&mut self, messages: &[Message]) -> Result<(), BrokerError> {
        self.send_in_order(messages).map(drop)
    }
}

impl World {
    /// After an error Kafka may have none of the messages, the first few, or all.
    pub fn send_in_order(&self, messages: &[Message]) -> Result<Vec<Option<Source>>, BrokerError> {
        if messages.is_empty() || !self.state().injects_failure() {
            return Ok(self.append(messages));
        }
        let count = self.state().rng.usize(..=messages.len());
        self.append(&messages[..count]);
        Err(away())
    }
}
