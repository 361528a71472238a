//! The real cluster's clients, behind the traits that the service uses.

use std::collections::BTreeSet;
use std::time::Instant;

use rdkafka::Offset;

use crate::base::{Millis, Offsets, Source, Timestamp};
use crate::kafka::SharedPublisher;
use crate::kafka::consume::input::GroupInput;
use crate::kafka::consume::reader::RangeReader;
use crate::kafka::produce::producer::LazyProducer;
use crate::kafka::produce::publisher::GroupPublisher;
use crate::kafka::{
    BrokerError, Cluster, Input, Kafka, OffsetRanges, Publisher, Reader, Record, Role, Sink,
    Topics, starts,
};

impl Cluster {
    pub fn shared_publisher(&self, shards: u16) -> Result<SharedPublisher<'_>, BrokerError> {
        Ok(SharedPublisher::new(Box::new(GroupPublisher::join(self, shards)?)))
    }
}

impl Kafka for Cluster {
    fn topics(&self) -> &Topics {
        &self.options.topics
    }

    fn input(&self, role: Role) -> Result<Box<dyn Input + '_>, BrokerError> {
        Ok(Box::new(GroupInput::new(self, role)?))
    }

    fn publisher(&self, shards: u16) -> Result<Box<dyn Publisher + '_>, BrokerError> {
        Ok(Box::new(GroupPublisher::join(self, shards)?))
    }

    fn sink(&self) -> Box<dyn Sink + Send + '_> {
        Box::new(LazyProducer::new(self))
    }

    fn has_transactions(&self) -> bool {
        self.options.transactions
    }

    fn slowdown(&self) -> usize {
        self.slowdown.factor(Instant::now()) as usize
    }

    fn reader(&self, from: &Offsets, ends: Offsets) -> Result<Box<dyn Reader + '_>, BrokerError> {
        Ok(Box::new(RangeReader::new(self, from, ends)?))
    }

    fn has_topic(&self, topic: &str) -> Result<bool, BrokerError> {
        Ok(self.offset_reader()?.leaders(topic)?.is_some())
    }

    fn ranges(&self, topics: &[&String]) -> Result<OffsetRanges, BrokerError> {
        self.read_ranges(topics)
    }

    fn input_ranges(&self) -> Result<OffsetRanges, BrokerError> {
        self.offset_reader()?.input_ranges()
    }

    fn sure_retention(&self, topic: &str) -> Millis {
        self.sure_retentions.lock().get(topic).copied().unwrap_or_default()
    }

    fn fetch(&self, sources: &BTreeSet<Source>) -> Result<Vec<Record>, BrokerError> {
        crate::kafka::consume::fetch::fetch(self, sources)
    }

    fn offsets_at(&self, ranges: &OffsetRanges, time: Timestamp) -> Result<Offsets, BrokerError> {
        // A broker answers -1 if it has no such record, but also just after records were deleted. So that
        // answer rules nothing out.
        let mut offsets = starts(ranges);
        offsets.extend(self.offset_reader()?.find(ranges.keys(), Offset::Offset(time.0.max(0)))?);
        Ok(offsets)
    }
}
