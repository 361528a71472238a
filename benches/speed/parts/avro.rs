//! Events in Avro, in a registry's framing, against the same events in JSON.

use super::backlog::workloads;
use crate::drain::Run;
use crate::ours::{binary, turns_of};
use crate::report::{Bar, Spread, heading, row, table, take_turns, usage_table};
use crate::stage::Stage;
use crate::support::avro::event_schema;
use crate::support::http_server::HttpServer;
use crate::workload::Workload;

const BAR: Bar = Bar::new(0.8, 1.0, "×");

pub fn run() {
    let (binary, registry) = (binary(), HttpServer::start(None, |_| event_schema()));
    let flags = ["--schema-registry", &registry.url];
    heading("Avro against JSON, without persistence");
    table("Workload | Avro, events/s | JSON | against JSON | bar");
    let mut measured = Vec::new();
    for (name, make) in workloads().filter(|(name, _)| ["all", "unmatched"].contains(name)) {
        let stages = [Stage::new(), Stage::new()];
        let runs = take_turns([
            &mut turns_of(&binary, &flags, &stages[0], |maker| Workload {
                is_avro: true,
                ..make(maker)
            }),
            &mut turns_of(&binary, &[], &stages[1], &make),
        ]);
        let [avro, json] = runs.each_ref().map(|runs| Spread::of(runs, Run::rate));
        row(format!("{name} | {avro} | {json} | {}", BAR.judge(avro.median() / json.median())));
        measured.extend(
            ["Avro", "JSON"].map(|format| format!("{name}, {format}")).into_iter().zip(runs),
        );
    }
    let sets = measured.iter().map(|(name, runs)| (name.clone(), Vec::from_iter(runs)));
    usage_table(&Vec::from_iter(sets));
}
