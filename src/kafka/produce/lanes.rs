//! One member of the relay's group, shared by several threads that each own some of its shards.
//!
//! An owner spends half its time waiting for Redis and Kafka, so an instance runs more than one. As members of
//! their own they would each keep the brokers busy with transactions. Here they share one in live traffic.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::base::Source;
use crate::kafka::{BrokerError, Message, MessageSizes, Publisher, StateRecords};

/// Each makes calls to Redis of its own. On two cores, four drain a backlog no faster.
pub const LANES: usize = 2;
/// The least time between two transactions. The brokers refuse one that begins while they still write the
/// markers of the last, and the client then waits for 20 ms.
const PACE: Duration = Duration::from_millis(4);
/// How long a transaction waits for the other lanes, from when the first is ready and from the end of the last.
/// Lanes that took turns would each wait for twice as many transactions.
const GATHER: Duration = Duration::from_millis(1);
const REJOIN: Duration = Duration::from_millis(8);
/// A lane with this many messages waits for no other. In a backlog, one should work while the other publishes.
const MANY: usize = 512;

/// Where Kafka put each of some messages, if it said.
type Placements = Vec<Option<Source>>;

pub struct SharedPublisher<'a> {
    hub: Mutex<LaneHub<'a>>,
}

struct LaneHub<'a> {
    publisher: Box<dyn Publisher + Send + 'a>,
    owned: Vec<u16>,
    /// How many times the group has shared out the shards.
    rebalances: u64,
}

/// One lane's part of a transaction.
struct LaneRequest {
    /// Those that the lane has heard of.
    rebalances: u64,
    metadata: Vec<(u16, String)>,
    messages: Vec<Message>,
    answers: Sender<LaneAnswer>,
    records: Receiver<Vec<Message>>,
}

enum LaneAnswer {
    /// Kafka has the lane's messages there, and its records are wanted.
    Placed(Placements),
    Ended(Result<Placements, BrokerError>, MessageSizes),
}

/// Cuts `all` into pieces of these lengths.
fn deal(all: &[Option<Source>], lengths: &[usize]) -> Vec<Placements> {
    let mut rest = all.iter().cloned();
    lengths.iter().map(|&length| rest.by_ref().take(length).collect()).collect()
}

impl<'a> SharedPublisher<'a> {
    pub fn new(publisher: Box<dyn Publisher + Send + 'a>) -> Self {
        Self { hub: Mutex::new(LaneHub { publisher, owned: Vec::new(), rebalances: 0 }) }
    }

    /// The publisher of each lane, and what another thread is to run until those are dropped.
    pub fn lanes(&self) -> ([PublisherLane<'_, 'a>; LANES], impl FnOnce() + Send) {
        let (sizes, (requests, queue)) = (self.hub.lock().publisher.sizes(), mpsc::channel());
        let lane = |number| PublisherLane {
            hub: &self.hub,
            requests: requests.clone(),
            number,
            rebalances: 0,
            sizes,
        };
        (std::array::from_fn(lane), move || self.serve(&queue))
    }

    fn serve(&self, queue: &Receiver<LaneRequest>) {
        let mut ended = Instant::now();
        while let Ok(first) = queue.recv() {
            let limit = (ended + REJOIN).max(Instant::now() + GATHER);
            let mut ready = vec![first];
            while ready.len() < LANES
                && ready.iter().all(|lane| lane.messages.len() < MANY)
                && let Ok(next) =
                    queue.recv_timeout(limit.saturating_duration_since(Instant::now()))
            {
                ready.push(next);
            }
            std::thread::sleep(PACE.saturating_sub(ended.elapsed()));
            self.hub.lock().publish(ready.into_iter());
            ended = Instant::now();
        }
    }
}

impl LaneHub<'_> {
    /// Makes one transaction of them all. A lane that has gone needs no answer.
    fn publish(&mut self, requests: impl Iterator<Item = LaneRequest>) {
        // Once another lane has polled a rebalance, the broker would take this one's stale shards on trust.
        let (mut lanes, stale): (Vec<_>, Vec<_>) =
            requests.partition(|lane| lane.rebalances == self.rebalances);
        for lane in stale {
            let error = BrokerError::Aborted("the shards have been shared out again".to_owned());
            let _ = lane.answers.send(LaneAnswer::Ended(Err(error), self.publisher.sizes()));
        }
        if lanes.is_empty() {
            return;
        }
        let metadata = Vec::from_iter(lanes.iter().flat_map(|lane| lane.metadata.clone()));
        let mut lengths = Vec::from_iter(lanes.iter().map(|lane| lane.messages.len()));
        let mut messages = Vec::with_capacity(lengths.iter().sum());
        lanes.iter_mut().for_each(|lane| messages.append(&mut lane.messages));
        let published = self.publisher.publish(&metadata, messages, &mut |sources| {
            for (lane, own) in lanes.iter().zip(deal(sources, &lengths)) {
                let _ = lane.answers.send(LaneAnswer::Placed(own));
            }
            // Its messages must not be committed without its state.
            let receive = |lane: &LaneRequest| lane.records.recv().expect("a lane has panicked");
            let records = Vec::from_iter(lanes.iter().map(receive));
            lengths = records.iter().map(Vec::len).collect();
            records.into_iter().flatten().collect()
        });
        let results = match published {
            Ok(sources) => deal(&sources, &lengths).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error); lanes.len()],
        };
        for (lane, result) in lanes.iter().zip(results) {
            let _ = lane.answers.send(LaneAnswer::Ended(result, self.publisher.sizes()));
        }
    }
}

pub struct PublisherLane<'s, 'a> {
    hub: &'s Mutex<LaneHub<'a>>,
    requests: Sender<LaneRequest>,
    number: usize,
    /// Those that it has reported.
    rebalances: u64,
    sizes: MessageSizes,
}

impl Publisher for PublisherLane<'_, '_> {
    fn sizes(&self) -> MessageSizes {
        self.sizes
    }

    /// It does not wait for a transaction of other lanes.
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
        messages: Vec<Message>,
        state: &mut StateRecords<'_>,
    ) -> Result<Placements, BrokerError> {
        let ((answers, answered), (made, records)) = (mpsc::channel(), mpsc::channel());
        let (rebalances, metadata) = (self.rebalances, metadata.into());
        let _ =
            self.requests.send(LaneRequest { rebalances, metadata, messages, answers, records });
        loop {
            match answered.recv().expect("the thread that publishes has panicked") {
                LaneAnswer::Placed(sources) => drop(made.send(state(&sources))),
                LaneAnswer::Ended(result, sizes) => {
                    self.sizes = sizes;
                    return result;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Partition;
    use crate::kafka::Topic;

    /// Reports each of its `polls` in turn, and puts each message at the offset that is its value.
    #[derive(Default)]
    struct Fake {
        polls: Vec<Option<Vec<u16>>>,
        /// It is told the shards of each transaction.
        transactions: Option<Sender<Vec<u16>>>,
        error: Option<BrokerError>,
    }

    fn message(value: u8) -> Message {
        Message {
            topic: Topic::Notices,
            key: None,
            value: vec![value],
            headers: vec![],
            time: None,
        }
    }

    fn places(messages: &[Message]) -> Placements {
        let partition = || Partition { topic: "t".into(), number: 0 };
        messages
            .iter()
            .map(|one| Some(Source { partition: partition(), offset: one.value[0].into() }))
            .collect()
    }

    impl Publisher for Fake {
        fn sizes(&self) -> MessageSizes {
            MessageSizes::default()
        }

        fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError> {
            Ok(self.polls.remove(0))
        }

        fn keep_membership(&mut self) -> Result<(), BrokerError> {
            Ok(())
        }

        fn metadata(&mut self, _: &[u16]) -> Result<Vec<String>, BrokerError> {
            Ok(Vec::new())
        }

        fn publish(
            &mut self,
            metadata: &[(u16, String)],
            messages: Vec<Message>,
            state: &mut StateRecords<'_>,
        ) -> Result<Placements, BrokerError> {
            let shards = || metadata.iter().map(|(shard, _)| *shard).collect();
            self.transactions.iter().for_each(|all| all.send(shards()).unwrap());
            let records = state(&places(&messages));
            self.error.clone().map_or(Ok(places(&records)), Err)
        }
    }

    #[test]
    fn a_lane_cannot_publish_until_it_has_heard_of_a_rebalance_that_another_polled() {
        let polls = vec![Some(vec![0, 1, 2]), None, Some(vec![1]), None];
        let shared = SharedPublisher::new(Box::new(Fake { polls, ..Fake::default() }));
        let may_publish = |lane: &mut PublisherLane| {
            let is_published = lane.publish(&[], Vec::new(), &mut |_| Vec::new()).is_ok();
            // The next poll would be passed over while the hub is still locked.
            drop(shared.hub.lock());
            is_published
        };
        std::thread::scope(|scope| {
            let ([mut first, mut second], publish) = shared.lanes();
            scope.spawn(publish);
            assert_eq!((first.poll(), second.poll()), (Ok(Some(vec![0, 2])), Ok(Some(vec![1]))));
            assert!(may_publish(&mut second));

            assert_eq!(first.poll(), Ok(Some(vec![1])));

            assert!(may_publish(&mut first) && !may_publish(&mut second));
            assert_eq!(second.poll(), Ok(Some(Vec::new())));
            assert!(may_publish(&mut second));
        });
    }

    #[test]
    fn lanes_that_are_ready_share_a_transaction_and_each_hears_of_its_own_part() {
        for error in [None, Some(BrokerError::TooLarge)] {
            let (transactions, made) = mpsc::channel();
            let fake =
                Fake { transactions: Some(transactions), error: error.clone(), polls: vec![] };
            let shared = SharedPublisher::new(Box::new(fake));
            let (requests, queue) = mpsc::channel();
            std::thread::scope(|scope| {
                let parts: [(&[u8], &[u8]); 2] = [(&[1, 2], &[3]), (&[4], &[5, 6, 7])];
                for (mut lane, (messages, records)) in shared.lanes().0.into_iter().zip(parts) {
                    let [messages, records] = [messages, records]
                        .map(|all| Vec::from_iter(all.iter().copied().map(message)));
                    let expected = error.clone().map_or(Ok(places(&records)), Err);
                    lane.requests = requests.clone();
                    scope.spawn(move || {
                        let (metadata, mut told) =
                            ([(lane.number as u16, String::new())], Vec::new());
                        let result = lane.publish(&metadata, messages.clone(), &mut |sources| {
                            told = sources.to_vec();
                            records.clone()
                        });
                        assert_eq!((told, result), (places(&messages), expected));
                    });
                }
                shared.hub.lock().publish(queue.iter().take(2));
            });
            let sizes = made.try_iter().map(|shards: Vec<u16>| shards.len());
            assert_eq!(Vec::from_iter(sizes), [2]);
        }
    }
}
