//! Kafka's groups and transactions. Like the real broker, it fences a member that was evicted, and does not
//! check who owns a partition.

use std::collections::BTreeSet;

use eventwait::base::{Millis, Partition, Source};
use eventwait::kafka::{
    BrokerError, Input, Message, MessageSizes, Offsets, Publisher, Record, StateRecords, Topic,
};

use super::coverage::HardCase;
use super::world::{Member, World, WorldState};

pub struct GroupMember {
    world: World,
    thread: usize,
    member: Option<Member>,
    partitions: Vec<Partition>,
    /// What it believes that it owns, with the next offset of each.
    owned: Offsets,
    resume: Offsets,
    paused: BTreeSet<Partition>,
}

pub fn away() -> BrokerError {
    BrokerError::Unavailable("a simulated failure".to_owned())
}

fn fenced() -> BrokerError {
    BrokerError::Aborted("fenced".to_owned())
}

impl GroupMember {
    pub fn new(world: &World, thread: usize, partitions: Vec<Partition>) -> Box<Self> {
        let (world, (owned, resume, paused)) = (world.clone(), Default::default());
        Box::new(Self { world, thread, member: None, partitions, owned, resume, paused })
    }

    fn is_member(&self, state: &WorldState) -> bool {
        self.member.is_some_and(|member| state.members.contains_key(&member))
    }

    /// Rejoins if evicted, and gives up or takes partitions. True if anything changed.
    fn rebalance(&mut self, state: &mut WorldState) -> bool {
        let is_new = !self.is_member(state);
        if is_new {
            state.next_member += 1;
            state.members.insert(state.next_member, self.thread);
            self.member = Some(state.next_member);
            self.owned.clear();
        }
        let mut has_changed = is_new;
        let given_up = state.injects_failure().then(|| state.rng.usize(..self.partitions.len()));
        for (place, partition) in self.partitions.iter().enumerate() {
            if given_up == Some(place) && self.owned.remove(partition).is_some() {
                state.owners.remove(partition);
                state.reached.insert(HardCase::Rebalance);
                has_changed = true;
            } else if !state.owners.contains_key(partition) && (!is_new || state.rng.bool()) {
                let start = state.logs.get(partition).map_or(0, |log| log.start);
                self.owned
                    .insert(partition.clone(), self.resume.get(partition).map_or(start, |&n| n));
                state.owners.insert(partition.clone(), self.member.unwrap());
                has_changed = true;
            }
        }
        has_changed
    }

    fn transact(
        &self,
        metadata: &[(u16, String)],
        messages: &[Message],
        records: &mut StateRecords<'_>,
    ) -> Result<Vec<Option<Source>>, BrokerError> {
        if !self.is_member(&self.world.state()) {
            self.world.reach(HardCase::Fenced);
            return Err(fenced());
        } else if self.world.state().injects_failure() {
            // The owner has made its records by the time that the transaction is aborted.
            records(&vec![None; messages.len()]);
            return Err(fenced());
        }
        let records = records(&self.world.append(messages));
        let sources = self.world.append(&records);
        let (now, state) = (self.world.now(), &mut *self.world.state());
        for partition in BTreeSet::from_iter(sources.iter().flatten().map(|at| &at.partition)) {
            state.logs.get_mut(partition).unwrap().entries.push((now, None));
        }
        state.metadata.extend(metadata.iter().cloned());
        let has_parts = records.iter().filter(|one| matches!(one.topic, Topic::State(_))).count();
        state.reached.extend((has_parts > metadata.len()).then_some(HardCase::CommitInParts));
        // The commit went through, and its answer is lost.
        if state.injects_failure() { Err(away()) } else { Ok(sources) }
    }

    fn send_in_turn(
        &self,
        metadata: &[(u16, String)],
        messages: &[Message],
        records: &mut StateRecords<'_>,
    ) -> Result<Vec<Option<Source>>, BrokerError> {
        let sent = self.world.send_in_order(messages);
        let sent = sent.and_then(|sources| self.world.send_in_order(&records(&sources)));
        let sources = sent.inspect_err(|_| self.world.reach(HardCase::HalfCommit))?;
        let state = &mut *self.world.state();
        if !self.is_member(state) {
            state.reached.insert(HardCase::Zombie);
            return Err(fenced());
        }
        state.metadata.extend(metadata.iter().cloned());
        Ok(sources)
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
    fn committed(&mut self, _: &[Partition]) -> Result<Offsets, BrokerError> {
        Ok(Offsets::new())
    }

    fn resume_from(&mut self, offsets: &Offsets) {
        self.resume.clone_from(offsets);
    }

    fn poll(&mut self, limit: usize, wait: Millis) -> Result<Vec<Record>, BrokerError> {
        let world = self.world.clone();
        let (now, state) = (world.now(), &mut *world.state());
        let (has_changed, mut records) = (self.rebalance(state), Vec::new());
        for (partition, next) in &mut self.owned {
            if state.unreadable.contains(partition) || self.paused.contains(partition) {
                continue;
            }
            let log = &state.logs[partition];
            if *next < log.start {
                return Err(BrokerError::OutOfRange);
            }
            let most = if state.failure_odds == 0 { limit } else { state.rng.usize(0..8) };
            let (most, end) = (limit.min(records.len() + most), log.end(now));
            while *next < end && records.len() < most {
                records.extend(log.get(*next).cloned());
                *next += 1;
            }
        }
        if records.is_empty() && !has_changed && wait > Millis(0) {
            state.rest();
        }
        Ok(records)
    }

    fn pause(&mut self, partitions: &BTreeSet<Partition>) -> Result<(), BrokerError> {
        if !partitions.is_empty() {
            self.world.reach(HardCase::PausedPartition);
        }
        self.paused.clone_from(partitions);
        Ok(())
    }

    fn owned(&self) -> Option<Vec<Partition>> {
        self.member.map(|_| self.owned.keys().cloned().collect())
    }

    fn positions(&self) -> Offsets {
        self.owned.clone()
    }

    /// These offsets are only for lag monitors.
    fn commit(&mut self, _: &Offsets) {}
}

impl Publisher for GroupMember {
    fn sizes(&self) -> MessageSizes {
        self.world.state().sizes
    }

    fn poll(&mut self) -> Result<Option<Vec<u16>>, BrokerError> {
        let has_changed = self.rebalance(&mut self.world.clone().state());
        Ok(has_changed.then(|| self.owned.keys().map(|one| one.number as u16).collect()))
    }

    fn idle(&mut self, _: Millis) {
        self.world.state().rest();
    }

    fn keep_membership(&mut self) -> Result<(), BrokerError> {
        Ok(())
    }

    fn metadata(&mut self, shards: &[u16]) -> Result<Vec<String>, BrokerError> {
        let state = self.world.state();
        Ok(shards
            .iter()
            .map(|shard| state.metadata.get(shard).cloned().unwrap_or_default())
            .collect())
    }

    fn publish(
        &mut self,
        metadata: &[(u16, String)],
        messages: Vec<Message>,
        records: &mut StateRecords<'_>,
    ) -> Result<Vec<Option<Source>>, BrokerError> {
        let has_transactions = self.world.state().has_transactions;
        // A takeover commits the metadata that it found, and has nothing to write.
        let is_new = |(shard, text): &(u16, String)| {
            self.world.state().metadata.get(shard).map_or("", String::as_str) != text
        };
        let has_changes = metadata.iter().any(is_new);
        let publish = if has_transactions { Self::transact } else { Self::send_in_turn };
        let sources = publish(self, metadata, &messages, records);
        let (thread, failure) = (self.thread, sources.as_ref().err());
        self.world.trace(format_args!("thread {thread} commits {metadata:?}: {failure:?}"));
        if sources.is_ok() && has_changes {
            self.world.state().unwritten.insert(thread);
        }
        sources
    }
}
