//! The CPU of an instance and its Redis, with activities waiting and no input.

use std::time::{Duration, Instant};

use crate::drain::drain;
use crate::ours::Ours;
use crate::report::{Bar, heading, number, row, table};
use crate::settings::count;
use crate::side::Side;
use crate::stage::{Input, Stage};
use crate::usage::Role::{self, Broker, Redis, Service};
use crate::usage::{Meter, settle};
use crate::workload::Maker;

const BAR: Bar = Bar::new(3.0, 1.0, "%");

pub fn run() {
    let seconds = count("IDLE_SECONDS", 20);
    // An instance that has never worked has no offsets to keep, and might look idler than it is.
    let (stage, workload) = (Stage::new(), Maker::new().all(1000));
    let mut ours = Ours::start(&stage);
    drain(&mut ours, &workload, &stage.load(&workload, &Input::BOTH));
    settle(ours.processes());
    let (meter, start) = (Meter::start(ours.processes()), Instant::now());
    std::thread::sleep(Duration::from_secs(seconds as u64));
    let (usage, elapsed) = (meter.read(), start.elapsed().as_secs_f64());

    let share = |roles: &[Role]| 100.0 * usage.cpu(roles) / elapsed;
    let [service, redis, broker] = [Service, Redis, Broker].map(|role| number(share(&[role])));
    heading(&format!("Idle for {seconds} s, as a share of a core"));
    table("Service | Redis | together | bar | the broker, in all");
    row(format!("{service}% | {redis}% | {} | {broker}%", BAR.judge(share(&[Service, Redis]))));
}
