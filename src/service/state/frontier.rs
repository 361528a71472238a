//! The frontier: the latest instant at which everything that Kafka held is applied by now.
//!
//! Each worker works it out for itself, from samples of where the partitions ended and from the
//! offsets that its own connection finds checkpointed. Nothing about it is stored, so it can never claim
//! more than the store holds, and an idle partition needs no owner to move it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::domain::{Frontier, Offsets, Partition, Timestamp};
use crate::kafka::{OffsetRange, OffsetRanges};

/// Under a long lag, samples are thinned to this many.
const KEPT: usize = 128;

/// Where every input partition ended, at or after `time` on the store's clock.
#[derive(Debug)]
pub struct OffsetSample {
    pub time: Timestamp,
    pub ranges: OffsetRanges,
}

impl OffsetSample {
    /// The partitions not applied to their end, with how many offsets are left if that is known.
    pub fn unread<'a>(
        &'a self,
        applied: &'a Offsets,
    ) -> impl Iterator<Item = (&'a Partition, Option<i64>)> {
        let left = |(partition, range): (&'a Partition, &OffsetRange)| {
            let next = applied.get(partition).map_or(range.start, |&next| next);
            (partition, range.end.map(|end| end - next))
        };
        self.ranges.iter().map(left).filter(|(_, left)| left.is_none_or(|left| left > 0))
    }
}

pub struct FrontierTracker {
    pub frontier: Frontier,
    /// Those after the frontier, oldest first.
    samples: VecDeque<Arc<OffsetSample>>,
}

impl Default for FrontierTracker {
    fn default() -> Self {
        Self { frontier: Frontier::UNKNOWN, samples: VecDeque::new() }
    }
}

impl FrontierTracker {
    pub fn advance(
        &mut self,
        sample: Option<Arc<OffsetSample>>,
        applied: &Offsets,
        commands_topic: &str,
    ) {
        let known = self.samples.back().map_or(self.frontier.all, |last| last.time);
        self.samples.extend(sample.filter(|sample| sample.time > known));
        for sample in self.samples.iter().rev() {
            if sample.time > self.frontier.commands
                && sample.unread(applied).all(|(p, _)| p.topic != commands_topic)
            {
                self.frontier.commands = sample.time;
            }
            if sample.unread(applied).next().is_none() {
                self.frontier.all = sample.time;
                break;
            }
        }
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

    /// Advances only if `applied` leaves nothing of `sample` unread, as on an idle service. The store
    /// can then have nothing new to tell.
    pub fn advance_if_idle(
        &mut self,
        sample: Option<Arc<OffsetSample>>,
        applied: &Offsets,
        commands_topic: &str,
    ) -> bool {
        let idle = sample.as_ref().is_some_and(|sample| sample.unread(applied).next().is_none());
        if idle {
            self.advance(sample, applied, commands_topic);
        }
        idle
    }

    /// The sample that the frontier must pass next.
    pub fn next(&self) -> Option<&OffsetSample> {
        self.samples.front().map(Arc::as_ref)
    }
}
