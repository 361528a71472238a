//! A member of the commands' or the events' consumer group.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};
use tracing::{debug, info};

use super::cluster::{TIMEOUT, is_transient};
use super::context::Context;
use super::offsets::{list, offsets};
use super::reader::record;
use super::{BrokerError, Cluster, Input, Offsets, Record, Role};
use crate::domain::{Millis, Partition};

const BATCH_RECORDS: usize = 16384;
const BATCH_BYTES: usize = 4 << 20;
/// The least time from one batch to the next. A batch costs a call to each shard however small it
/// is, and under steady load this saves more time in queues than it adds.
const PACE: Duration = Duration::from_millis(5);
/// Pausing throws away what was fetched, so a short wait goes without.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// Marks a committed offset as a claim that the store has checkpointed it.
const CHECKPOINT_METADATA: &str = "noted by eventwait";

#[derive(Default)]
pub(super) struct Membership {
    /// Where to start partitions that get assigned. Absent for the end, and no fetching.
    pub resume: Option<Offsets>,
    pub owned: Option<BTreeSet<Partition>>,
    pub rebalanced: bool,
}

pub(super) type Member = BaseConsumer<Context<Mutex<Membership>>>;

impl ConsumerContext for Context<Mutex<Membership>> {
    fn rebalance(
        &self,
        consumer: &Member,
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
    consumer: Member,
    role: Role,
    /// Those subscribed to: none until the first poll, when the offsets to resume from are known.
    topics: Vec<String>,
    idle_since: Option<Instant>,
    last_batch: Option<Instant>,
    paused: bool,
}

impl<'a> GroupInput<'a> {
    pub fn new(cluster: &'a Cluster, role: Role) -> Result<Self, BrokerError> {
        let consumer = cluster.client(&cluster.member_config(role), Context::default())?;
        Ok(Self {
            cluster,
            consumer,
            role,
            topics: Vec::new(),
            idle_since: None,
            last_batch: None,
            paused: false,
        })
    }

    fn fail(&self, doing: &str, error: &KafkaError) -> BrokerError {
        self.cluster.explain(&self.consumer, doing, error)
    }

    fn set_paused(&mut self, paused: bool) -> Result<(), BrokerError> {
        let apply =
            |all| if paused { self.consumer.pause(&all) } else { self.consumer.resume(&all) };
        self.consumer
            .assignment()
            .and_then(apply)
            .map_err(|error| self.fail("pause input", &error))?;
        self.paused = paused;
        Ok(())
    }

    fn read(&mut self, wait: Millis) -> Result<Vec<Record>, BrokerError> {
        let (mut records, mut bytes, mut wait) = (Vec::new(), 0, wait.into());
        while records.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            match self.consumer.poll(std::mem::take::<Duration>(&mut wait)) {
                None => break,
                Some(Ok(message)) => {
                    let record = record(&message);
                    bytes += record.size();
                    records.push(record);
                }
                Some(Err(error)) if is_transient(&error) => debug!("polling: {error}"),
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
        let query = list(partitions.iter().map(|partition| (partition, Offset::Invalid)));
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

    fn poll(&mut self, wait: Millis) -> Result<Vec<Record>, BrokerError> {
        let topics = match self.role {
            Role::Commands => vec![self.cluster.options.topics.commands.clone()],
            _ => self.cluster.event_topics(),
        };
        if topics != self.topics {
            let names: Vec<_> = topics.iter().map(String::as_str).collect();
            self.consumer.subscribe(&names).map_err(|error| self.fail("subscribe", &error))?;
            self.topics = topics;
        }
        self.idle_since = None;
        if self.paused {
            self.set_paused(false)?;
        }
        if let Some(last) = self.last_batch.take() {
            std::thread::sleep(PACE.saturating_sub(last.elapsed()));
        }
        let records = self.read(wait)?;
        self.last_batch = (!records.is_empty()).then(Instant::now);
        Ok(records)
    }

    fn idle(&mut self, wait: Millis) -> Result<Vec<Record>, BrokerError> {
        if self.idle_since.get_or_insert_with(Instant::now).elapsed() < PAUSE_AFTER {
            std::thread::sleep(wait.into());
            return Ok(Vec::new());
        }
        // Each time, since a rebalance may have brought partitions that are not paused.
        self.set_paused(true)?;
        self.read(wait)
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
