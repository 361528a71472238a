//! The time from an event to reading its completion, at a fixed rate of events.

use std::collections::HashMap;
use std::time::Duration;

use crate::check::check;
use crate::drain::{Progress, Run, register};
use crate::feed::Feed;
use crate::servers::RedisServers;
use crate::settings::count;
use crate::side::Side;
use crate::stage::Input;
use crate::support::arrivals::Arrivals;
use crate::support::figures::Durations;
use crate::support::open_loop::Schedule;
use crate::support::{SECOND, exact_now, now};
use crate::usage::{Meter, settle};
use crate::workload::Maker;

const DROPPED_SECONDS: usize = 3;
/// The events of one activity are at most about this many places apart.
const HORIZON: usize = 500;

pub struct Latency {
    pub delays: Durations,
    /// Of the whole run, with the seconds that were dropped.
    pub run: Run,
}

pub fn rate() -> usize {
    count("RATE", 5000)
}

pub fn measure(side: &mut dyn Side, seconds: usize) -> Latency {
    let workload = Maker::new().steady(rate() * (DROPPED_SECONDS + seconds) / 3, HORIZON);
    let (completing, events) = (workload.completing(), workload.events.len());
    let registrations = side.stage().load(&workload, &[Input::Commands]);
    register(side, &workload, &registrations);

    let stage = side.stage();
    let from = stage.ends("completions");
    let (arrivals, feed) = (Arrivals::watch(&stage.ns), Feed::new(&stage.ns, 1));
    settle(side.processes());
    let meter = Meter::start(side.processes());
    let schedule = Schedule { start: now() + 50, per_second: rate() as i64, count: events as i64 };
    let ends = stage.produce(&feed, Input::Events, events, |number| {
        // One sleep for several records, which keeps the load cheap.
        while exact_now() < schedule.time_of(number as i64) {
            std::thread::sleep(Duration::from_millis(1));
        }
        if number == (events + DROPPED_SECONDS * rate()) / 2 {
            side.redis().into_iter().for_each(RedisServers::start_snapshot);
        }
        feed.raise(&workload, number);
    });
    let progress = Progress::follow(side, &ends, &from, &workload, &completing, None);
    let run = Run { seconds: events as f64 / rate() as f64, events, usage: meter.read() };
    check(stage, &from, &completing, workload.data());
    assert!(progress.finished, "the completions are right, but the side never came to rest");

    let arrivals = arrivals.first(completing.len());
    let places: HashMap<_, _> = workload.events.iter().zip(0..).collect();
    let counted_from = (schedule.start + DROPPED_SECONDS as i64 * SECOND) as f64;
    let delays = completing.iter().filter_map(|activity| {
        let sent = schedule.time_of(activity.keys.iter().map(|key| places[key]).max()?);
        (sent >= counted_from).then(|| arrivals[&activity.id()].read_at - sent)
    });
    Latency { delays: delays.collect(), run }
}
