//! Kafka's topics, as one worker reaches them.

use std::collections::{BTreeSet, VecDeque};

use eventwait::domain::{Millis, Partition, Source, Timestamp};
use eventwait::kafka::{
    BrokerError, Input, Kafka, Message, MessageSizes, OffsetRange, OffsetRanges, Offsets,
    Publisher, Reader, Record, Role, Sink, Topic, Topics,
};

use super::coverage::HardCase;
use super::group::{GroupMember, away};
use super::world::World;
use crate::support::PARTITIONS;

pub struct SimulatedKafka {
    pub world: World,
    pub worker: usize,
}

impl Kafka for SimulatedKafka {
    fn topics(&self) -> &Topics {
        &self.world.topics
    }

    fn input(&self, role: Role) -> Result<Box<dyn Input + '_>, BrokerError> {
        let topic = if role == Role::Commands { &Topic::Commands } else { &Topic::Events };
        Ok(GroupMember::new(&self.world, self.worker, self.topics().name(topic), PARTITIONS))
    }

    fn publisher(&self, shards: u16) -> Result<Box<dyn Publisher + '_>, BrokerError> {
        Ok(GroupMember::new(&self.world, self.worker, &self.topics().relay, shards.into()))
    }

    fn sink(&self) -> Box<dyn Sink + Send + '_> {
        Box::new(self.world.clone())
    }

    fn reader(&self, from: &Offsets, ends: Offsets) -> Result<Box<dyn Reader + '_>, BrokerError> {
        let state = &mut *self.world.state();
        let mut partitions: Vec<_> = from.iter().filter(|(p, _)| ends.contains_key(p)).collect();
        state.rng.shuffle(&mut partitions);
        let entries = partitions.into_iter().flat_map(|(partition, &from)| {
            state.log[partition].get(from as usize..ends[partition] as usize).unwrap_or_default()
        });
        let records = entries.filter_map(|(_, record)| record.clone()).collect();
        let mut reader = LogReader { records, ends, batch: state.rng.usize(1..20) };
        reader.next_batch(0)?;
        Ok(Box::new(reader))
    }

    fn has_topic(&self, topic: &str) -> Result<bool, BrokerError> {
        Ok(self.world.state().log.keys().any(|partition| partition.topic == topic))
    }

    fn ranges(&self, topics: &[&String]) -> Result<OffsetRanges, BrokerError> {
        Ok(self.world.ranges(topics))
    }

    fn input_ranges(&self) -> Result<OffsetRanges, BrokerError> {
        self.ranges(&self.topics().inputs().collect::<Vec<_>>())
    }

    fn sure_retention(&self, _: &str) -> Millis {
        // Workers may know different things, as when a topic's settings have just changed.
        Millis(if self.world.state().rng.u8(..4) == 0 { 0 } else { i64::MAX })
    }

    fn fetch(&self, sources: &BTreeSet<Source>) -> Result<Vec<Record>, BrokerError> {
        let state = &mut *self.world.state();
        if state.injects_failure() {
            return Err(away());
        }
        state.reached.insert(HardCase::DataFromKafka);
        Ok(sources
            .iter()
            .filter_map(|s| state.log[&s.partition][s.offset as usize].1.clone())
            .collect())
    }

    fn offsets_at(&self, ranges: &OffsetRanges, time: Timestamp) -> Result<Offsets, BrokerError> {
        let state = self.world.state();
        let first = |(partition, range): (&Partition, &OffsetRange)| {
            let entries = &state.log[partition][range.start as usize..range.end? as usize];
            let mut records = entries.iter().filter_map(|(_, record)| record.as_ref());
            Some((
                partition.clone(),
                records.find(|record| record.time >= Some(time))?.source.offset,
            ))
        };
        Ok(ranges.iter().filter_map(first).collect())
    }
}

struct LogReader {
    records: VecDeque<Record>,
    ends: Offsets,
    batch: usize,
}

impl Reader for LogReader {
    fn total(&self) -> i64 {
        self.records.len() as i64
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
        let batch = self.records.drain(..limit.min(self.batch).min(self.records.len())).collect();
        self.ends.retain(|partition, _| {
            self.records.iter().any(|record| record.source.partition == *partition)
        });
        Ok(batch)
    }
}

impl Sink for World {
    fn sizes(&self) -> MessageSizes {
        MessageSizes::default()
    }

    fn send(&mut self, messages: &[Message]) -> Result<(), BrokerError> {
        if !messages.is_empty() && self.state().injects_failure() {
            return Err(away());
        }
        self.append(messages);
        Ok(())
    }
}
