//! The records of one partition that are fetched and not yet applied.

use std::collections::VecDeque;

use crate::base::Timestamp;
use crate::kafka::Record;
use crate::service::state::Batching;

/// Pausing throws away what the client has fetched, so a share is never very small.
const MOST_SHARES: usize = 16;

fn weight(record: &Record) -> usize {
    size_of::<Record>() + record.size()
}

#[derive(Default)]
pub struct PartitionBuffer {
    records: VecDeque<Record>,
    bytes: usize,
    /// The offset and time of each of those that is earlier than all after it.
    earliest: VecDeque<(i64, Timestamp)>,
    /// The offset after the last record that was added.
    fetched: i64,
    /// The latest timestamp of those that were added.
    latest: Option<Timestamp>,
    /// When a record was last added or read.
    pub moved_at: Option<Timestamp>,
    /// The timestamps of the last records that were applied.
    recent: VecDeque<Timestamp>,
}

impl PartitionBuffer {
    /// A partition that went and came back is fetched again from its checkpoint, hence the test.
    pub fn push(&mut self, record: Record) {
        if record.source.offset >= self.fetched {
            self.fetched = record.source.offset + 1;
            self.bytes += weight(&record);
            self.latest = self.latest.max(record.time);
            if let Some(time) = record.time {
                while self.earliest.pop_back_if(|(_, other)| *other >= time).is_some() {}
                self.earliest.push_back((record.source.offset, time));
            }
            self.records.push_back(record);
        }
    }

    pub fn records(&self) -> &VecDeque<Record> {
        &self.records
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it has its share of what may wait, when `sharing` partitions have records that do.
    pub fn is_full(&self, batching: &Batching, sharing: usize) -> bool {
        self.bytes >= batching.fetched_bytes.div_ceil(sharing.clamp(1, MOST_SHARES))
    }

    /// The time that reading `count` records would take it to. It is absent if no more than `least` would
    /// then be left before the offset `end`, so that it has no backlog.
    pub fn reach(&self, count: usize, (end, least): (i64, usize)) -> Option<Timestamp> {
        let (next, time) = match self.records.get(count) {
            Some(next) => {
                (next.source.offset, self.records.range(..count).filter_map(|one| one.time).max())
            }
            None => (self.fetched, self.latest),
        };
        time.filter(|_| end - next > least as i64)
    }

    /// Every record before this offset is applied.
    pub fn next_offset(&self) -> i64 {
        self.records.front().map_or(self.fetched, |record| record.source.offset)
    }

    /// Removes the records before `offset`.
    pub fn take_before(&mut self, offset: i64) -> impl Iterator<Item = Record> {
        let count = self.records.partition_point(|record| record.source.offset < offset);
        self.bytes -= self.records.range(..count).map(weight).sum::<usize>();
        self.earliest.drain(..self.earliest.partition_point(|&(own, _)| own < offset));
        self.records.drain(..count)
    }

    /// Remembers the times of the last `count` records, of which `applied` are the latest.
    pub fn remember(&mut self, applied: &[Record], count: usize) {
        let last = &applied[applied.len().saturating_sub(count)..];
        self.recent.extend(last.iter().filter_map(|record| record.time));
        self.recent.drain(..self.recent.len().saturating_sub(count));
    }

    /// The earliest timestamp among those that wait, if there are `count` of them.
    pub fn earliest_ahead(&self, count: usize) -> Option<Timestamp> {
        self.earliest.front().map(|&(_, time)| time).filter(|_| self.records.len() >= count)
    }

    /// The earliest timestamp among the last `count` records applied, if there were that many, and
    /// among those that wait.
    /// If even one of those was right, no unread record reached Kafka more than the tolerance earlier.
    pub fn earliest_recent(&self, count: usize) -> Option<Timestamp> {
        let waiting = self.earliest.front().map(|&(_, time)| time);
        self.recent.iter().copied().chain(waiting).min().filter(|_| self.recent.len() >= count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Partition, Source};

    fn record(offset: i64, time: i64) -> Record {
        let source = Source { partition: Partition { topic: "t".into(), number: 0 }, offset };
        Record { source, time: Some(Timestamp(time)), key: None, value: None, headers: Vec::new() }
    }

    #[test]
    fn one_record_from_the_future_does_not_drag_the_watermark() {
        let mut buffer = PartitionBuffer::default();
        let mut after = |time| {
            buffer.remember(&[record(0, time)], 3);
            buffer.earliest_recent(3).map(|time| time.0)
        };
        assert_eq!(
            [9000, 10, 20, 9000, 30].map(&mut after),
            [None, None, Some(10), Some(10), Some(20)]
        );
    }

    #[test]
    fn the_earliest_record_ahead_is_known_however_many_are_taken() {
        let mut buffer = PartitionBuffer::default();
        (0..)
            .zip([30, 10, 40, 20, 50])
            .for_each(|(offset, time)| buffer.push(record(offset, time)));
        let earliest = [0, 1, 2, 3, 4].map(|offset| {
            buffer.take_before(offset).for_each(drop);
            buffer.earliest_ahead(2).map(|time| time.0)
        });
        assert_eq!(earliest, [Some(10), Some(10), Some(20), Some(20), None]);
    }

    #[test]
    fn records_that_are_fetched_twice_are_applied_once_and_in_order() {
        let mut buffer = PartitionBuffer::default();
        [5, 7, 5, 7, 9].into_iter().for_each(|offset| buffer.push(record(offset, 0)));
        let taken: Vec<_> = buffer.take_before(9).map(|record| record.source.offset).collect();
        assert_eq!((taken, buffer.next_offset()), (vec![5, 7], 9));
    }
}
