//! The partitions of many topics, in one request. The crate asks for one topic, or for all.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ptr;

use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use crate::kafka::connect::cluster::TIMEOUT;
use crate::kafka::connect::context::Context;

/// The number of each partition, and whether it has a leader.
pub type TopicMetadata = Result<Vec<(i32, bool)>, RDKafkaErrorCode>;

/// Always asks a broker. The answer may include topics that the client was asked about before.
#[expect(unsafe_code)]
pub fn fetch_metadata(
    client: &Client<Context>,
    topics: &[&str],
) -> Result<BTreeMap<String, TopicMetadata>, RDKafkaErrorCode> {
    let names = topics.iter().filter_map(|&name| CString::new(name).ok());
    let (client, mut metadata) = (client.native_ptr(), ptr::null());
    // SAFETY: the client outlives this block, and a handle copies its name. On success there is
    // metadata, with as many topics as it says, and it is read before it is destroyed.
    unsafe {
        // Given no topic, librdkafka asks for all those that have a handle.
        let handle =
            |name: CString| sys::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut());
        let handles: Vec<_> = names.map(handle).filter(|handle| !handle.is_null()).collect();
        let timeout = TIMEOUT.as_millis() as i32;
        let result = sys::rd_kafka_metadata(client, 0, ptr::null_mut(), &mut metadata, timeout);
        handles.into_iter().for_each(|handle| sys::rd_kafka_topic_destroy(handle));
        if result != NO_ERROR {
            return Err(result.into());
        }
        let places = 0..(*metadata).topic_cnt as usize;
        let found = places.map(|place| read(&*(*metadata).topics.add(place))).collect();
        sys::rd_kafka_metadata_destroy(metadata);
        Ok(found)
    }
}

/// # Safety
///
/// `topic` must belong to metadata that has not been destroyed.
#[expect(unsafe_code)]
unsafe fn read(topic: &sys::rd_kafka_metadata_topic) -> (String, TopicMetadata) {
    // SAFETY: a topic that was asked for by name has that name, and as many partitions as it says.
    unsafe {
        let name = CStr::from_ptr(topic.topic).to_string_lossy().into_owned();
        if topic.err != NO_ERROR {
            return (name, Err(topic.err.into()));
        }
        let partitions =
            (0..topic.partition_cnt as usize).map(|place| &*topic.partitions.add(place));
        (name, Ok(partitions.map(|partition| (partition.id, partition.leader >= 0)).collect()))
    }
}
