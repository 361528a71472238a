//! Reading a topic in pages, forwards or backwards. A cursor has an offset for each partition.

use std::collections::{BTreeMap, VecDeque};

use super::session::{ApiError, ApiSession, invalid};
use crate::base::{Offsets, Partition, Source};
use crate::kafka::{Kafka, Record, ends, partition_of, starts};

/// Bytes of records in one page.
const BUDGET: usize = 16 << 20;
/// Offsets that a filtered page looks at, in all its partitions together.
const SEARCHED: usize = 20_000;
const BATCH: usize = 1024;

pub(super) type RecordFilter<'a> = &'a dyn Fn(&Record) -> bool;

/// Which records a page is to have.
pub(super) struct Selection<'a> {
    pub topic: &'a str,
    pub limit: usize,
    /// Only the partition that this key goes to is read.
    pub partition_key: Option<&'a str>,
    pub filter: Option<RecordFilter<'a>>,
}

pub(super) struct TopicPage {
    /// Oldest first.
    pub records: Vec<Record>,
    pub next: String,
    /// Absent if no record comes before the page.
    pub previous: Option<String>,
    /// Nothing came after the page when it was read.
    pub is_last: bool,
}

/// Writes a record's place as `PARTITION-OFFSET`.
pub(super) fn place_text(partition: &Partition, offset: i64) -> String {
    format!("{}-{offset}", partition.number)
}

pub(super) fn read_place(topic: &str, text: &str) -> Option<Source> {
    let (number, offset) = text.split_once('-')?;
    let offset = offset.parse().ok().filter(|offset| (0..i64::MAX).contains(offset))?;
    Some(Source {
        partition: Partition { topic: topic.into(), number: number.parse().ok()? },
        offset,
    })
}

fn read_cursor(topic: &str, text: &str, fault: &str) -> Result<Offsets, ApiError> {
    let places =
        text.split('.').map(|place| read_place(topic, place).ok_or_else(|| invalid(fault)));
    places.map(|place| place.map(|Source { partition, offset }| (partition, offset))).collect()
}

impl Selection<'_> {
    fn keeps(&self, record: &Record) -> bool {
        self.filter.is_none_or(|filter| filter(record))
    }

    /// How many offsets of each partition a page looks at.
    fn reach(&self, partitions: usize) -> i64 {
        let searched = if self.filter.is_some() { SEARCHED / partitions.max(1) } else { 0 };
        // Every second offset may be a transaction's marker.
        searched.max(2 * self.limit) as i64
    }
}

/// The first offset of each partition, and its end.
struct Bounds {
    starts: Offsets,
    ends: Offsets,
}

impl Bounds {
    /// The page of `records`, which are all that were selected between `from` and `to`.
    fn page(&self, mut records: Vec<Record>, from: &Offsets, to: &Offsets) -> TopicPage {
        let cursor = |offsets: &Offsets| {
            let places = offsets.iter().map(|(partition, offset)| place_text(partition, *offset));
            places.collect::<Vec<_>>().join(".")
        };
        records.sort_by_key(|record| record.time);
        let previous = (*from != self.starts).then(|| cursor(from));
        TopicPage { records, next: cursor(to), previous, is_last: *to == self.ends }
    }

    /// A partition that `cursor` leaves out is newer than it, and so stands at its start.
    fn clamp(&self, cursor: &Offsets) -> Offsets {
        let within = |(partition, &start): (&Partition, &i64)| {
            let offset = cursor.get(partition).map_or(start, |&offset| offset.max(start));
            (partition.clone(), offset.min(self.ends[partition]))
        };
        self.starts.iter().map(within).collect()
    }
}

impl ApiSession<'_> {
    fn bounds(&self, selection: &Selection) -> Result<Bounds, ApiError> {
        let mut ranges = self.service.kafka.ranges(&[&selection.topic.to_owned()])?;
        if let Some(key) = selection.partition_key {
            let number = partition_of(key.as_bytes(), ranges.len());
            ranges.retain(|partition, _| partition.number == number);
        }
        Ok(Bounds { starts: starts(&ranges), ends: ends(&ranges)? })
    }

    /// The first records after a cursor.
    pub(super) fn page_after(
        &self,
        selection: &Selection,
        after: &str,
    ) -> Result<TopicPage, ApiError> {
        let after =
            read_cursor(selection.topic, after, "after is not the next of an earlier answer")?;
        let bounds = self.bounds(selection)?;
        let from = bounds.clamp(&after);
        let (mut records, mut to, mut size, mut seen) = (Vec::new(), from.clone(), 0, 0);
        if from == bounds.ends {
            return Ok(bounds.page(records, &from, &to));
        }
        let mut reader = self.service.kafka.reader(&from, bounds.ends.clone())?;
        while size < BUDGET && records.len() < selection.limit && seen < SEARCHED {
            let room = selection.limit - records.len();
            let batch = reader.next_batch(if selection.filter.is_some() { BATCH } else { room })?;
            if batch.is_empty() {
                to = bounds.ends.clone();
                break;
            }
            seen += batch.len();
            for record in batch {
                if records.len() == selection.limit {
                    break;
                }
                to.insert(record.source.partition.clone(), record.source.offset + 1);
                if selection.keeps(&record) {
                    size += record.size();
                    records.push(record);
                }
            }
        }
        Ok(bounds.page(records, &from, &to))
    }

    /// The last records before a cursor, or else the latest.
    pub(super) fn page_before(
        &self,
        selection: &Selection,
        before: Option<&str>,
    ) -> Result<TopicPage, ApiError> {
        let fault = "before is not the previous of an earlier answer";
        let before = before.map(|text| read_cursor(selection.topic, text, fault)).transpose()?;
        let bounds = self.bounds(selection)?;
        let to = before.map_or_else(|| bounds.ends.clone(), |before| bounds.clamp(&before));
        let reach = selection.reach(to.len());
        let mut from = bounds.clamp(&to.iter().map(|(p, end)| (p.clone(), end - reach)).collect());
        if from == to {
            return Ok(bounds.page(Vec::new(), &from, &to));
        }
        let mut reader = self.service.kafka.reader(&from, to.clone())?;
        let mut kept = BTreeMap::<Partition, VecDeque<Record>>::new();
        let (mut count, mut size) = (0, 0);
        loop {
            let batch = reader.next_batch(BATCH)?;
            if batch.is_empty() {
                return Ok(bounds.page(kept.into_values().flatten().collect(), &from, &to));
            }
            for record in batch.into_iter().filter(|record| selection.keeps(record)) {
                (count, size) = (count + 1, size + record.size());
                kept.entry(record.source.partition.clone()).or_default().push_back(record);
            }
            // Only a partition's first record is ever dropped, so that the page before has it.
            while count > selection.limit || (size > BUDGET && count > 1) {
                let filled = kept.values_mut().filter(|records| !records.is_empty());
                let oldest = filled.min_by_key(|records| records[0].time);
                let dropped = oldest.and_then(VecDeque::pop_front).expect("some are counted");
                (count, size) = (count - 1, size - dropped.size());
                from.insert(dropped.source.partition, dropped.source.offset + 1);
            }
        }
    }

    pub(super) fn page(
        &self,
        selection: &Selection,
        after: Option<&str>,
        before: Option<&str>,
    ) -> Result<TopicPage, ApiError> {
        match (after, before) {
            (Some(_), Some(_)) => Err(invalid("give after or before, not both")),
            (Some(after), None) => self.page_after(selection, after),
            (None, before) => self.page_before(selection, before),
        }
    }
}
