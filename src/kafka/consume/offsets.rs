//! Which partitions there are, and where each begins and ends.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use crate::base::Partition;
use crate::kafka::connect::cluster::TIMEOUT;
use crate::kafka::connect::context::{Context, poll_now};
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::topics::metadata::fetch_metadata;
use crate::kafka::{BrokerError, Cluster, OffsetRange, OffsetRanges, Offsets};

pub struct OffsetReader<'a> {
    cluster: &'a Cluster,
    client: Signed<BaseConsumer<Context>>,
    starts: Offsets,
}

/// What Kafka says of a topic.
#[derive(PartialEq, Eq)]
pub(in crate::kafka) enum OffsetLookup {
    /// Each partition, and whether it has a leader.
    Found(Vec<(Partition, bool)>),
    Missing,
    /// This user may not describe it, and so is not told whether it exists.
    Forbidden,
}

/// What Kafka says of each of some topics.
pub(in crate::kafka) type Listing = BTreeMap<String, OffsetLookup>;

impl OffsetLookup {
    pub fn leaders(&self) -> &[(Partition, bool)] {
        match self {
            Self::Found(leaders) => leaders,
            Self::Missing | Self::Forbidden => &[],
        }
    }
}

pub(in crate::kafka) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        // Only a negative offset is refused, and none is passed.
        let _ = list.add_partition(&partition.topic, partition.number).set_offset(offset);
    }
    list
}

/// The partitions of a list that have an offset.
pub(in crate::kafka) fn offsets(list: &TopicPartitionList) -> Offsets {
    let entry = |element: &rdkafka::topic_partition_list::TopicPartitionListElem| match element
        .offset()
    {
        Offset::Offset(offset) => {
            Some((Partition { topic: element.topic().into(), number: element.partition() }, offset))
        }
        _ => None,
    };
    list.elements().iter().filter_map(entry).collect()
}

impl Cluster {
    pub fn offset_reader(&self) -> Result<OffsetReader<'_>, BrokerError> {
        let mut config = self.consumer_config("offsets");
        // The other level stops at an open transaction, whose records may yet count.
        config.set("isolation.level", "read_uncommitted");
        Ok(OffsetReader {
            cluster: self,
            client: self.client(&config, Context::default())?,
            starts: Offsets::new(),
        })
    }

    /// Connecting takes far longer than asking, so a client that was answered is kept.
    pub(in crate::kafka) fn read_ranges(
        &self,
        topics: &[&String],
    ) -> Result<OffsetRanges, BrokerError> {
        let idle = self.offset_clients.lock().pop();
        let mut reader = match idle {
            Some(client) => OffsetReader { cluster: self, client, starts: Offsets::new() },
            None => self.offset_reader()?,
        };
        let ranges = reader.ranges(topics.iter().copied())?;
        self.offset_clients.lock().push(reader.client);
        Ok(ranges)
    }
}

impl OffsetReader<'_> {
    fn explain(&self, doing: &str, error: &KafkaError) -> BrokerError {
        // With no time to wait, a poll stops at the first log line, short of the error texts.
        let errors = std::iter::from_fn(|| self.client.poll(Duration::from_millis(10)));
        errors.take(100).for_each(drop);
        self.cluster.explain(&self.client, doing, error)
    }

    pub(in crate::kafka) fn client(&self) -> &Client<Context> {
        self.client.client()
    }

    /// One request, however many topics there are. Each of them is in the answer.
    pub(in crate::kafka) fn look_up(&self, topics: &[&str]) -> Result<Listing, BrokerError> {
        use RDKafkaErrorCode as Code;
        let Some(first) = topics.first() else { return Ok(Listing::new()) };
        let found = fetch_metadata(self.client(), topics);
        let found = found.map_err(|code| self.explain_lookup(first, code))?;
        let entry = |&topic: &&str| {
            let lookup = match found.get(topic).unwrap_or(&Err(Code::BadMessage)) {
                Ok(partitions) => {
                    let entry = |&(number, led)| (Partition { topic: topic.into(), number }, led);
                    OffsetLookup::Found(partitions.iter().map(entry).collect())
                }
                Err(Code::UnknownTopicOrPartition | Code::UnknownTopic) => OffsetLookup::Missing,
                Err(Code::TopicAuthorizationFailed) => OffsetLookup::Forbidden,
                Err(code) => return Err(self.explain_lookup(topic, *code)),
            };
            Ok((topic.to_owned(), lookup))
        };
        topics.iter().map(entry).collect()
    }

    fn explain_lookup(&self, topic: &str, code: RDKafkaErrorCode) -> BrokerError {
        self.explain(&format!("look up the topic {topic}"), &KafkaError::MetadataFetch(code))
    }

    /// Each partition of a topic, and whether it has a leader. Absent if there is no such topic.
    pub(in crate::kafka) fn leaders(
        &self,
        topic: &str,
    ) -> Result<Option<Vec<(Partition, bool)>>, BrokerError> {
        match &self.look_up(&[topic])?[topic] {
            OffsetLookup::Missing => Ok(None),
            lookup => Ok(Some(self.require(topic, lookup)?.to_vec())),
        }
    }

    /// The partitions of a topic that may be neither missing nor forbidden.
    pub(in crate::kafka) fn require<'l>(
        &self,
        topic: &str,
        lookup: &'l OffsetLookup,
    ) -> Result<&'l [(Partition, bool)], BrokerError> {
        match lookup {
            OffsetLookup::Found(leaders) => Ok(leaders),
            OffsetLookup::Missing => Err(BrokerError::Unavailable(format!(
                "the topic {topic} does not exist; create it, or take it out of the settings"
            ))),
            OffsetLookup::Forbidden => {
                Err(self.explain_lookup(topic, RDKafkaErrorCode::TopicAuthorizationFailed))
            }
        }
    }

    /// For each partition, the first offset at or after a time, or at one of its ends.
    pub(in crate::kafka) fn find<'p>(
        &self,
        partitions: impl Iterator<Item = &'p Partition>,
        at: Offset,
    ) -> Result<Offsets, BrokerError> {
        let query = list(partitions.map(|partition| (partition, at)));
        if query.count() == 0 {
            return Ok(Offsets::new());
        }
        let fail = |error| self.explain("read offsets", &error);
        let found = self.client.offsets_for_times(query, TIMEOUT).map_err(fail)?;
        found.elements().iter().try_for_each(|element| element.error()).map_err(fail)?;
        Ok(offsets(&found))
    }

    /// The topics that a pattern matches now, sorted. It asks for all of the cluster's.
    pub(in crate::kafka) fn matching(&self) -> Result<Vec<String>, BrokerError> {
        let topics = &self.cluster.options.topics;
        if topics.patterns.is_empty() {
            return Ok(Vec::new());
        }
        let all = self.client.fetch_metadata(None, TIMEOUT);
        let all = all.map_err(|error| self.explain("list the topics", &error))?;
        let names = all.topics().iter().map(|topic| topic.name());
        let mut names: Vec<_> = names.filter(|n| topics.is_matched(n)).map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    /// The offset ranges of all input. It fails if any topic is missing or forbidden.
    pub fn input_ranges(&mut self) -> Result<OffsetRanges, BrokerError> {
        let (cluster, matched) = (self.cluster, self.matching()?);
        let ranges = self.ranges(cluster.options.topics.inputs().chain(&matched))?;
        *cluster.matched.lock() = matched;
        Ok(ranges)
    }

    /// Lists the partitions first and asks for their ends second, so that every record the topics
    /// had when this was called lies within the result.
    pub fn ranges<'t>(
        &mut self,
        topics: impl IntoIterator<Item = &'t String>,
    ) -> Result<OffsetRanges, BrokerError> {
        let topics: Vec<_> = topics.into_iter().map(String::as_str).collect();
        let (listing, mut partitions) = (self.look_up(&topics)?, Vec::new());
        for topic in topics {
            partitions.extend_from_slice(self.require(topic, &listing[topic])?);
        }
        self.ranges_of(&partitions)
    }

    pub(in crate::kafka) fn ranges_of(
        &mut self,
        partitions: &[(Partition, bool)],
    ) -> Result<OffsetRanges, BrokerError> {
        let led = || partitions.iter().filter(|(_, led)| *led).map(|(partition, _)| partition);
        let starts =
            self.find(led().filter(|p| !self.starts.contains_key(p)), Offset::Beginning)?;
        self.starts.extend(starts);
        let ends = self.find(led(), Offset::End)?;
        // A start that lies beyond the end is that of an earlier topic with the same name.
        self.starts.retain(|p, start| ends.get(p).is_none_or(|end| *start <= *end));
        while poll_now(&self.client).is_some() {}
        self.client.context().take_last_error();
        let range = |p: &Partition| OffsetRange {
            start: self.starts.get(p).map_or(0, |&s| s),
            end: ends.get(p).copied(),
        };
        Ok(partitions.iter().map(|(partition, _)| (partition.clone(), range(partition))).collect())
    }

    /// Starts move seldom, so they are asked for again only after this.
    pub(in crate::kafka) fn forget_starts(&mut self) {
        self.starts.clear();
    }
}
