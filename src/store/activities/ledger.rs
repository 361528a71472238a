//! The few values of a shard's state that are about no activity.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fields::{TRIGGER_COUNTS, WINDOW};
use crate::base::{Millis, Offsets, Partition, Source, Text, Timestamp};
use crate::rules::TriggerResult;
use crate::store::{Commit, Shard, Span, Store, StoreError};

/// While the frontier stands still, every second stamp goes once there are this many.
const MOST_STAMPS: usize = 64;

/// For each trigger, a count for each of [`TriggerResult::ALL`].
pub type TriggerCounts = BTreeMap<Text, [u64; TriggerResult::ALL.len()]>;

pub fn add_counts(all: &mut TriggerCounts, more: &TriggerCounts) {
    for (trigger, counts) in more {
        let known = all.entry(trigger.clone()).or_default();
        known.iter_mut().zip(counts).for_each(|(known, count)| *known += count);
    }
}

/// Which records have the events that are held, for a store that has lost them. Kafka could search
/// only by timestamp, and an event may have its time in its content. This is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// No event before some offsets is later than the time beside them. The oldest is first.
    pub stamps: Vec<(Timestamp, Offsets)>,
    /// The first stamp is from before all that is held. Otherwise each partition is needed from its start.
    pub is_cut: bool,
    /// Among these records, those with an event from that time on were refused as too far ahead.
    pub refused: Vec<(Partition, Range<i64>, Timestamp)>,
}

impl Window {
    /// Returns whether it has changed.
    pub fn note_refusals(&mut self, span: &Span, latest: Timestamp) -> bool {
        let Some(ahead) = span.too_far_ahead else { return false };
        // A producer that sends microseconds makes one range for good.
        match self.refused.iter_mut().rfind(|(partition, ..)| *partition == span.partition) {
            Some((_, offsets, least)) if latest < ahead.min(*least) => {
                (offsets.end, *least) = (span.offsets.end, ahead.min(*least));
            }
            _ => self.refused.push((span.partition.clone(), span.offsets.clone(), ahead)),
        }
        true
    }

    /// The shard has `received` events up to the time `latest`, and needs none up to the time `old`.
    /// Returns whether it has changed.
    pub fn advance(
        &mut self,
        received: &Offsets,
        latest: Timestamp,
        old: Timestamp,
        length: Millis,
    ) -> bool {
        let is_due =
            self.stamps.last().is_none_or(|(last, _)| latest.since(*last).0 > length.0 / 8);
        if is_due {
            self.stamps.push((latest, received.clone()));
        }
        if self.stamps.len() > MOST_STAMPS {
            let mut places = 0..;
            self.stamps.retain(|_| places.next().is_some_and(|place| place % 2 == 0));
        }
        let passed = self.stamps.partition_point(|(time, _)| *time <= old);
        let has_passed_more = passed > usize::from(self.is_cut);
        if has_passed_more {
            self.stamps.drain(..passed - 1);
            let first = &self.stamps[0].1;
            self.refused
                .retain(|(partition, offsets, _)| first.get(partition) < Some(&offsets.end));
            self.is_cut = true;
        }
        is_due || has_passed_more
    }

    /// For a partition that has been made again.
    pub fn forget(&mut self, partition: &Partition) {
        self.stamps.iter_mut().for_each(|(_, offsets)| offsets.retain(|own, _| own != partition));
        self.refused.retain(|(own, ..)| own != partition);
    }

    /// No event that is held comes before this offset.
    pub fn start(&self, partition: &Partition) -> i64 {
        let first = self.stamps.first().filter(|_| self.is_cut);
        first.and_then(|(_, offsets)| offsets.get(partition)).map_or(0, |&offset| offset)
    }

    pub fn was_refused(&self, source: &Source, time: Timestamp) -> bool {
        self.refused.iter().any(|(partition, offsets, least)| {
            time >= *least && *partition == source.partition && offsets.contains(&source.offset)
        })
    }
}

impl Commit {
    pub fn save_trigger_counts(&mut self, counts: &TriggerCounts) {
        self.set(TRIGGER_COUNTS, counts);
    }

    pub fn save_window(&mut self, window: &Window) {
        self.set(WINDOW, window);
    }
}

impl Store {
    pub async fn trigger_counts(
        &mut self,
        shards: &[Shard],
    ) -> Result<Vec<TriggerCounts>, StoreError> {
        self.read_state(shards.iter().map(|&shard| (shard, TRIGGER_COUNTS.into()))).await
    }

    pub async fn windows(&mut self, shards: &[Shard]) -> Result<Vec<Window>, StoreError> {
        self.read_state(shards.iter().map(|&shard| (shard, WINDOW.into()))).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fixture::source;

    #[test]
    fn a_window_stays_small_and_starts_shortly_before_the_first_event_that_is_needed() {
        let (mut window, partition) = (Window::default(), source(0).partition);
        // The event at each offset has that time. For a while the frontier stands still.
        for latest in (0..100_000).step_by(10) {
            let is_stalled = (20_000..80_000).contains(&latest);
            let old = if is_stalled { 19_000 } else { latest - 1000 };
            let received = [(partition.clone(), latest + 1)].into();
            window.advance(&received, Timestamp(latest), Timestamp(old), Millis(1000));
            assert!(
                window.start(&partition) <= (old + 1).max(0) && window.stamps.len() <= MOST_STAMPS
            );
        }
        assert!(window.start(&partition) > 98_800);
        window.forget(&partition);
        assert_eq!(window.start(&partition), 0);
    }

    #[test]
    fn events_that_were_too_far_ahead_are_known_until_their_records_leave_the_window() {
        let (mut window, partition) = (Window::default(), source(0).partition);
        for offsets in [0..10, 10..20] {
            let (partition, too_far_ahead) = (partition.clone(), Some(Timestamp(9_000)));
            let span = Span {
                partition,
                offsets,
                watermark: None,
                passed: None,
                latest: None,
                too_far_ahead,
            };
            window.note_refusals(&span, Timestamp(100));
        }
        let was_refused = |(offset, time)| window.was_refused(&source(offset), Timestamp(time));
        assert_eq!([(19, 9_000), (19, 8_999), (20, 9_000)].map(was_refused), [true, false, false]);
        for (next, ranges) in [(19, 1), (20, 0)] {
            let time = Timestamp(next * 200);
            window.advance(&[(partition.clone(), next)].into(), time, time, Millis(1000));
            assert_eq!(window.refused.len(), ranges);
        }
    }
}
