//! Working out the frontier: the latest instant at which all that Kafka held has been read by now.
//!
//! Each thread does so for itself, from samples of where the partitions ended. So an idle partition needs no
//! reader to move it. A backlog is older than any sample, and there the frontier follows the watermarks that
//! readers find in the timestamps.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::Config;
use crate::base::{Millis, Offsets, Partition, Timestamp};
use crate::kafka::{OffsetRange, OffsetRanges};
use crate::rules::Frontier;
use crate::store::StoreStatus;

/// Under a long lag, samples are thinned to this many.
const KEPT: usize = 128;
/// A partition that has had no end for this long is not expected back soon.
const ABSENT_AFTER: Millis = Millis::seconds(60);

/// Where every input partition ended, at or after `time` on the store's clock.
#[derive(Debug)]
pub struct OffsetSample {
    pub time: Timestamp,
    pub ranges: OffsetRanges,
    /// The records before these offsets were in Kafka before it was taken.
    pub known: Offsets,
}

impl OffsetSample {
    /// The partitions not applied to their end, with how many offsets are left if that is known.
    pub fn unread<'a>(
        &'a self,
        applied: &'a Offsets,
    ) -> impl Iterator<Item = (&'a Partition, Option<i64>)> {
        let left = self.ranges.iter().map(|(p, range)| (p, offsets_left(p, range, applied)));
        left.filter(|(_, left)| left.is_none_or(|left| left > 0))
    }

    fn is_applied(&self, partition: &Partition, applied: &Offsets) -> bool {
        let left = |range| offsets_left(partition, range, applied);
        self.ranges.get(partition).is_none_or(|range| left(range).is_some_and(|left| left <= 0))
    }
}

fn offsets_left(partition: &Partition, range: &OffsetRange, applied: &Offsets) -> Option<i64> {
    Some(range.end? - applied.get(partition).map_or(range.start, |&next| next))
}

pub struct FrontierTracker {
    pub frontier: Frontier,
    /// The frontier of each partition alone.
    partitions: BTreeMap<Partition, Timestamp>,
    /// Those after the frontier, oldest first.
    samples: VecDeque<Arc<OffsetSample>>,
    /// The partitions that have no end, and since when.
    unreadable: BTreeMap<Partition, Timestamp>,
}

impl Default for FrontierTracker {
    fn default() -> Self {
        let (partitions, samples, unreadable) = Default::default();
        Self { frontier: Frontier::UNKNOWN, partitions, samples, unreadable }
    }
}

impl FrontierTracker {
    /// `read` is the offsets before which all is read, and the watermarks that go with them.
    pub fn advance(
        &mut self,
        sample: Option<Arc<OffsetSample>>,
        read: (&Offsets, &Offsets),
        config: &Config,
    ) {
        let known = self.samples.back().map_or(self.frontier.all, |last| last.time);
        self.samples.extend(sample.filter(|sample| sample.time > known));
        let Some(latest) = self.samples.back() else { return };
        let unreadable = latest.ranges.iter().filter(|(_, range)| range.end.is_none());
        let since = |partition| self.unreadable.get(partition).map_or(latest.time, |&time| time);
        self.unreadable = unreadable.map(|(p, _)| (p.clone(), since(p))).collect();
        self.partitions =
            latest.ranges.keys().map(|p| (p.clone(), self.work_out(p, read))).collect();
        let least = |commands_only: bool| {
            let included =
                self.partitions.iter().filter(|(p, _)| !commands_only || config.gives_commands(p));
            included.map(|(_, &time)| time).fold(latest.time, Ord::min)
        };
        let Frontier { commands, all } = self.frontier;
        self.frontier =
            Frontier { commands: least(true).max(commands), all: least(false).max(all) };
        self.samples.retain(|sample| sample.time > self.frontier.all);
        if self.samples.len() > KEPT {
            // The oldest stays, so that the frontier moves as soon as it can.
            let mut keep = false;
            self.samples.retain(|_| {
                keep = !keep;
                keep
            });
        }
    }

    /// Advances only if `status` leaves nothing of the latest sample unread, as on an idle service. The store
    /// can then have nothing new to tell.
    pub fn advance_if_idle(
        &mut self,
        sample: Option<Arc<OffsetSample>>,
        status: &StoreStatus,
        config: &Config,
    ) -> bool {
        let sample = sample.filter(|sample| sample.unread(&status.applied).next().is_none());
        let is_idle = sample.is_some();
        if is_idle {
            self.advance(sample, (&status.applied, &status.watermarks), config);
        }
        is_idle
    }

    /// The frontier of one partition alone, which is never before the whole one.
    pub fn of(&self, partition: &Partition) -> Timestamp {
        self.partitions.get(partition).map_or(self.frontier.all, |&time| time)
    }

    fn work_out(
        &self,
        partition: &Partition,
        (applied, watermarks): (&Offsets, &Offsets),
    ) -> Timestamp {
        let last = self.samples.iter().rposition(|s| s.is_applied(partition, applied));
        let sampled = last.map_or(self.of(partition), |last| self.samples[last].time);
        // A sample that is not yet applied proves that timestamps from its time on ran ahead.
        // One that found no end proves nothing, and counts only until the partition is readable.
        let mut later = self.samples.range(last.map_or(0, |last| last + 1)..);
        let has_end =
            |s: &&Arc<OffsetSample>| s.ranges.get(partition).is_some_and(|r| r.end.is_some());
        let unread = later.clone().find(has_end).or(later.next());
        let watermark = watermarks.get(partition).zip(unread);
        let watermark =
            watermark.map(|(&time, unread)| Timestamp(time).min(unread.time - Millis(1)));
        watermark.map_or(sampled, |watermark| watermark.max(sampled))
    }

    /// The frontier of the partitions that are `included`.
    pub fn least(&self, included: impl Fn(&Partition) -> bool) -> Timestamp {
        let times = self.partitions.iter().filter(|(partition, _)| included(partition));
        times.map(|(_, &time)| time).min().unwrap_or(self.frontier.all)
    }

    /// The frontier without the partitions that have been unreadable for long.
    pub fn without_absent(&self) -> Timestamp {
        let now = self.samples.back().map_or(self.frontier.all, |latest| latest.time);
        let is_absent =
            |p: &Partition| self.unreadable.get(p).is_some_and(|&at| now.since(at) > ABSENT_AFTER);
        self.least(|partition| !is_absent(partition))
    }

    /// The sample that the frontier must pass next.
    pub fn next(&self) -> Option<&OffsetSample> {
        self.samples.front().map(Arc::as_ref)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition(topic: &str) -> Partition {
        Partition { topic: topic.into(), number: 0 }
    }

    fn config() -> Config {
        Config {
            namespace: "test".into(),
            commands_topic: "commands".into(),
            rules: Default::default(),
            sources: Default::default(),
            triggers: Vec::new(),
            schemas: Default::default(),
            memory_limit: 100,
            batching: Default::default(),
        }
    }

    fn sample(time: i64, ranges: OffsetRanges) -> Option<Arc<OffsetSample>> {
        Some(Arc::new(OffsetSample { time: Timestamp(time), ranges, known: Offsets::new() }))
    }

    /// Both topics end at offset 10 at the time 1000. Each has an offset that is read, and a watermark.
    fn frontier(commands: (i64, i64), events: (i64, i64)) -> (i64, i64) {
        let (mut applied, mut watermarks) = (Offsets::new(), Offsets::new());
        let (mut tracker, mut ranges) = (FrontierTracker::default(), OffsetRanges::new());
        for (topic, (next, watermark)) in [("commands", commands), ("events", events)] {
            ranges.insert(partition(topic), OffsetRange { start: 0, end: Some(10) });
            applied.insert(partition(topic), next);
            watermarks.insert(partition(topic), watermark);
        }
        tracker.advance(sample(1000, ranges), (&applied, &watermarks), &config());
        (tracker.frontier.commands.0, tracker.frontier.all.0)
    }

    #[test]
    fn in_a_backlog_the_frontier_follows_the_partition_that_is_furthest_behind() {
        assert_eq!(frontier((5, 300), (5, 200)), (300, 200));
        assert_eq!(frontier((5, 300), (5, 400)), (300, 300));
    }

    #[test]
    fn a_partition_that_is_read_to_its_end_holds_nothing_back() {
        assert_eq!(frontier((10, 300), (5, 400)), (1000, 400));
        assert_eq!(frontier((10, 300), (10, 400)), (1000, 1000));
    }

    #[test]
    fn a_sample_that_found_no_end_does_not_hold_a_watermark_back() {
        let [applied, watermarks] =
            [5, 1500].map(|one| Offsets::from([(partition("events"), one)]));
        let mut tracker = FrontierTracker::default();
        let frontiers = [(1000, None), (2000, Some(10))].map(|(time, end)| {
            let ranges = [(partition("events"), OffsetRange { start: 0, end })].into();
            tracker.advance(sample(time, ranges), (&applied, &watermarks), &config());
            tracker.frontier.all.0
        });
        assert_eq!(frontiers, [999, 1500]);
    }

    #[test]
    fn timestamps_from_the_future_cannot_carry_the_frontier_over_unread_input() {
        assert_eq!(frontier((9, 5000), (10, 0)), (999, 999));
    }
}
