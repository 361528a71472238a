//! What each thing takes in Redis, and the service's own peak.

use crate::drain::{Run, drain, register};
use crate::ours::{self, Ours};
use crate::report::{Bar, heading, number, row, table, whole};
use crate::servers::{Persistence, RedisServers};
use crate::settings::count;
use crate::stage::{Input, Stage};
use crate::support::wait;
use crate::usage::Role;
use crate::workload::{Maker, Workload};

const RECORD_BAR: Bar = Bar::new(150.0, 100.0, " B");
const COMPLETED_BAR: Bar = Bar::new(160.0, 80.0, " B");
const ID_BAR: Bar = Bar::new(220.0, 120.0, " B");
const LARGE_BAR: Bar = Bar::new(400.0, 120.0, " B");
const SHARED_BAR: Bar = Bar::new(10.0, 2.0, " MB");
const PEAK_BAR: Bar = Bar::new(256.0, 64.0, " MiB");

pub fn run() {
    let waiting = Maker::new().waiting(count("WAITING", 1_000_000).div_ceil(3));
    let (held, activities) = (count("HELD", 200_000), count("MEMORY_ACTIVITIES", 50_000));
    heading("Memory");
    table("In Redis | how many | each | bar");
    let show =
        |what: &str, many: usize, cells: String| row(format!("{what} | {} | {cells}", whole(many)));
    let records = waiting.wait_records();
    show("a waiting record", records, RECORD_BAR.judge(stored_by(&waiting).0 / records as f64));

    let each_held = |events_have_ids, large_data| {
        stored_by(&Workload { events_have_ids, large_data, ..Maker::new().strays(held) }).0
            / held as f64
    };
    let plain = each_held(false, None);
    show("a held event", held, format!("{} B | ", number(plain)));
    show("the same with an id of 36 characters", held, ID_BAR.judge(each_held(true, None)));
    show(
        "the same with 4 KiB of data",
        held,
        LARGE_BAR.judge(each_held(true, Some(data(4 << 10)))),
    );

    let (bytes, small) = stored_by(&Maker::new().all(activities));
    let recent = (bytes - small.events as f64 * plain) / activities as f64;
    let what = "a completed activity of three records";
    show(what, activities, COMPLETED_BAR.judge(history_of(activities) / activities as f64));
    let what = "the same while its events are held, less those events";
    show(what, activities, format!("{} B | ", number(recent)));

    let sharing = count("SHARING", 20_000);
    for (state, own) in [("waiting", 1), ("completed", 0)] {
        let large_data = Some(data(60 << 10));
        let workload = Workload { large_data, ..Maker::new().one_event(sharing, own) };
        let what = format!("one event of 60 KiB, for all the {state} activities that it reached");
        show(&what, sharing, SHARED_BAR.judge(added_by_events(&workload) / 1e6));
    }

    table("Events in the backlog | the service's peak | bar");
    for run in [small, ours::drain_fresh(&Maker::new().all(10 * activities), Persistence::None)] {
        row(format!("{} | {}", whole(run.events), PEAK_BAR.judge(run.usage.peak(Role::Service))));
    }
}

/// A JSON string of that many bytes.
fn data(size: usize) -> String {
    format!("\"{}\"", String::from_iter((2..size).map(|_| fastrand::alphanumeric())))
}

/// The bytes that the workload adds to a fresh Redis.
fn stored_by(workload: &Workload) -> (f64, Run) {
    let stage = Stage::new();
    let backlog = stage.load(workload, &Input::BOTH);
    let mut ours = Ours::start(&stage, Persistence::None);
    let empty = ours.redis.stored_bytes();
    let run = drain(&mut ours, workload, &backlog);
    (ours.redis.stored_bytes() - empty, run)
}

/// The bytes that completed activities keep for the history period, after their events have expired.
fn history_of(activities: usize) -> f64 {
    let (stage, mut workload) = (Stage::new(), Maker::new().all(activities));
    // Those that do not complete would keep their keys.
    workload.activities.truncate(activities);
    let backlog = stage.load(&workload, &Input::BOTH);
    let redis = RedisServers::single(Persistence::None);
    let mut ours = Ours::on(&stage, redis, 1, &["--event-window", "1s"]);
    let empty = ours.redis.stored_bytes();
    drain(&mut ours, &workload, &backlog);
    wait::until("the events to expire", || {
        ours.redis.nodes[0].query::<Vec<String>>("KEYS *:keys*").is_empty()
    });
    ours.redis.stored_bytes() - empty
}

/// The bytes that the workload's events add, once its activities are registered.
fn added_by_events(workload: &Workload) -> f64 {
    let stage = Stage::new();
    let mut ours = Ours::start(&stage, Persistence::None);
    register(&mut ours, workload, &stage.load(workload, &[Input::Commands]));
    let before = ours.redis.stored_bytes();
    drain(&mut ours, workload, &stage.load(workload, &[Input::Events]));
    ours.redis.stored_bytes() - before
}
