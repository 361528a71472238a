//! Sampling where the input ends, while some event topics may be unreadable.
//!
//! A topic whose end cannot be known is sampled like a partition without a leader. That holds the
//! frontier back, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::offsets::{Listing, OffsetLookup, OffsetReader};
use crate::base::{Offsets, Partition};
use crate::kafka::topics::describe::{TopicDescription, TopicId, describe_topics};
use crate::kafka::{BrokerError, Cluster, OffsetRange, OffsetRanges, Unreadable, UnreadableTopics};

/// How often to ask for what seldom changes: where partitions begin, ids, and permissions.
const REFRESH: Duration = Duration::from_secs(3);
/// How long to leave a broker that did not describe the topics, since asking it holds up a sample.
const REFRESH_AFTER_FAILURE: Duration = Duration::from_secs(30);

/// How far the store has applied the input.
#[derive(Default)]
pub struct Checkpointed {
    /// The store's token. Only a rebuild changes it, or moves a checkpoint back.
    pub token: Option<String>,
    pub offsets: Offsets,
}

pub struct InputSampler<'a> {
    cluster: &'a Cluster,
    reader: OffsetReader<'a>,
    /// That of the store whose checkpoints the fits are about.
    token: Option<String>,
    fits: BTreeMap<String, Fit>,
    /// Those of each event topic, when it was last seen.
    partitions: BTreeMap<String, Vec<Partition>>,
    descriptions: BTreeMap<String, TopicDescription>,
    described: Vec<String>,
    describe_at: Instant,
    starts_at: Instant,
}

/// Whether the checkpoints count the offsets of the topic that now has the name.
#[derive(Default)]
struct Fit {
    /// Of the topic that they last did fit.
    id: Option<TopicId>,
    /// They have fitted, and the topic has not been missing since.
    confirmed: bool,
    /// This lasts until a rebuild, or the new topic's first records would be skipped as soon as it
    /// had grown past the checkpoints.
    replaced: bool,
}

impl Fit {
    /// `read` is whether any of the topic's records were applied, and `short` whether a partition
    /// ends before its checkpoint.
    fn holds(&mut self, id: Option<TopicId>, read: bool, short: bool) -> bool {
        let changed = self.id.zip(id).is_some_and(|(old, new)| old != new);
        // A leader that has been replaced unawares can make the same topic look short for a while.
        self.replaced |= (changed && read) || (short && !self.confirmed);
        let holds = !self.replaced && !short;
        if holds {
            (self.id, self.confirmed) = (id.or(self.id), true);
        }
        holds
    }
}

impl Cluster {
    pub fn input_sampler(&self) -> Result<InputSampler<'_>, BrokerError> {
        Ok(InputSampler {
            cluster: self,
            reader: self.offset_reader()?,
            token: None,
            fits: BTreeMap::new(),
            partitions: BTreeMap::new(),
            descriptions: BTreeMap::new(),
            described: Vec::new(),
            describe_at: Instant::now(),
            starts_at: Instant::now(),
        })
    }
}

impl InputSampler<'_> {
    /// The offset ranges of all input. The events' consumer then follows the topics that have ends.
    ///
    /// `applied` must have been read before this call, so that no partition can end before it. Unless it
    /// `is_thorough`, it does not look for new topics that match a pattern.
    pub fn sample(
        &mut self,
        applied: &Checkpointed,
        is_thorough: bool,
    ) -> Result<(OffsetRanges, UnreadableTopics), BrokerError> {
        if self.token != applied.token {
            self.token.clone_from(&applied.token);
            self.fits.clear();
        }
        let (mut listing, mut ranges) = self.list_with_ranges(is_thorough)?;
        let topics = &self.cluster.options.topics;
        listing.remove(&topics.commands);
        self.describe(&listing);

        let (mut unreadable, mut unsampled) = (UnreadableTopics::new(), Vec::new());
        for (topic, lookup) in &listing {
            if let Some(why) = self.why_unsampled(topic, lookup, &ranges, &applied.offsets) {
                let first = vec![Partition { topic: topic.into(), number: 0 }];
                let partitions = self.partitions.get(topic).cloned().unwrap_or(first);
                let unknown = OffsetRange { start: 0, end: None };
                ranges.extend(partitions.into_iter().map(|partition| (partition, unknown)));
                unsampled.push(topic.clone());
                unreadable.insert(topic.clone(), why);
            } else if self.descriptions.get(topic).is_some_and(|found| found.read_denied) {
                // Its ends are known, so it holds the frontier back once it has an unread record.
                unreadable.insert(topic.clone(), Unreadable::Forbidden);
            }
        }
        self.partitions.retain(|topic, _| listing.contains_key(topic));
        self.fits.retain(|topic, fit| {
            fit.confirmed &= listing.contains_key(topic);
            listing.contains_key(topic) || was_read(topic, &applied.offsets)
        });
        *self.cluster.unsampled.lock() = unsampled;
        *self.cluster.matched.lock() =
            listing.into_keys().filter(|topic| !topics.events.contains(topic)).collect();
        Ok((ranges, unreadable))
    }

    fn why_unsampled(
        &mut self,
        topic: &String,
        lookup: &OffsetLookup,
        ranges: &OffsetRanges,
        applied: &Offsets,
    ) -> Option<Unreadable> {
        let fit = self.fits.entry(topic.clone()).or_default();
        let partitions: Vec<_> = match lookup {
            OffsetLookup::Found(leaders) => leaders.iter().map(|(p, _)| p.clone()).collect(),
            OffsetLookup::Missing => {
                fit.confirmed = false;
                return Some(Unreadable::Missing);
            }
            OffsetLookup::Forbidden if self.cluster.options.topics.events.contains(topic) => {
                return Some(Unreadable::Forbidden);
            }
            OffsetLookup::Forbidden => return Some(Unreadable::Hidden),
        };
        let short = partitions.iter().any(|partition| {
            ranges[partition].end.zip(applied.get(partition)).is_some_and(|(end, &next)| end < next)
        });
        self.partitions.insert(topic.clone(), partitions);
        let id = self.descriptions.get(topic).and_then(|found| found.id);
        (!fit.holds(id, was_read(topic, applied), short)).then_some(Unreadable::Replaced)
    }

    fn list_with_ranges(
        &mut self,
        is_thorough: bool,
    ) -> Result<(Listing, OffsetRanges), BrokerError> {
        if self.starts_at.elapsed() >= REFRESH {
            self.reader.forget_starts();
            self.starts_at = Instant::now();
        }
        let mut listing = self.list(is_thorough)?;
        loop {
            let leaders: Vec<_> =
                listing.values().flat_map(OffsetLookup::leaders).cloned().collect();
            let error = match self.reader.ranges_of(&leaders) {
                Ok(ranges) => return Ok((listing, ranges)),
                Err(error) => error,
            };
            // A topic that went between the two questions is no fault of Kafka's.
            let again = self.list(is_thorough)?;
            if found(&again).len() >= found(&listing).len() {
                return Err(error);
            }
            listing = again;
        }
    }

    fn list(&self, is_thorough: bool) -> Result<Listing, BrokerError> {
        let topics = &self.cluster.options.topics;
        // Kafka lists neither a deleted topic nor a forbidden one. Only asking by name tells which.
        let mut events = BTreeSet::from_iter(self.cluster.event_topics());
        if is_thorough {
            events.extend(self.reader.matching()?);
        }
        let names: Vec<_> = [&topics.commands].into_iter().chain(&events).map(|t| &**t).collect();
        let mut listing = self.reader.look_up(&names)?;
        self.reader.require(&topics.commands, &listing[&topics.commands])?;
        listing.retain(|topic, lookup| {
            *lookup != OffsetLookup::Missing || topics.events.contains(topic)
        });
        Ok(listing)
    }

    /// Asks at once about a topic that has just appeared, before any of it is read.
    fn describe(&mut self, listing: &Listing) {
        let topics = found(listing);
        if Instant::now() < self.describe_at && topics.iter().copied().eq(&self.described) {
            return;
        }
        let answer = describe_topics(self.reader.client(), &topics);
        self.describe_at =
            Instant::now() + if answer.is_some() { REFRESH } else { REFRESH_AFTER_FAILURE };
        self.descriptions = answer.unwrap_or_default();
        self.described = topics.into_iter().cloned().collect();
    }
}

fn found(listing: &Listing) -> Vec<&String> {
    let found = listing.iter().filter(|(_, lookup)| matches!(lookup, OffsetLookup::Found(_)));
    found.map(|(topic, _)| topic).collect()
}

fn was_read(topic: &str, applied: &Offsets) -> bool {
    let first = Partition { topic: topic.into(), number: 0 };
    let mut own = applied.range(first..).take_while(|(partition, _)| partition.topic == topic);
    own.any(|(_, &next)| next > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: Option<TopicId> = Some((1, 1));
    const NEW: Option<TopicId> = Some((2, 2));

    fn fitted() -> Fit {
        let mut fit = Fit::default();
        assert!(fit.holds(OLD, true, false));
        fit
    }

    #[test]
    fn a_topic_that_is_short_at_first_sight_does_not_fit_by_growing() {
        let mut fit = Fit::default();
        assert!(!fit.holds(NEW, true, true));
        assert!(!fit.holds(NEW, true, false));
    }

    #[test]
    fn the_same_topic_fits_again_after_looking_short() {
        let mut fit = fitted();
        assert!(!fit.holds(OLD, true, true));
        assert!(fit.holds(OLD, true, false));
    }

    #[test]
    fn a_new_id_fits_only_if_nothing_was_read_under_the_old() {
        assert!(!fitted().holds(NEW, true, false));
        let mut fit = fitted();
        assert!(fit.holds(NEW, false, false));
        assert!(fit.holds(NEW, true, false));
    }

    #[test]
    fn an_id_is_remembered_while_the_broker_gives_none() {
        let mut fit = fitted();
        assert!(fit.holds(None, true, false));
        assert!(!fit.holds(NEW, true, false));
    }
}
