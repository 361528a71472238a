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

use super::producer::Producer;
use super::transactional_id::TransactionalId;
use crate::base::Source;
use crate::kafka::connect::cluster::{TIMEOUT, is_transient};
use crate::kafka::connect::context::{Context, poll_now};
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::consume::input::GroupMember;
use crate::kafka::{BrokerError, Cluster, Message, MessageSizes, Publisher, Role, StateRecords};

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

fn metadata(
    cluster: &Cluster,
    consumer: &Signed<GroupMember>,
    shards: &[u16],
    timeout: Duration,
) -> Result<Vec<String>, BrokerError> {
    let topic = &cluster.options.topics.relay;
    let mut query = TopicPartitionList::new();
    for &shard in shards {
        query.add_partition(topic, shard.into());
    }
    // A read_committed consumer gets no answer while an open transaction has offsets for one of them.
    let waiting = |error: KafkaError| match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::OperationTimedOut | RDKafkaErrorCode::UnstableOffsetCommit) => {
            BrokerError::Aborted(format!("the relay's offsets are not settled: {error}"))
        }
        _ => cluster.explain(consumer, "read the relay's offsets", &error),
    };
    let found = consumer.committed_offsets(query, timeout).map_err(waiting)?;
    found.elements().iter().try_for_each(|element| element.error()).map_err(waiting)?;
    let text = |&shard: &u16| {
        found.find_partition(topic, shard.into()).map(|one| one.metadata().to_owned())
    };
    Ok(shards.iter().map(|shard| text(shard).unwrap_or_default()).collect())
}

impl Cluster {
    /// The text that the relay's group last committed for each shard. It neither joins the group nor waits
    /// for open transactions, so the members go on undisturbed.
    pub fn relay_metadata(&self, shards: u16) -> Result<Vec<String>, BrokerError> {
        let mut config = self.member_config(Role::Relay);
        config.set("isolation.level", "read_uncommitted");
        let consumer = self.client(&config, Context::default())?;
        metadata(self, &consumer, &Vec::from_iter(0..shards), TIMEOUT)
    }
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

    fn list(&self, metadata: &[(u16, String)]) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (shard, text) in metadata {
            let mut element =
                list.add_partition(&self.cluster.options.topics.relay, (*shard).into());
            // Without a real offset, the library reports success and sends nothing.
            let _ = element.set_offset(Offset::Offset(0));
            element.set_metadata(text);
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

/// The messages are sent while the group's coordinator is asked, and the state once they have their offsets.
fn transact(
    producer: &Producer,
    (messages, state): (&[Message], &mut StateRecords),
    offsets: TopicPartitionList,
    membership: ConsumerGroupMetadata,
) -> Result<Vec<Option<Source>>, BrokerError> {
    producer.client.begin_transaction().map_err(|error| producer.explain(&error))?;
    let mut records = messages.is_empty().then(|| state(&[]));
    let prepared = match producer.enqueue(records.as_deref().unwrap_or(messages)) {
        Ok(()) => producer.send_offsets(offsets, membership).ok_or_else(|| {
            BrokerError::Unavailable(
                "the coordinator of the relay's group does not answer".to_owned(),
            )
        })?,
        failed => failed,
    };
    // A failed delivery makes the offsets fail, and refused offsets purge the messages
    // that are still queued. Only the cause tells a rebalance from an error.
    let mut sent = match producer.drain() {
        Err(purge) if is_purge(&purge) => prepared.and(Err(purge)),
        delivered => delivered.and(prepared),
    };
    if sent.is_ok() && records.is_none() {
        let records = records.insert(state(&producer.sources(messages)));
        sent = producer.enqueue(records).and_then(|()| producer.drain());
    }
    let Err(error) = sent.and_then(|()| producer.client.commit_transaction(producer.timeout()))
    else {
        return Ok(producer.sources(&records.unwrap_or_default()));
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

    fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError> {
        self.serve()?;
        self.cluster.check_admission(&self.consumer);
        let state = &mut *self.consumer.context().state.lock();
        let owned = state.owned.iter().flatten().filter_map(|p| u16::try_from(p.number).ok());
        let shards = std::mem::take(&mut state.rebalanced)
            .then(|| owned.filter(|&n| n < self.shards).collect());
        Ok(shards)
    }

    fn keep_membership(&mut self) -> Result<(), BrokerError> {
        self.serve().map(drop)
    }

    fn metadata(&mut self, shards: &[u16]) -> Result<Vec<String>, BrokerError> {
        metadata(self.cluster, &self.consumer, shards, Duration::from_secs(1))
    }

    fn publish(
        &mut self,
        metadata: &[(u16, String)],
        messages: Vec<Message>,
        state: &mut StateRecords<'_>,
    ) -> Result<Vec<Option<Source>>, BrokerError> {
        let messages = &messages[..];
        if self.id.as_ref().is_some_and(|id| id.is_abandoned()) || !self.producer.is_current() {
            (self.producer, self.id) = connect(self.cluster)?;
        }
        let (offsets, producer) = (self.list(metadata), &self.producer);
        let membership = self.id.as_ref().map(|_| self.membership()).transpose()?;
        if let Some((id, membership)) = self.id.as_mut().zip(membership) {
            let mut sources = Vec::new();
            let send = || {
                transact(producer, (messages, state), offsets, membership).map(|all| sources = all)
            };
            return id.transact(|| producer.timed(messages, send)).map(|()| sources);
        }
        producer.send(messages)?;
        let records = state(&producer.sources(messages));
        producer.send(&records)?;
        let committed = self.consumer.commit(&offsets, CommitMode::Sync);
        committed.map_err(|error| BrokerError::Aborted(error.to_string()))?;
        Ok(producer.sources(&records))
    }
}
