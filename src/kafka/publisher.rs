//! A member of the relay's group, with its producer.
//!
//! The broker fences by member and generation, and does not check who owns a partition. So the
//! group is polled and the transaction made on one thread, and never at the same time.

use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};
use tracing::debug;

use super::cluster::{TIMEOUT, is_transient};
use super::context::{Context, poll_now};
use super::input::GroupMember;
use super::producer::Producer;
use super::sign_in::Signed;
use super::transactional_id::TransactionalId;
use super::{BrokerError, Cluster, Message, MessageSizes, OutboxPosition, Publisher, Role};
use crate::domain::{Source, Timestamp};

pub struct GroupPublisher<'a> {
    cluster: &'a Cluster,
    consumer: Signed<GroupMember>,
    producer: Producer<'a>,
    /// Absent without transactions. It is dropped after the producer that uses it.
    id: Option<TransactionalId<'a>>,
    shards: u16,
}

impl<'a> GroupPublisher<'a> {
    pub fn join(cluster: &'a Cluster, shards: u16) -> Result<Self, BrokerError> {
        let (producer, id) = connect(cluster)?;
        let consumer: Signed<GroupMember> =
            cluster.client(&cluster.member_config(Role::Relay), Context::default())?;
        let subscribed = consumer.subscribe(&[&cluster.options.topics.relay]);
        subscribed.map_err(|error| cluster.explain(&consumer, "subscribe", &error))?;
        Ok(Self { cluster, consumer, producer, id, shards })
    }
}

fn connect(cluster: &Cluster) -> Result<(Producer<'_>, Option<TransactionalId<'_>>), BrokerError> {
    if !cluster.options.transactions {
        return Ok((Producer::new(cluster, None)?, None));
    }
    let id = cluster.transactional_ids.take(&cluster.options.namespace, Instant::now())?;
    let producer = Producer::new(cluster, Some(&id.name))?;
    producer.client.init_transactions(TIMEOUT * 2).map_err(|error| {
        let _ = producer.drain();
        match producer.explain(&error) {
            BrokerError::Unavailable(message) => BrokerError::Unavailable(format!(
                "{message}. A single broker needs transaction.state.log.replication.factor and \
                 .min.isr of 1; for one without transactions, set transactions to false"
            )),
            other => other,
        }
    })?;
    Ok((producer, Some(id)))
}

fn parse(metadata: &str) -> Option<OutboxPosition> {
    let mut numbers = metadata.strip_prefix("published ")?.split(' ').map(|word| word.parse().ok());
    let (epoch, count, digest) = (numbers.next()??, numbers.next()??, numbers.next()??);
    Some(OutboxPosition { epoch, count, digest, until: Timestamp(numbers.next()?? as i64) })
}

fn is_purge(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{PurgeInflight, PurgeQueue};
    matches!(error.rdkafka_error_code(), Some(PurgeQueue | PurgeInflight))
}

impl GroupPublisher<'_> {
    /// Serves the group's events, and says whether one was a rebalance.
    fn serve(&self) -> Result<bool, BrokerError> {
        while let Some(event) = poll_now(&self.consumer) {
            match event {
                Err(error) if !is_transient(&error) => {
                    return Err(self.cluster.explain(
                        &self.consumer,
                        "share out the shards",
                        &error,
                    ));
                }
                Err(error) => debug!("polling: {error}"),
                Ok(_) => {}
            }
        }
        Ok(self.consumer.context().state.lock().rebalanced)
    }

    fn list(&self, positions: &[(u16, OutboxPosition)]) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (shard, OutboxPosition { epoch, count, digest, until }) in positions {
            let mut element =
                list.add_partition(&self.cluster.options.topics.relay, (*shard).into());
            // Without a real offset, the library reports success and sends nothing.
            let _ = element.set_offset(Offset::Offset(0));
            element.set_metadata(format!("published {epoch} {count} {digest} {}", until.0 as u64));
        }
        list
    }

    fn membership(&self) -> Result<ConsumerGroupMetadata, BrokerError> {
        // An evicted member's metadata names no member, and the broker lets that through
        // unchecked. So take the metadata first, and then make sure that it was a member's.
        let membership = self.consumer.group_metadata();
        let stale = self.consumer.assignment_lost() || self.serve()?;
        let rebalancing =
            || BrokerError::Aborted("the shards are being shared out again".to_owned());
        membership.filter(|_| !stale).ok_or_else(rebalancing)
    }
}

fn transact(
    producer: &Producer,
    messages: &[Message],
    positions: TopicPartitionList,
    membership: ConsumerGroupMetadata,
) -> Result<(), BrokerError> {
    producer.client.begin_transaction().map_err(|error| producer.explain(&error))?;
    let prepared = match producer.enqueue(messages) {
        Ok(()) => producer.send_offsets(positions, membership).ok_or_else(|| {
            BrokerError::Unavailable(
                "the coordinator of the relay's group does not answer".to_owned(),
            )
        })?,
        failed => failed,
    };
    // A failed delivery makes the positions fail, and refused positions purge the messages
    // that are still queued. Only the cause tells a rebalance from an error.
    let sent = match producer.drain() {
        Err(purge) if is_purge(&purge) => prepared.and(Err(purge)),
        delivered => delivered.and(prepared),
    };
    let Err(error) = sent.and_then(|()| producer.client.commit_transaction(producer.timeout()))
    else {
        return Ok(());
    };
    let aborted = producer.client.abort_transaction(TIMEOUT).is_ok();
    let fenced = matches!(
        error.rdkafka_error_code(),
        Some(
            RDKafkaErrorCode::IllegalGeneration
                | RDKafkaErrorCode::UnknownMemberId
                | RDKafkaErrorCode::RebalanceInProgress
                | RDKafkaErrorCode::StaleMemberEpoch
        )
    );
    Err(if aborted && fenced {
        BrokerError::Aborted(error.to_string())
    } else {
        producer.explain(&error)
    })
}

impl Publisher for GroupPublisher<'_> {
    fn sizes(&self) -> MessageSizes {
        self.producer.sizes
    }

    fn is_atomic(&self) -> bool {
        self.cluster.options.transactions
    }

    fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError> {
        self.serve()?;
        self.cluster.check_admission(&self.consumer);
        let state = &mut *self.consumer.context().state.lock();
        let owned = state.owned.iter().flatten().filter_map(|p| u16::try_from(p.number).ok());
        let shards = std::mem::take(&mut state.rebalanced)
            .then(|| owned.filter(|&n| n < self.shards).collect());
        Ok(shards)
    }

    fn positions(&mut self, shards: &[u16]) -> Result<Vec<Option<OutboxPosition>>, BrokerError> {
        let topic = &self.cluster.options.topics.relay;
        let mut query = TopicPartitionList::new();
        for &shard in shards {
            query.add_partition(topic, shard.into());
        }
        // A read_committed consumer gets no answer while an open transaction holds a position.
        let waiting = |error: KafkaError| match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::OperationTimedOut | RDKafkaErrorCode::UnstableOffsetCommit) => {
                BrokerError::Aborted(format!("the relay's positions are not settled: {error}"))
            }
            _ => self.cluster.explain(&self.consumer, "read the relay's positions", &error),
        };
        let found =
            self.consumer.committed_offsets(query, Duration::from_secs(1)).map_err(waiting)?;
        found.elements().iter().try_for_each(|element| element.error()).map_err(waiting)?;
        let position = |&shard: &u16| {
            let element = found.find_partition(topic, shard.into())?;
            matches!(element.offset(), Offset::Offset(_)).then(|| parse(element.metadata()))?
        };
        Ok(shards.iter().map(position).collect())
    }

    fn publish(
        &mut self,
        messages: &[Message],
        positions: &[(u16, OutboxPosition)],
    ) -> Result<Vec<Option<Source>>, BrokerError> {
        if self.id.as_ref().is_some_and(|id| id.is_abandoned()) || !self.producer.is_current() {
            (self.producer, self.id) = connect(self.cluster)?;
        }
        let (positions, producer) = (self.list(positions), &self.producer);
        let membership = self.id.as_ref().map(|_| self.membership()).transpose()?;
        if let Some((id, membership)) = self.id.as_mut().zip(membership) {
            let send = || transact(producer, messages, positions, membership);
            id.transact(|| producer.timed(messages, send))?;
        } else {
            producer.send(messages)?;
            let committed = self.consumer.commit(&positions, CommitMode::Sync);
            committed.map_err(|error| BrokerError::Aborted(error.to_string()))?;
        }
        Ok(producer.sources(messages))
    }
}
