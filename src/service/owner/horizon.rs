//! What an owner can be certain to have received.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::shard::OwnedShard;
use crate::base::{Millis, Offsets, Partition, Timestamp};
use crate::rules::{Assurance, Certainty};
use crate::service::state::{FrontierTracker, InstanceState, OffsetSample};
use crate::store::{least, raise};

/// Samples that are not yet reached. In a backlog the oldest are worth most.
const KEPT: usize = 32;

pub struct Horizon {
    pub certainty: Certainty,
    tracker: FrontierTracker,
    /// Those that may still confirm input, oldest first.
    samples: VecDeque<Arc<OffsetSample>>,
    last: Option<Arc<OffsetSample>>,
    /// For each partition with unread records, the offset at which it stands, and since when.
    standing: BTreeMap<Partition, (Option<i64>, Timestamp)>,
}

impl Default for Horizon {
    fn default() -> Self {
        let (tracker, samples, last, standing) = Default::default();
        Self { certainty: Certainty::NONE, tracker, samples, last, standing }
    }
}

impl Horizon {
    /// It goes by the shard that has received least, since all are read together.
    pub fn update<'s>(
        &mut self,
        state: &InstanceState,
        shards: impl Iterator<Item = &'s OwnedShard> + Clone,
        now: Timestamp,
    ) {
        let (config, Some(sample)) = (&state.config, state.sample()) else { return };
        let received = least(shards.clone().map(|shard| &shard.received));
        let watermarks = least(shards.clone().map(|shard| &shard.watermarks));
        let passed = least(shards.map(|shard| &shard.passed));
        self.tracker.advance(Some(sample.clone()), (&received, &watermarks), config);
        if !self.last.replace(sample.clone()).is_some_and(|last| Arc::ptr_eq(&last, &sample)) {
            self.samples.truncate(KEPT - 1);
            self.samples.push_back(sample.clone());
        }
        let stand = |(partition, _): (&Partition, _)| {
            let offset = received.get(partition).copied();
            let known = self.standing.get(partition).filter(|(known, _)| *known == offset);
            (partition.clone(), known.copied().unwrap_or((offset, now)))
        };
        self.standing = sample.unread(&received).map(stand).collect();
        let is_flowing = |partition: &Partition| {
            let is_stuck = |(_, since): &(_, Timestamp)| now.since(*since) > config.stalled_after();
            sample.ranges.get(partition).is_some_and(|range| range.end.is_some())
                && !self.standing.get(partition).is_some_and(is_stuck)
        };
        let has_passed = |partition| {
            let stamped = passed.get(partition).map_or(Timestamp::MIN, |&time| Timestamp(time));
            self.tracker.of(partition).max(stamped) - Millis(1)
        };
        let flowing = sample.ranges.keys().filter(|partition| is_flowing(partition));
        let Certainty { all, commands, flowing: lenient } = &mut self.certainty;
        lenient.through = flowing.map(has_passed).fold(sample.time, Ord::min);
        all.through = config.rules.read_through(self.tracker.frontier.all);
        commands.through = config.rules.read_through(self.tracker.frontier.commands);
        confirm(commands, &self.samples, &received, |partition| config.gives_commands(partition));
        confirm(lenient, &self.samples, &received, is_flowing);
        let reached = confirm(all, &self.samples, &received, |_| true);
        self.samples.drain(..reached.map_or(0, |place| place + 1));
    }
}

/// Goes by the latest sample that has been reached in the partitions which `matter`, and returns its place.
fn confirm(
    assurance: &mut Assurance,
    samples: &VecDeque<Arc<OffsetSample>>,
    received: &Offsets,
    matter: impl Fn(&Partition) -> bool,
) -> Option<usize> {
    let place =
        samples.iter().rposition(|sample| !sample.unread(received).any(|(p, _)| matter(p)))?;
    samples[place].known.iter().for_each(|(p, &next)| raise(&mut assurance.confirmed, p, next));
    Some(place)
}
