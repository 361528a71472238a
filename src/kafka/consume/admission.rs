//! Noticing that a member has joined its group, when the group has nothing to give it.

use rdkafka::bindings::{
    rd_kafka_consumer_group_metadata, rd_kafka_consumer_group_metadata_destroy,
    rd_kafka_consumer_group_metadata_generation_id,
};
use rdkafka::consumer::Consumer;

use super::input::GroupMember;
use crate::kafka::{Cluster, GroupProtocol};

impl Cluster {
    /// Under the `consumer` protocol, librdkafka reports no rebalance for an empty assignment. A
    /// spare instance would then never be ready.
    pub(in crate::kafka) fn check_admission(&self, member: &GroupMember) {
        let state = &member.context().state;
        if self.options.group_protocol == GroupProtocol::Consumer
            && state.lock().owned.is_none()
            && epoch(member) > 0
        {
            let state = &mut *state.lock();
            state.owned.get_or_insert_default();
            state.rebalanced = true;
        }
    }
}

/// Positive once the broker has admitted the member. The crate has no accessor for it.
#[expect(unsafe_code)]
fn epoch(member: &GroupMember) -> i32 {
    // SAFETY: the client outlives this function. The metadata is null, or a copy that is read
    // before it is destroyed.
    unsafe {
        let metadata = rd_kafka_consumer_group_metadata(member.client().native_ptr());
        if metadata.is_null() {
            return 0;
        }
        let epoch = rd_kafka_consumer_group_metadata_generation_id(metadata);
        rd_kafka_consumer_group_metadata_destroy(metadata);
        epoch
    }
}
