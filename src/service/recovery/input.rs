//! Input for readers that belong to no group, and stop at given offsets.

use std::collections::BTreeSet;

use crate::base::{Millis, Offsets, Partition};
use crate::kafka::{BrokerError, Input, Kafka, OffsetRanges, Reader, Record, ends, starts};

pub struct RangeInput<'a> {
    reader: Box<dyn Reader + 'a>,
    ends: Offsets,
}

impl<'a> RangeInput<'a> {
    pub fn new(kafka: &'a dyn Kafka, ranges: &OffsetRanges) -> Result<Self, BrokerError> {
        let ends = ends(ranges)?;
        Ok(Self { reader: kafka.reader(&starts(ranges), ends.clone())?, ends })
    }
}

impl Input for RangeInput<'_> {
    fn committed(&mut self, _: &[Partition]) -> Result<Offsets, BrokerError> {
        Ok(Offsets::new())
    }

    fn resume_from(&mut self, _: &Offsets) {}

    /// It hardly waits, since the other worker shares its thread.
    fn poll(&mut self, limit: usize, _: Millis) -> Result<Vec<Record>, BrokerError> {
        self.reader.poll(limit)
    }

    fn pause(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), BrokerError> {
        self.reader.pause(partitions)
    }

    fn owned(&self) -> Option<Vec<Partition>> {
        Some(self.ends.keys().cloned().collect())
    }

    fn positions(&self) -> Offsets {
        let mut finished = self.ends.clone();
        finished.retain(|partition, _| !self.reader.unfinished().contains_key(partition));
        finished
    }

    fn commit(&mut self, _: &Offsets) {}
}
