//! Pausing some of a consumer's partitions.

use std::collections::BTreeSet;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;

use super::offsets::list;
use crate::base::Partition;

/// The partitions that a consumer has paused.
#[derive(Default)]
pub struct Paused(BTreeSet<Partition>);

impl Paused {
    /// Changes only what differs, since pausing throws away what was fetched.
    pub fn set<C: ConsumerContext>(
        &mut self,
        consumer: &BaseConsumer<C>,
        wanted: BTreeSet<Partition>,
    ) -> KafkaResult<()> {
        if wanted != self.0 {
            consumer.resume(&list(self.0.difference(&wanted).map(|p| (p, Offset::Invalid))))?;
            consumer.pause(&list(wanted.difference(&self.0).map(|p| (p, Offset::Invalid))))?;
            self.0 = wanted;
        }
        Ok(())
    }
}
