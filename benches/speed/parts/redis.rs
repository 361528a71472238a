//! Redis's CPU over a wait record's life, without persistence, against the floor.

use crate::drain::{Run, drain};
use crate::floor;
use crate::ours::Ours;
use crate::report::{Spread, heading, number, row, table, take_turns, whole};
use crate::servers::{Persistence, RedisServers};
use crate::settings::count;
use crate::side::Side;
use crate::stage::{Input, Stage};
use crate::support::time::{Ms, await_clock};
use crate::support::wait::TIMEOUT;
use crate::support::{DEFAULT_TOLERANCE, SECOND, now};
use crate::usage::{Meter, Role, goes_quiet};
use crate::workload::{Maker, Workload};

pub fn run() {
    let workload = Maker::new().all(count("REDIS_ACTIVITIES", 100_000));
    let records = workload.wait_records();
    let mut longest = 0;
    let mut timed = || {
        let started = now();
        let run = live(&Stage::new(), &workload, &[]).0;
        longest = longest.max(now() - started);
        run
    };
    let [life, floor] =
        take_turns([&mut timed, &mut || floor::drain_fresh(&workload, Persistence::None)]).map(
            |runs| Spread::of(runs, |run| run.usage.cpu(&[Role::Redis]) * 1e6 / records as f64),
        );

    heading(&format!("Redis's CPU for each of {} wait records", whole(records)));
    table("Register, match and close, µs | floor, µs | ratio");
    row(format!("{life} | {floor} | {}×", number(life.median() / floor.median())));
    let later = match age_out(&workload, longest * 3 / 2 + SECOND) {
        Some(seconds) => number(seconds * 1e6 / records as f64) + " µs for each record",
        None => "not measured, as it began before the backlog had drained".to_owned(),
    };
    println!("\nLater, expiring the events and forgetting the activities: {later}.");
}

/// Also gives the service as the run left it, and the bytes that its Redis began with.
fn live<'a>(stage: &'a Stage, workload: &Workload, flags: &[&str]) -> (Run, Ours<'a>, f64) {
    let backlog = stage.load(workload, &Input::BOTH);
    let mut ours = Ours::on(stage, RedisServers::single(Persistence::None), 1, flags);
    let empty = ours.redis.stored_bytes();
    (drain(&mut ours, workload, &backlog), ours, empty)
}

/// Redis's CPU seconds to drop what a run leaves, when that is kept only for `keep`.
fn age_out(workload: &Workload, keep: Ms) -> Option<f64> {
    let (stage, started, span) = (Stage::new(), now(), format!("{keep}ms"));
    let (_, ours, empty) = live(&stage, workload, &["--event-window", &span, "--history", &span]);
    let (ended, full) = (now(), ours.redis.stored_bytes());
    if ended > started + keep {
        return None;
    }
    await_clock(started + keep);
    let meter = Meter::start(ours.processes());
    await_clock(ended + keep + DEFAULT_TOLERANCE);
    assert!(goes_quiet(ours.processes(), TIMEOUT), "the service never came to rest");
    let usage = meter.read();
    let left = ours.redis.stored_bytes() - empty;
    assert!(left < (full - empty) / 4.0, "Redis still has {left} bytes; raise the size");
    Some(usage.cpu(&[Role::Redis]))
}
