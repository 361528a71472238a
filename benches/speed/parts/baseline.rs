//! This build against another on each backlog, to see what a change costs.

use super::backlog::workloads;
use crate::drain::Run;
use crate::ours::{binary, turns_of};
use crate::report::{Spread, heading, number, row, table, take_turns, usage_table};
use crate::settings::text;
use crate::stage::Stage;

pub fn run() {
    let (ours, baseline) = (binary(), text("BASELINE", ""));
    assert!(!baseline.is_empty(), "set EVENTWAIT_BENCH_BASELINE to another eventwait");
    heading("Against the baseline, without persistence");
    table("Workload | events/s | the baseline | ratio of medians | ratio in each turn");
    let mut measured = Vec::new();
    for (name, make) in workloads() {
        let stages = [Stage::new(), Stage::new()];
        let runs = take_turns([
            &mut turns_of(&ours, &[], &stages[0], &make),
            &mut turns_of(&baseline, &[], &stages[1], &make),
        ]);
        let [new, old] = runs.each_ref().map(|runs| Spread::of(runs, Run::rate));
        let each = Spread::of(runs[0].iter().zip(&runs[1]), |(new, old)| new.rate() / old.rate());
        row(format!("{name} | {new} | {old} | {} | {each}", number(new.median() / old.median())));
        measured.extend([name.to_owned(), format!("{name}, the baseline")].into_iter().zip(runs));
    }
    let sets = measured.iter().map(|(name, runs)| (name.clone(), Vec::from_iter(runs)));
    usage_table(&Vec::from_iter(sets));
}
