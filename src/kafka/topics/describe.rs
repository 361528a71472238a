//! What only `DescribeTopics` tells of a topic. The crate has no call for it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use rdkafka::bindings as sys;
use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::client::Client;

use crate::kafka::connect::context::Context;

/// The caller samples offsets too, and the frontier stands still while it waits.
const TIMEOUT_MILLIS: i32 = 1000;

/// A topic that is made again keeps its name, and gets a new id.
pub type TopicId = (i64, i64);

#[derive(Clone, Copy)]
pub struct TopicDescription {
    /// Absent on a broker that has no ids.
    pub id: Option<TopicId>,
    /// The broker says that this user may describe the topic, and may not read it.
    pub read_denied: bool,
}

/// Leaves out the topics that the broker does not describe. Absent if it does not answer.
#[expect(unsafe_code)]
pub fn describe_topics(
    client: &Client<Context>,
    topics: &[&String],
) -> Option<BTreeMap<String, TopicDescription>> {
    let names: Vec<_> = topics.iter().filter_map(|name| CString::new(name.as_str()).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let client = client.native_ptr();
    // SAFETY: the client and the names outlive this block. The request copies the collection and
    // the options. The descriptions belong to the event, and are read before it is destroyed.
    unsafe {
        let api = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = sys::rd_kafka_AdminOptions_new(client, api);
        // Neither setter can fail for this request and these values.
        let mut error = [0; 128];
        sys::rd_kafka_AdminOptions_set_request_timeout(
            options,
            TIMEOUT_MILLIS,
            error.as_mut_ptr(),
            error.len(),
        );
        sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        let collection =
            sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let queue = sys::rd_kafka_queue_new(client);
        sys::rd_kafka_DescribeTopics(client, collection, options, queue);
        sys::rd_kafka_TopicCollection_destroy(collection);
        sys::rd_kafka_AdminOptions_destroy(options);

        // The request's own timeout ends this wait, with an event that holds the error.
        let event = sys::rd_kafka_queue_poll(queue, -1);
        let answered = !event.is_null()
            && sys::rd_kafka_event_error(event)
                == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
        let described = answered.then(|| {
            let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(event), 0);
            let all = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            (0..count).filter_map(|place| read(*all.add(place))).collect()
        });
        if !event.is_null() {
            sys::rd_kafka_event_destroy(event);
        }
        sys::rd_kafka_queue_destroy(queue);
        described
    }
}

/// # Safety
///
/// `topic` must be null, or belong to an event that has not been destroyed.
#[expect(unsafe_code)]
unsafe fn read(
    topic: *const sys::rd_kafka_TopicDescription_t,
) -> Option<(String, TopicDescription)> {
    // SAFETY: a description without an error has a name and an id. Its operations are null, or
    // `count` long.
    unsafe {
        if topic.is_null() || !sys::rd_kafka_TopicDescription_error(topic).is_null() {
            return None;
        }
        let name = CStr::from_ptr(sys::rd_kafka_TopicDescription_name(topic)).to_str().ok()?;
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let id = (
            sys::rd_kafka_Uuid_most_significant_bits(id),
            sys::rd_kafka_Uuid_least_significant_bits(id),
        );
        let mut count = 0;
        let operations = sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
        let allows = |operation| {
            !operations.is_null() && (0..count).any(|place| *operations.add(place) == operation)
        };
        let read_denied = allows(Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE)
            && !allows(Operation::RD_KAFKA_ACL_OPERATION_READ);
        Some((name.to_owned(), TopicDescription { id: (id != (0, 0)).then_some(id), read_denied }))
    }
}
