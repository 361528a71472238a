//! How evenly three instances and three Redis nodes share a backlog, and what sharing costs.

use crate::drain::{Run, drain};
use crate::ours::Ours;
use crate::report::{Bar, Spread, heading, number, row, table, take_turns, usage_table};
use crate::servers::{Persistence, RedisServers};
use crate::settings::count;
use crate::stage::{Input, Stage};
use crate::support::private_redis::PrivateRedis;
use crate::support::redis_cluster::RedisCluster;
use crate::usage::Role::{Redis, Service};
use crate::workload::{Maker, Workload};

const BAR: Bar = Bar { bar: 20.0, goal: None, unit: "%" };

pub fn run() {
    let partitions = count("CLUSTER_PARTITIONS", 12) as i32;
    let workload = Maker::new().all(count("CLUSTER_ACTIVITIES", 100_000));
    let workload = Workload { keyed_by_match_key: true, ..workload };
    let on = |nodes: Vec<_>| {
        let stage = Stage::with_partitions(partitions);
        let backlog = stage.load(&workload, &Input::BOTH);
        let (instances, redis) = (nodes.len(), RedisServers::new(nodes, Persistence::Snapshots));
        drain(&mut Ours::on(&stage, redis, instances, &[]), &workload, &backlog)
    };
    let [one, three] = take_turns([&mut || on(vec![PrivateRedis::start(&[])]), &mut || {
        on(RedisCluster::without_replicas().nodes)
    }]);

    heading(&format!("Three instances on a cluster of three nodes, with {partitions} partitions"));
    table("CPU seconds | first | second | third | furthest from the mean | bar");
    for (name, role) in [("instances", Service), ("Redis nodes", Redis)] {
        let each = [0, 1, 2].map(|n| Spread::of(&three, |run| run.usage.each(role)[n]).median());
        let furthest = Spread::of(&three, |run| furthest_percent(&run.usage.each(role))).median();
        row(format!("{name} | {} | {}", each.map(number).join(" | "), BAR.judge(furthest)));
    }
    let [alone, shared] =
        [&one, &three].map(|runs| Spread::of(runs, |run: &Run| run.cost(&[Service, Redis])));
    table("Service and Redis, µs for each event: one of each | three of each | ratio");
    row(format!("{alone} | {shared} | {}×", number(shared.median() / alone.median())));
    let sets = [("one of each", &one), ("three of each", &three)];
    usage_table(&sets.map(|(name, runs)| (name.to_owned(), Vec::from_iter(runs))));
}

fn furthest_percent(shares: &[f64]) -> f64 {
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    Spread::of(shares, |share| 100.0 * (share / mean - 1.0).abs()).greatest()
}
