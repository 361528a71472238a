//! What goes wrong in a run, and what Kafka does by itself.

use std::collections::BTreeSet;

use eventwait::base::Partition;
use eventwait::store::Mode;

use super::coverage::HardCase;
use super::schedule::Run;
use super::store::MOST_SHARDS;
use super::tasks::tidy;
use crate::support::SECOND;
use crate::support::time::Ms;

impl Run {
    /// `thread` has just run, so a fault there finds it in the middle of its work.
    pub fn inject_fault(&mut self, thread: usize) {
        match self.rng.u8(..12) {
            0..=4 if self.plan.has_crashes => self.disturb_thread(thread),
            5 | 6 if self.plan.has_failovers => {
                self.redis.fail_over(self.redis.node_of(self.rng.u16(..self.plan.shards)));
            }
            7 | 8 if self.plan.loses_writes => self.lose_writes(),
            9 if self.plan.reshards => self.threads.reshard(self.rng.u16(1..=MOST_SHARDS)),
            10 | 11 => self.keep_house(),
            _ => {}
        }
    }

    fn disturb_thread(&mut self, thread: usize) {
        let longest = if self.rng.bool() { SECOND } else { 8 * SECOND };
        let (fault, nap) = (self.rng.u8(..8), self.world.now() + self.rng.i64(1..longest));
        let until = if self.plan.instances > 1 && self.rng.u8(..3) == 0 { Ms::MAX } else { nap };
        let name = ["stops", "is killed", "naps", "naps", "is evicted"].get(usize::from(fault));
        self.world
            .trace(format_args!("thread {thread} {}", name.unwrap_or(&"freezes with its process")));
        match fault {
            0 => self.threads.stop(thread),
            1 => self.threads.kill(thread),
            2 | 3 => self.threads.freeze(thread, nap),
            // Others take over, and it goes on where it was as if nothing had happened.
            4 => {
                self.threads.freeze(thread, nap);
                self.world.state().evict(thread);
            }
            _ if until == Ms::MAX && std::mem::replace(&mut self.has_sleeper, true) => {}
            _ => self.threads.process_of(thread).for_each(|one| self.threads.freeze(one, until)),
        }
    }

    fn lose_writes(&mut self) {
        self.threads.may_see_loss = true;
        if self.threads.is_rebuilding() {
            self.world.reach(HardCase::LossDuringRebuild);
        }
        let mut nodes = self.redis.nodes();
        if self.plan.is_cluster && self.rng.bool() {
            nodes.start = self.rng.u16(..self.plan.shards).into();
            nodes.end = nodes.start + 1;
            self.world.reach(HardCase::OneNodeBack);
        }
        // The latest lack least, and so are the hardest to notice.
        let latest = &self.snapshots[self.snapshots.len().saturating_sub(self.rng.usize(0..6))..];
        match self.rng.choice(latest) {
            Some(old) => nodes.for_each(|node| self.redis.restart_from(node, old[node].clone())),
            None => nodes.for_each(|node| self.redis.flush(node)),
        }
        self.world.reach(if latest.is_empty() { HardCase::Flush } else { HardCase::OldSnapshot });
    }

    /// What happens now and then without anything being wrong, and the loss of a partition's leader.
    pub fn keep_house(&mut self) {
        if self.plan.loses_writes && self.rng.bool() {
            self.snapshots.push(self.redis.nodes().map(|node| self.redis.snapshot(node)).collect());
        }
        if self.rng.u8(..3) == 0 {
            self.tidy_and_compact();
        }
        if self.plan.deletes_input && self.rng.bool() {
            self.delete_input();
        }
        let state = &mut *self.world.state();
        if self.plan.loses_partitions && self.rng.bool() && state.unreadable.pop_first().is_none() {
            let topic = (&self.world.topics.events[0]).into();
            state
                .unreadable
                .insert(Partition { topic, number: self.rng.i32(0..self.plan.partitions) });
            state.reached.insert(HardCase::UnreadablePartition);
        }
    }

    /// Keeps only the last record of each key in the journal and the state topic, and no tombstone.
    pub fn tidy_and_compact(&self) {
        tidy(&self.threads.kafka(0));
        let (topics, state) = (&self.world.topics, &mut *self.world.state());
        for (partition, log) in &mut state.logs {
            if partition.topic != topics.state && partition.topic != topics.journal {
                continue;
            }
            let mut keys = BTreeSet::new();
            for (_, entry) in log.entries.iter_mut().rev() {
                let gone =
                    entry.take_if(|one| !keys.insert(one.key.clone()) || one.value.is_none());
                state.has_compacted |= gone.is_some() && partition.topic == topics.state;
            }
        }
    }

    /// Deletes what every shard has applied. If a rebuild may come, the events that it holds again stay.
    fn delete_input(&self) {
        let Some((_, status)) =
            self.redis.status().filter(|(token, _)| token.mode == Mode::Serving)
        else {
            return;
        };
        let expired = status.shards.iter().map(|shard| shard.position.totals.expired_through).min();
        let unheld = match self.plan.loses_writes || self.plan.reshards {
            true => expired.unwrap().saturating_sub(self.plan.periods.event_window),
            false => Ms::MAX,
        };
        let state = &mut *self.world.state();
        for (partition, &applied) in &status.applied {
            let (log, is_commands) = (
                state.logs.get_mut(partition).unwrap(),
                partition.topic == self.world.topics.commands,
            );
            while log.start < applied
                && (is_commands
                    || log.get(log.start).is_none_or(|one| one.time.unwrap().0 <= unheld))
            {
                log.start += 1;
                state.has_deleted = true;
            }
        }
    }
}
