//! This build against another on each backlog, to see what a change costs.

use super::backlog::workloads;
use crate::drain::{Run, drain};
use crate::ours::{Ours, binary};
use crate::report::{Spread, heading, number, row, table, take_turns, usage_table};
use crate::servers::{Persistence, RedisServers};
use crate::settings::text;
use crate::stage::{Input, Stage};
use crate::workload::Workload;

fn drain_with(binary: &str, workload: &Workload) -> Run {
    let (stage, redis) = (Stage::new(), RedisServers::single(Persistence::None));
    let backlog = stage.load(workload, &Input::BOTH);
    drain(&mut Ours::from_binary(binary, &stage, redis, 1, &[]), workload, &backlog)
}

pub fn run() {
    let (ours, baseline) = (binary(), text("BASELINE", ""));
    assert!(!baseline.is_empty(), "set EVENTWAIT_BENCH_BASELINE to another eventwait");
    heading("Against the baseline, without persistence");
    table("Workload | events/s | the baseline | ratio of medians | ratio in each turn");
    let mut measured = Vec::new();
    for (name, workload) in workloads() {
        let runs = take_turns([&mut || drain_with(&ours, &workload), &mut || {
            drain_with(&baseline, &workload)
        }]);
        let [new, old] = runs.each_ref().map(|runs| Spread::of(runs, Run::rate));
        let each = Spread::of(runs[0].iter().zip(&runs[1]), |(new, old)| new.rate() / old.rate());
        row(format!("{name} | {new} | {old} | {} | {each}", number(new.median() / old.median())));
        measured.extend([name.to_owned(), format!("{name}, the baseline")].into_iter().zip(runs));
    }
    let sets = measured.iter().map(|(name, runs)| (name.clone(), Vec::from_iter(runs)));
    usage_table(&Vec::from_iter(sets));
}
