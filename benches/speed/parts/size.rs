//! Whether events slow down when ten times as many records wait.

use crate::drain::{Run, drain, register};
use crate::ours::Ours;
use crate::report::{Bar, Spread, heading, row, table, usage_table, whole};
use crate::servers::Persistence;
use crate::settings::{count, runs};
use crate::stage::{Input, Stage};
use crate::workload::{Maker, Workload};

const BAR: Bar = Bar::new(0.8, 0.95, "×");
/// Registrations in one backlog, which bounds the time for which one gate is shut.
const AT_ONCE: usize = 500_000;

pub fn run() {
    let (fewer, events) = (count("WAITING", 1_000_000), count("SIZE_EVENTS", 300_000));
    let (sizes, stages) = ([fewer, 10 * fewer], [Stage::new(), Stage::new()]);
    let mut maker = Maker::new();
    let mut stores = [0, 1].map(|n| {
        let mut ours = Ours::start(&stages[n], Persistence::None);
        // Each run registers the rest, which its events then complete.
        let activities = sizes[n].saturating_sub(events) / 3;
        while ours.left_waiting < activities {
            let waiting = maker.waiting(AT_ONCE.min(activities - ours.left_waiting));
            register(&mut ours, &waiting, &stages[n].load(&waiting, &[Input::Commands]));
            ours.left_waiting += waiting.activities.len();
        }
        ours
    });
    let rounds = Vec::from_iter((0..runs()).map(|_| {
        let workload = maker.all(events / 3);
        [0, 1].map(|n| time_events(&mut stores[n], &stages[n], &workload))
    }));

    heading(&format!("{} events, by how many records wait", whole(events)));
    let sets = [0, 1].map(|n| {
        (format!("{} waiting", whole(sizes[n])), Vec::from_iter(rounds.iter().map(|runs| &runs[n])))
    });
    let [few, many] = sets.each_ref().map(|(_, runs)| Spread::of(runs, |run| run.rate()));
    table(&format!("{}, events/s | {}, events/s | ratio | bar", sets[0].0, sets[1].0));
    row(format!("{few} | {many} | {}", BAR.judge(many.median() / few.median())));
    usage_table(&sets);
}

fn time_events(ours: &mut Ours, stage: &Stage, workload: &Workload) -> Run {
    register(ours, workload, &stage.load(workload, &[Input::Commands]));
    let run = drain(ours, workload, &stage.load(workload, &[Input::Events]));
    ours.left_waiting += workload.activities.len() - workload.completing().len();
    run
}
