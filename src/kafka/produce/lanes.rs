//! One member of the relay's group, shared by several threads that each own some of its shards.
//!
//! An owner spends half its time waiting for Redis and Kafka, so an instance runs more than one. As members
//! of their own they would each keep the brokers busy with transactions. Here they take turns.

use parking_lot::{Mutex, MutexGuard};

use crate::base::Source;
use crate::kafka::{BrokerError, Message, MessageSizes, Publisher, StateRecords};

/// In live traffic each further lane makes a completion wait for one more transaction.
pub const LANES: usize = 2;

pub struct SharedPublisher<'a>(Mutex<LaneHub<'a>>);

struct LaneHub<'a> {
    publisher: Box<dyn Publisher + Send + 'a>,
    owned: Vec<u16>,
    /// How many times the group has shared out the shards.
    rebalances: u64,
}

impl<'a> SharedPublisher<'a> {
    pub fn new(publisher: Box<dyn Publisher + Send + 'a>) -> Self {
        Self(Mutex::new(LaneHub { publisher, owned: Vec::new(), rebalances: 0 }))
    }

    /// The publisher of the lane with this number, which is below [`LANES`].
    pub fn lane(&self, number: usize) -> PublisherLane<'_, 'a> {
        PublisherLane {
            hub: &self.0,
            number,
            rebalances: 0,
            sizes: self.0.lock().publisher.sizes(),
        }
    }
}

pub struct PublisherLane<'s, 'a> {
    hub: &'s Mutex<LaneHub<'a>>,
    number: usize,
    /// Those that it has reported.
    rebalances: u64,
    sizes: MessageSizes,
}

impl Publisher for PublisherLane<'_, '_> {
    fn sizes(&self) -> MessageSizes {
        self.sizes
    }

    /// It does not wait for another lane's transaction.
    fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError> {
        let Some(mut hub) = self.hub.try_lock() else { return Ok(None) };
        if let Some(owned) = hub.publisher.poll()? {
            (hub.owned, hub.rebalances) = (owned, hub.rebalances + 1);
        }
        let is_news = std::mem::replace(&mut self.rebalances, hub.rebalances) != hub.rebalances;
        Ok(is_news.then(|| hub.owned.iter().copied().skip(self.number).step_by(LANES).collect()))
    }

    fn keep_membership(&mut self) -> Result<(), BrokerError> {
        self.hub.try_lock().map_or(Ok(()), |mut hub| hub.publisher.keep_membership())
    }

    fn metadata(&mut self, shards: &[u16]) -> Result<Vec<String>, BrokerError> {
        self.hub.lock().publisher.metadata(shards)
    }

    fn publish(
        &mut self,
        metadata: &[(u16, String)],
        messages: &[Message],
        state: &mut StateRecords<'_>,
    ) -> Result<Vec<Option<Source>>, BrokerError> {
        let mut hub = self.hub.lock();
        // Once another lane has polled a rebalance, the broker would take this one's stale shards on trust.
        if hub.rebalances != self.rebalances {
            return Err(BrokerError::Aborted("the shards have been shared out again".to_owned()));
        }
        let published = hub.publisher.publish(metadata, messages, state);
        self.sizes = hub.publisher.sizes();
        MutexGuard::unlock_fair(hub);
        published
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reports each of these rebalances in turn.
    struct Rebalancing(Vec<Option<Vec<u16>>>);

    impl Publisher for Rebalancing {
        fn sizes(&self) -> MessageSizes {
            MessageSizes::default()
        }

        fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError> {
            Ok(self.0.remove(0))
        }

        fn keep_membership(&mut self) -> Result<(), BrokerError> {
            Ok(())
        }

        fn metadata(&mut self, _: &[u16]) -> Result<Vec<String>, BrokerError> {
            Ok(Vec::new())
        }

        fn publish(
            &mut self,
            _: &[(u16, String)],
            _: &[Message],
            _: &mut StateRecords<'_>,
        ) -> Result<Vec<Option<Source>>, BrokerError> {
            Ok(Vec::new())
        }
    }

    #[test]
    fn a_lane_cannot_publish_until_it_has_heard_of_a_rebalance_that_another_polled() {
        let polls = vec![Some(vec![0, 1, 2]), None, Some(vec![1]), None];
        let shared = SharedPublisher::new(Box::new(Rebalancing(polls)));
        let [mut first, mut second] = [0, 1].map(|number| shared.lane(number));
        let may_publish =
            |lane: &mut PublisherLane| lane.publish(&[], &[], &mut |_| Vec::new()).is_ok();
        assert_eq!((first.poll(), second.poll()), (Ok(Some(vec![0, 2])), Ok(Some(vec![1]))));
        assert!(may_publish(&mut second));

        assert_eq!(first.poll(), Ok(Some(vec![1])));

        assert!(may_publish(&mut first) && !may_publish(&mut second));
        assert_eq!(second.poll(), Ok(Some(Vec::new())));
        assert!(may_publish(&mut second));
    }
}
