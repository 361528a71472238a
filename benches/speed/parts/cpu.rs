//! The service alone on each backlog, which is the run to profile.

use super::backlog::workloads;
use crate::drain::Run;
use crate::ours;
use crate::report::{Spread, heading, take_turns, usage_table};
use crate::servers::Persistence;
use crate::workload::Maker;

pub fn run() {
    heading("The service alone, without persistence");
    for (name, make) in workloads() {
        let workload = make(&mut Maker::new());
        let [runs] = take_turns([&mut || ours::drain_fresh(&workload, Persistence::None)]);
        let name = format!("{name}, at {} events/s", Spread::of(&runs, Run::rate));
        usage_table(&[(name, Vec::from_iter(&runs))]);
    }
}
