//! Which instance does what share of the work.
//!
//! The test client cannot describe a group of the `consumer` protocol, so this asks the instances.

use crate::support::instance::Instance;
use crate::support::namespace::SHARDS;
use crate::support::*;

/// Waits until these instances own all the partitions and shards between them, and each has some.
#[track_caller]
pub fn await_spread<'a>(ns: &Namespace, instances: impl IntoIterator<Item = &'a Instance>) {
    let instances: Vec<_> = instances.into_iter().collect();
    let inputs = PARTITIONS as usize;
    for (suffix, total) in [("commands", inputs), ("events", inputs), ("relay", SHARDS)] {
        let topic = ns.topic(suffix);
        wait::until(&format!("{} instances to share {topic}", instances.len()), || {
            let shares: Vec<_> = instances.iter().map(|instance| owned(instance, &topic)).collect();
            !shares.contains(&0) && shares.iter().sum::<usize>() == total
        });
    }
}

fn owned(instance: &Instance, topic: &str) -> usize {
    let ending = format!(" partitions of {topic}");
    let count = |line: &str| line.split_once("now owns ")?.1.strip_suffix(&ending)?.parse().ok();
    instance.process.stderr().lines().rev().find_map(count).unwrap_or(0)
}

/// How many completions the instance has published.
pub fn published_by(instance: &Instance) -> f64 {
    instance.metric("eventwait_completions_total").iter().map(|(_, count)| count).sum()
}
