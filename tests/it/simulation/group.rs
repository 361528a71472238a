//! Kafka's groups, offsets and transactions. Like the real broker, it fences a member that was
//! evicted, and does not check who owns a partition.

use std::collections::BTreeSet;

use eventwait::domain::{Millis, Partition, Source};
use eventwait::kafka::{
    BrokerError, Input, Message, MessageSizes, Offsets, OutboxPosition, Publisher, Record,
};

use super::world::{Member, World, WorldState};

pub struct GroupMember {
    world: World,
    worker: usize,
    member: Option<Member>,
    partitions: Vec<Partition>,
    /// What it believes that it owns, with the next offset of each.
    owned: Offsets,
    resume: Offsets,
}

pub fn away() -> BrokerError {
    BrokerError::Unavailable("a simulated failure".to_owned())
}

impl GroupMember {
    pub fn new(world: &World, worker: usize, topic: &str, partitions: i32) -> Box<Self> {
        let partitions =
            (0..partitions).map(|number| Partition { topic: topic.into(), number }).collect();
        let (owned, resume) = Default::default();
        Box::new(Self { world: world.clone(), worker, member: None, partitions, owned, resume })
    }

    fn is_member(&self, state: &WorldState) -> bool {
        self.member.is_some_and(|member| state.members.contains_key(&member))
    }

    /// Rejoins if evicted, and gives up or takes partitions. True if anything changed.
    fn rebalance(&mut self, state: &mut WorldState) -> bool {
        let mut changed = !self.is_member(state);
        if changed {
            state.next_member += 1;
            state.members.insert(state.next_member, self.worker);
            self.member = Some(state.next_member);
            self.owned.clear();
        }
        for partition in &self.partitions {
            if self.owned.contains_key(partition) && state.injects_failure() {
                self.owned.remove(partition);
                state.owners.remove(partition);
                changed = true;
            } else if !state.owners.contains_key(partition)
                && (state.failure_odds == 0 || state.rng.bool())
            {
                self.owned
                    .insert(partition.clone(), self.resume.get(partition).map_or(0, |&next| next));
                state.owners.insert(partition.clone(), self.member.unwrap());
                changed = true;
            }
        }
        changed
    }
}

impl Drop for GroupMember {
    fn drop(&mut self) {
        let state = &mut *self.world.state();
        state.members.retain(|member, _| Some(*member) != self.member);
        state.owners.retain(|_, member| Some(*member) != self.member);
    }
}

impl Input for GroupMember {
    fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets, BrokerError> {
        Ok(self
            .world
            .state()
            .committed
            .clone()
            .into_iter()
            .filter(|(p, _)| partitions.contains(p))
            .collect())
    }

    fn resume_from(&mut self, offsets: &Offsets) {
        self.resume.clone_from(offsets);
    }

    fn poll(&mut self, _: usize, wait: Millis) -> Result<Vec<Record>, BrokerError> {
        let world = self.world.clone();
        let (now, state) = (world.now(), &mut *world.state());
        self.rebalance(state);
        let mut records = Vec::new();
        for (partition, next) in
            self.owned.iter_mut().filter(|(partition, _)| !state.unreadable.contains(partition))
        {
            let most = if state.failure_odds == 0 { usize::MAX } else { state.rng.usize(0..6) };
            let arrived =
                state.log[partition][*next as usize..].iter().take_while(|(at, _)| *at <= now);
            for (_, record) in arrived.take(most) {
                records.extend(record.clone());
                *next += 1;
            }
        }
        if records.is_empty() && wait > Millis(0) {
            state.idle.insert(self.worker);
        }
        Ok(records)
    }

    /// No buffer fills up with so few records.
    fn pause(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), BrokerError> {
        assert!(partitions.is_empty());
        Ok(())
    }

    fn owned(&self) -> Option<Vec<Partition>> {
        self.member.map(|_| self.owned.keys().cloned().collect())
    }

    fn positions(&self) -> Offsets {
        self.owned.clone()
    }

    fn commit(&mut self, offsets: &Offsets) {
        let state = &mut *self.world.state();
        let accepted = self.is_member(state) && !state.injects_failure();
        state.committed.extend(offsets.clone().into_iter().filter(|_| accepted));
    }
}

impl Publisher for GroupMember {
    fn sizes(&self) -> MessageSizes {
        MessageSizes::default()
    }

    fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError> {
        let changed = self.rebalance(&mut self.world.clone().state());
        Ok(changed.then(|| self.owned.keys().map(|partition| partition.number as u16).collect()))
    }

    fn idle(&mut self, _: Millis) {
        self.world.state().idle.insert(self.worker);
    }

    fn positions(&mut self, shards: &[u16]) -> Result<Vec<Option<OutboxPosition>>, BrokerError> {
        let state = self.world.state();
        Ok(shards.iter().map(|shard| state.positions.get(shard).copied()).collect())
    }

    fn publish(
        &mut self,
        messages: &[Message],
        positions: &[(u16, OutboxPosition)],
    ) -> Result<Vec<Option<Source>>, BrokerError> {
        if !self.is_member(&self.world.state()) || self.world.state().injects_failure() {
            return Err(BrokerError::Aborted("fenced".to_owned()));
        }
        let sources = self.world.append(messages);
        let state = &mut *self.world.state();
        state.positions.extend(positions.iter().copied());
        // The commit went through, and its answer is lost.
        if state.injects_failure() { Err(away()) } else { Ok(sources) }
    }
}
