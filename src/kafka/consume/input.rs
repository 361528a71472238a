//! A member of the commands' or the events' consumer group.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};
use tracing::{debug, info};

use super::offsets::{list, offsets};
use super::pause::Paused;
use super::reader::{RECORD_BYTES, record};
use crate::base::{Millis, Partition};
use crate::kafka::connect::cluster::{TIMEOUT, is_transient};
use crate::kafka::connect::context::Context;
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::{BrokerError, Cluster, Input, Offsets, Record, Role};

/// The least time from a batch that is not full to the next. A batch costs a call to each shard however small it
/// is, and under steady load this saves more time in queues than it adds.
const PACE: Duration = Duration::from_millis(5);
/// Marks a committed offset as a claim that the store has checkpointed it.
const CHECKPOINT_METADATA: &str = "noted by eventwait";

#[derive(Default)]
pub(in crate::kafka) struct GroupMembership {
    /// Where to start partitions that get assigned. Absent for the end, and no fetching.
    pub resume: Option<Offsets>,
    pub owned: Option<BTreeSet<Partition>>,
    pub rebalanced: bool,
}

pub(in crate::kafka) type GroupMember = BaseConsumer<Context<Mutex<GroupMembership>>>;

impl ConsumerContext for Context<Mutex<GroupMembership>> {
    fn rebalance(
        &self,
        consumer: &GroupMember,
        change: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let state = &mut *self.state.lock();
        let named = |element: &rdkafka::topic_partition_list::TopicPartitionListElem| Partition {
            topic: element.topic().into(),
            number: element.partition(),
        };
        let changed: BTreeSet<_> = partitions.elements().iter().map(named).collect();
        let owned = state.owned.get_or_insert_default();
        let result = if change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            owned.extend(changed.iter().cloned());
            let start = |partition| match &state.resume {
                Some(resume) => {
                    resume.get(partition).map_or(Offset::Beginning, |&n| Offset::Offset(n))
                }
                None => Offset::End,
            };
            let assigned =
                consumer.incremental_assign(&list(changed.iter().map(|p| (p, start(p)))));
            // A partition stays paused when it goes and comes back.
            assigned.and_then(|()| {
                if state.resume.is_some() {
                    consumer.resume(partitions)
                } else {
                    consumer.pause(partitions)
                }
            })
        } else {
            owned.retain(|partition| !changed.contains(partition));
            consumer.incremental_unassign(partitions)
        };
        state.rebalanced = true;
        if let Some(partition) = changed.first() {
            let count = owned.iter().filter(|other| other.topic == partition.topic).count();
            info!("now owns {count} partitions of {}", partition.topic);
        }
        if let Err(error) = result {
            debug!("a rebalance was cut short: {error}");
        }
    }
}

pub struct GroupInput<'a> {
    cluster: &'a Cluster,
    consumer: Signed<GroupMember>,
    role: Role,
    /// Those subscribed to: none until the first poll, when the offsets to resume from are known.
    topics: Vec<String>,
    last_batch: Option<Instant>,
    paused: Paused,
}

impl<'a> GroupInput<'a> {
    pub fn new(cluster: &'a Cluster, role: Role) -> Result<Self, BrokerError> {
        let consumer = cluster.client(&cluster.member_config(role), Context::default())?;
        Ok(Self {
            cluster,
            consumer,
            role,
            topics: Vec::new(),
            last_batch: None,
            paused: Paused::default(),
        })
    }

    fn fail(&self, doing: &str, error: &KafkaError) -> BrokerError {
        self.cluster.explain(&self.consumer, doing, error)
    }

    fn read(&mut self, limit: usize, wait: Millis) -> Result<Vec<Record>, BrokerError> {
        let (mut records, mut bytes, mut wait) = (Vec::new(), 0, wait.into());
        while records.len() < limit && bytes < limit * RECORD_BYTES {
            match self.consumer.poll(std::mem::take::<Duration>(&mut wait)) {
                None => break,
                Some(Ok(message)) => {
                    let record = record(&message);
                    bytes += record.size();
                    records.push(record);
                }
                Some(Err(error)) if is_transient(&error) => debug!("polling: {error}"),
                // The client keeps trying that topic, and the sampler says which it is.
                Some(Err(KafkaError::MessageConsumption(
                    code @ RDKafkaErrorCode::TopicAuthorizationFailed,
                ))) if self.role == Role::Events => debug!("polling: {code}"),
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    return Err(BrokerError::OutOfRange);
                }
                Some(Err(error)) => return Err(self.fail("read input", &error)),
            }
        }
        self.cluster.check_admission(&self.consumer);
        Ok(records)
    }
}

impl Input for GroupInput<'_> {
    fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets, BrokerError> {
        let unsampled = self.cluster.unsampled.lock().clone();
        let readable = partitions.iter().filter(|p| unsampled.iter().all(|t| p.topic != t));
        let query = list(readable.map(|partition| (partition, Offset::Invalid)));
        if query.count() == 0 {
            return Ok(Offsets::new());
        }
        let found = self.consumer.committed_offsets(query, TIMEOUT);
        let found = found.map_err(|error| self.fail("read the group's offsets", &error))?;
        let mut committed = offsets(&found);
        committed.retain(|p, _| {
            found
                .find_partition(&p.topic, p.number)
                .is_some_and(|e| e.metadata() == CHECKPOINT_METADATA)
        });
        Ok(committed)
    }

    fn resume_from(&mut self, offsets: &Offsets) {
        self.consumer.context().state.lock().resume = Some(offsets.clone());
    }

    fn poll(&mut self, limit: usize, wait: Millis) -> Result<Vec<Record>, BrokerError> {
        let topics = match self.role {
            Role::Commands => vec![self.cluster.options.topics.commands.clone()],
            _ => self.cluster.readable_event_topics(),
        };
        if topics.is_empty() {
            // With nothing to read there is no group to join, and the instance is ready without it.
            if !std::mem::take(&mut self.topics).is_empty() {
                self.consumer.unsubscribe();
            }
            self.consumer.context().state.lock().owned.get_or_insert_default();
        } else if topics != self.topics {
            let names: Vec<_> = topics.iter().map(String::as_str).collect();
            self.consumer.subscribe(&names).map_err(|error| self.fail("subscribe", &error))?;
            self.topics = topics;
        }
        if limit == 0 {
            std::thread::sleep(wait.into());
        } else if let Some(last) = self.last_batch.take() {
            std::thread::sleep(PACE.saturating_sub(last.elapsed()));
        }
        let records = self.read(limit, wait)?;
        self.last_batch = (1..limit).contains(&records.len()).then(Instant::now);
        Ok(records)
    }

    fn pause(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), BrokerError> {
        let (rebalanced, owned) = {
            let state = &mut *self.consumer.context().state.lock();
            let owned = state.owned.iter().flatten().filter(|p| partitions.contains(p));
            (std::mem::take(&mut state.rebalanced), owned.cloned().collect())
        };
        // A rebalance resumes the partitions that it assigns, so start again from none.
        let reset =
            if rebalanced { self.paused.set(&self.consumer, BTreeSet::new()) } else { Ok(()) };
        let paused = reset.and_then(|()| self.paused.set(&self.consumer, owned));
        paused.map_err(|error| self.fail("pause input", &error))
    }

    fn owned(&self) -> Option<Vec<Partition>> {
        Some(self.consumer.context().state.lock().owned.as_ref()?.iter().cloned().collect())
    }

    fn positions(&self) -> Offsets {
        self.consumer.position().map(|list| offsets(&list)).unwrap_or_default()
    }

    fn commit(&mut self, offsets: &Offsets) {
        let list = list(offsets.iter().map(|(partition, &next)| (partition, Offset::Offset(next))));
        list.elements().iter_mut().for_each(|element| element.set_metadata(CHECKPOINT_METADATA));
        if let Err(error) = self.consumer.commit(&list, CommitMode::Async) {
            debug!("committing: {error}");
        }
    }
}
