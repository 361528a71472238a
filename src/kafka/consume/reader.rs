//! Reading topics outside any group.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::time::{Duration, Instant};
use std::{ptr, slice};

use rdkafka::Offset;
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::types::RDKafkaRespErr;

use super::offsets::{list, offsets};
use super::pause::Paused;
use crate::base::{Partition, Source, Timestamp};
use crate::kafka::connect::cluster::is_transient;
use crate::kafka::connect::context::Context;
use crate::kafka::connect::sign_in::Signed;
use crate::kafka::{BrokerError, Cluster, Header, Offsets, Reader, Record};

/// How long reading may stand still. An open transaction holds it up until that times out.
const STALL_TIMEOUT: Duration = Duration::from_secs(90);

/// A poll for `n` records stops early once it has `n` times this many bytes.
pub(in crate::kafka) const RECORD_BYTES: usize = 256;

pub(in crate::kafka) fn record(message: &BorrowedMessage) -> Record {
    let partition = Partition { topic: message.topic().into(), number: message.partition() };
    Record {
        source: Source { partition, offset: message.offset() },
        time: message.timestamp().to_millis().filter(|&millis| millis >= 0).map(Timestamp),
        key: message.key().map(<[u8]>::to_vec),
        value: message.payload().map(<[u8]>::to_vec),
        headers: headers(message),
    }
}

/// The crate's own accessor panics on a name that is not UTF-8, and any producer can send one.
#[expect(unsafe_code)]
fn headers(message: &BorrowedMessage) -> Vec<Header> {
    let (mut all, mut headers) = (ptr::null_mut(), Vec::new());
    let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
    // SAFETY: the message owns its headers and outlives this function. On success librdkafka
    // gives a terminated name, and a value of `size` bytes or null.
    unsafe {
        let ok = |result| result == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
        if ok(rd_kafka_message_headers(message.ptr(), &mut all)) {
            while ok(rd_kafka_header_get_all(all, headers.len(), &mut name, &mut value, &mut size))
            {
                let value = (!value.is_null())
                    .then(|| slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
                headers.push((CStr::from_ptr(name).to_string_lossy().into(), value));
            }
        }
    }
    headers
}

pub struct RangeReader<'a> {
    cluster: &'a Cluster,
    consumer: Signed<BaseConsumer<Context>>,
    /// Of the partitions that are not finished.
    ends: Offsets,
    total: i64,
    paused: Paused,
}

impl<'a> RangeReader<'a> {
    pub fn new(
        cluster: &'a Cluster,
        from: &Offsets,
        mut ends: Offsets,
    ) -> Result<Self, BrokerError> {
        ends.retain(|partition, end| from.get(partition).is_some_and(|from| from < end));
        let mut config = cluster.reader_config();
        config.set("enable.partition.eof", "true");
        let consumer: Signed<BaseConsumer<Context>> =
            cluster.client(&config, Context::default())?;
        let assigned = consumer.assign(&list(ends.keys().map(|p| (p, Offset::Offset(from[p])))));
        assigned.map_err(|error| cluster.explain(&consumer, "read a topic", &error))?;
        let total = ends.iter().map(|(partition, end)| end - from[partition]).sum();
        Ok(Self { cluster, consumer, ends, total, paused: Paused::default() })
    }

    /// Adds records until there are `limit`, or `room` bytes are used up, or none comes within
    /// `wait`. Returns the room that is left.
    fn read(
        &mut self,
        records: &mut Vec<Record>,
        limit: usize,
        mut room: usize,
        wait: Duration,
    ) -> Result<usize, BrokerError> {
        while !self.ends.is_empty() && records.len() < limit && room > 0 {
            match self.consumer.poll(wait) {
                Some(Ok(message)) => {
                    let record = record(&message);
                    let Source { partition, offset } = &record.source;
                    let end = self.ends.get(partition).map_or(0, |&end| end);
                    if offset + 1 >= end {
                        self.ends.remove(partition);
                    }
                    if *offset < end {
                        room = room.saturating_sub(record.size());
                        records.push(record);
                    }
                }
                Some(Err(error))
                    if !is_transient(&error) && !matches!(error, KafkaError::PartitionEOF(_)) =>
                {
                    return Err(self.cluster.explain(&self.consumer, "read a topic", &error));
                }
                _ => {
                    // A partition may end in a transaction's marker, which only the position passes.
                    let positions =
                        self.consumer.position().map(|list| offsets(&list)).unwrap_or_default();
                    self.ends.retain(|partition, end| {
                        positions.get(partition).is_none_or(|at| at < end)
                    });
                    break;
                }
            }
        }
        Ok(room)
    }
}

impl Reader for RangeReader<'_> {
    fn total(&self) -> i64 {
        self.total
    }

    fn unfinished(&self) -> &Offsets {
        &self.ends
    }

    fn pause(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), BrokerError> {
        let paused = self.paused.set(&self.consumer, partitions.clone());
        paused.map_err(|error| self.cluster.explain(&self.consumer, "pause input", &error))
    }

    fn poll(&mut self, limit: usize) -> Result<Vec<Record>, BrokerError> {
        let mut records = Vec::new();
        self.read(&mut records, limit, limit * RECORD_BYTES, Duration::from_millis(2))?;
        Ok(records)
    }

    fn next_batch(&mut self, limit: usize) -> Result<Vec<Record>, BrokerError> {
        let (mut records, mut room, started) = (Vec::new(), 4 << 20, Instant::now());
        while !self.ends.is_empty() && records.len() < limit && room > 0 {
            let before = records.len();
            room = self.read(&mut records, limit, room, Duration::from_millis(50))?;
            if records.len() == before && before > 0 {
                break;
            } else if records.is_empty() && started.elapsed() > STALL_TIMEOUT {
                let stuck =
                    self.ends.keys().map(Partition::to_string).collect::<Vec<_>>().join(", ");
                return Err(BrokerError::Unavailable(format!(
                    "cannot read to the end of {stuck}; a broker is away, or a producer has left a \
                     transaction open"
                )));
            }
        }
        Ok(records)
    }
}
