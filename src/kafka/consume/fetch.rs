//! Reading single records by their offsets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::offsets::list;
use super::reader::record;
use crate::base::{Partition, Source};
use crate::kafka::connect::cluster::TIMEOUT;
use crate::kafka::connect::context::Context;
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::{BrokerError, Cluster, Kafka, Record};

/// Reading past this many records takes about as long as asking for another offset.
const NEAR: i64 = 64;
/// After this long without a record, ask whether Kafka still has those that are wanted.
const PATIENCE: Duration = Duration::from_secs(1);
/// If it has, wait this long. Under a quota, a broker answers once the client's last ten seconds or
/// so are paid for, and asking again would only spend the quota on the same records.
const THROTTLED: Duration = Duration::from_secs(30);

/// The offsets still to read, in order.
type Wanted = BTreeMap<Partition, VecDeque<i64>>;

pub fn fetch(cluster: &Cluster, sources: &BTreeSet<Source>) -> Result<Vec<Record>, BrokerError> {
    let (mut wanted, mut records) = (Wanted::new(), Vec::with_capacity(sources.len()));
    for Source { partition, offset } in sources {
        wanted.entry(partition.clone()).or_default().push_back(*offset);
    }
    // Connecting takes far longer than reading, so consumers are kept for the next call.
    let idle = cluster.fetchers.lock().pop();
    let consumer = idle.map_or_else(|| connect(cluster), Ok)?;
    let mut moved_at = Instant::now();
    while !wanted.is_empty() {
        let first =
            wanted.iter().map(|(partition, offsets)| (partition, Offset::Offset(offsets[0])));
        let assigned = consumer.assign(&list(first));
        assigned.map_err(|error| cluster.explain(&consumer, "read a record", &error))?;
        let found = records.len();
        let failure = read_near(cluster, &consumer, &mut wanted, &mut records)?;
        if let Some(error) = failure {
            drop_gone(cluster, &mut wanted)?;
            if records.len() == found && !wanted.is_empty() && moved_at.elapsed() > TIMEOUT {
                return Err(cluster.explain(&consumer, "read a record", &error));
            }
        }
        if records.len() > found {
            moved_at = Instant::now();
        }
        wanted.retain(|_, offsets| !offsets.is_empty());
    }
    if consumer.unassign().is_ok() {
        cluster.fetchers.lock().push(consumer);
    }
    Ok(records)
}

fn connect(cluster: &Cluster) -> Result<Signed<BaseConsumer<Context>>, BrokerError> {
    let mut config = cluster.reader_config();
    // These records were committed, and a transaction that is open before them must not hide them.
    config.set("isolation.level", "read_uncommitted");
    // A request that waits at a partition's end would hold up the next.
    config.set("fetch.wait.max.ms", "1").set("max.partition.fetch.bytes", "65536");
    config.set("queued.max.messages.kbytes", "256").set("fetch.queue.backoff.ms", "1");
    cluster.client(&config, Context::default())
}

/// Reads each partition until its next wanted offset is far ahead, or it has none. Gives the error
/// that kept it from that, if any did.
fn read_near(
    cluster: &Cluster,
    consumer: &BaseConsumer<Context>,
    wanted: &mut Wanted,
    records: &mut Vec<Record>,
) -> Result<Option<KafkaError>, BrokerError> {
    let mut reading: BTreeSet<_> = wanted.keys().cloned().collect();
    let (mut heard_at, mut patience) = (Instant::now(), PATIENCE);
    while !reading.is_empty() {
        if heard_at.elapsed() > patience {
            if patience == THROTTLED {
                let code = RDKafkaErrorCode::OperationTimedOut;
                return Ok(Some(KafkaError::MessageConsumption(code)));
            }
            let before = wanted.clone();
            drop_gone(cluster, wanted)?;
            if *wanted != before {
                return Ok(None);
            }
            patience = THROTTLED;
        }
        let record = match consumer.poll(PATIENCE) {
            None => continue,
            Some(Ok(message)) => record(&message),
            Some(Err(error)) => return Ok(Some(error)),
        };
        let Source { partition, offset } = record.source.clone();
        let Some(offsets) = wanted.get_mut(&partition).filter(|_| reading.contains(&partition))
        else {
            continue;
        };
        (heard_at, patience) = (Instant::now(), PATIENCE);
        // An offset that is passed over has been compacted away.
        offsets.drain(..offsets.partition_point(|&next| next < offset));
        records.extend(offsets.pop_front_if(|next| *next == offset).map(|_| record));
        if offsets.front().is_none_or(|next| next - offset > NEAR) {
            reading.remove(&partition);
        }
    }
    Ok(None)
}

/// Gives up the offsets that their partitions do not have, and those of deleted topics.
fn drop_gone(cluster: &Cluster, wanted: &mut Wanted) -> Result<(), BrokerError> {
    let mut topics = Vec::new();
    for topic in BTreeSet::from_iter(wanted.keys().map(|partition| partition.topic.to_string())) {
        topics.extend(cluster.has_topic(&topic)?.then_some(topic));
    }
    let ranges = cluster.ranges(&Vec::from_iter(&topics))?;
    wanted.retain(|partition, offsets| {
        let range = ranges.get(partition).map_or(0..0, |r| r.start..r.end.unwrap_or(i64::MAX));
        offsets.retain(|offset| range.contains(offset));
        !offsets.is_empty()
    });
    Ok(())
}
