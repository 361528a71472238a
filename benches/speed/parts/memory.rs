//! What each thing takes in Redis, and the service's own peak.

use crate::drain::{Run, drain};
use crate::ours::{self, Ours};
use crate::report::{Bar, heading, number, row, table, whole};
use crate::settings::count;
use crate::stage::{Input, Stage};
use crate::usage::Role;
use crate::workload::{Maker, Workload};

const RECORD_BAR: Bar = Bar::new(400.0, 200.0, " B");
const PEAK_BAR: Bar = Bar::new(256.0, 64.0, " MiB");

pub fn run() {
    let waiting = Maker::new().waiting(count("WAITING", 1_000_000).div_ceil(3));
    let (held, activities) = (count("HELD", 200_000), count("MEMORY_ACTIVITIES", 50_000));
    heading("Memory");
    table("In Redis | how many | each | bar");
    let records = waiting.wait_records();
    let each = RECORD_BAR.judge(stored_by(&waiting).0 / records as f64);
    row(format!("a waiting record | {} | {each}", whole(records)));

    let [plain, with_id] = [false, true].map(|events_have_ids| {
        stored_by(&Workload { events_have_ids, ..Maker::new().strays(held) }).0 / held as f64
    });
    let (bytes, small) = stored_by(&Maker::new().all(activities));
    let completed = (bytes - plain * small.events as f64) / activities as f64;
    for (what, many, each) in [
        ("a held event", held, plain),
        ("a held event with an id of 36 characters", held, with_id),
        ("a completed activity of three records, less its held events", activities, completed),
    ] {
        row(format!("{what} | {} | {} B | ", whole(many), number(each)));
    }

    table("Events in the backlog | the service's peak | bar");
    for run in [small, ours::drain_fresh(&Maker::new().all(10 * activities))] {
        row(format!("{} | {}", whole(run.events), PEAK_BAR.judge(run.usage.peak(Role::Service))));
    }
}

/// The bytes that the workload adds to a fresh Redis.
fn stored_by(workload: &Workload) -> (f64, Run) {
    let stage = Stage::new();
    let backlog = stage.load(workload, &Input::BOTH);
    let mut ours = Ours::start(&stage);
    let empty = ours.stored_bytes();
    let run = drain(&mut ours, workload, &backlog);
    (ours.stored_bytes() - empty, run)
}
