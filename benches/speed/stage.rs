//! The topics of one run, and loading them.

use crate::feed::{Feed, Gate};
use crate::offsets::{Offsets, Watcher};
use crate::support::{Namespace, servers};
use crate::usage::await_quiet_broker;
use crate::workload::Workload;

pub const PARTITIONS: i32 = 8;

pub struct Stage {
    pub ns: Namespace,
    pub watcher: Watcher,
}

/// Input that is in Kafka, behind a gate.
pub struct Backlog {
    pub gate: Gate,
    /// Where it ends, in each partition that has some of it.
    pub ends: Offsets,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Commands,
    Events,
}

impl Input {
    pub const BOTH: [Self; 2] = [Self::Commands, Self::Events];

    pub fn name(self) -> &'static str {
        match self {
            Self::Commands => "commands",
            Self::Events => "events",
        }
    }
}

impl Stage {
    pub fn new() -> Self {
        Self::with_partitions(PARTITIONS)
    }

    pub fn with_partitions(partitions: i32) -> Self {
        await_quiet_broker();
        let ns = Namespace::on(&servers::kafka(), &format!("b{:08x}", fastrand::u32(..)));
        for input in Input::BOTH {
            ns.topics.create(&ns.topic(input.name()), partitions, &[]);
        }
        // A completion that was cut to fit could not be checked in full.
        ns.topics.create(
            &ns.topic("completions"),
            partitions,
            &[("max.message.bytes", "33554432")],
        );
        Self { watcher: Watcher::new(ns.brokers()), ns }
    }

    /// Every partition of one of its topics, with its end.
    pub fn ends(&self, suffix: &str) -> Offsets {
        self.watcher.ends_of(&self.ns, &self.ns.topic(suffix))
    }

    /// Produces those parts of the workload, in that order.
    pub fn load(&self, workload: &Workload, inputs: &[Input]) -> Backlog {
        let topics = Vec::from_iter(inputs.iter().map(|input| self.ns.topic(input.name())));
        let (gate, feed) = (Gate::shut(&self.ns, &topics), Feed::new(&self.ns, 20));
        let ends = inputs.iter().flat_map(|&input| match input {
            Input::Commands if workload.is_triggered => {
                let send = |number| feed.trigger(&workload.activities[number]);
                self.produce(&feed, Input::Events, workload.activities.len(), send)
            }
            Input::Commands => self.produce(&feed, input, workload.activities.len(), |number| {
                feed.register(&workload.activities[number]);
            }),
            Input::Events => self.produce(&feed, input, workload.events.len(), |number| {
                feed.raise(workload, number);
            }),
        });
        Backlog { ends: ends.collect(), gate }
    }

    /// Calls `send` for each number below `records`. Gives the ends of the partitions that grew.
    pub fn produce(
        &self,
        feed: &Feed,
        input: Input,
        records: usize,
        send: impl Fn(usize),
    ) -> Offsets {
        let before = self.ends(input.name());
        (0..records).for_each(send);
        feed.flush();
        let mut ends = self.ends(input.name());
        let arrived = ends.values().sum::<i64>() - before.values().sum::<i64>();
        assert_eq!(arrived, records as i64, "{} that reached Kafka", input.name());
        ends.retain(|partition, end| *end > before[partition]);
        ends
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.ns.topics.delete_starting_with(&self.ns.topic(""));
        }
    }
}
