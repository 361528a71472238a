//! What a namespace costs with activities waiting and no input: CPU, and calls to the store.

use std::time::{Duration, Instant};

use crate::drain::drain;
use crate::ours::Ours;
use crate::report::{Bar, heading, number, row, table};
use crate::servers::{Persistence, RedisServers};
use crate::settings::count;
use crate::side::Side;
use crate::stage::{Input, Stage};
use crate::usage::Role::{self, Broker, Redis, Service};
use crate::usage::{Meter, Usage, settle};
use crate::workload::Maker;

const BAR: Bar = Bar::new(3.0, 1.0, "%");
const MANY_SHARDS: &str = "256";

pub fn run() {
    let seconds = count("IDLE_SECONDS", 20);
    let (usage, _, elapsed) = idle(seconds, 1, &[]);
    let share = |roles: &[Role]| 100.0 * usage.cpu(roles) / elapsed;
    let [service, redis, broker] = [Service, Redis, Broker].map(|role| number(share(&[role])));
    heading(&format!("Idle for {seconds} s, as a share of a core"));
    table("Service | Redis | together | bar | the broker, in all");
    row(format!("{service}% | {redis}% | {} | {broker}%", BAR.judge(share(&[Service, Redis]))));

    let instances = count("IDLE_INSTANCES", 4);
    let [one, many] = [1, instances].map(|instances| {
        let (_, scripts, elapsed) = idle(seconds, instances, &["--shards", MANY_SHARDS]);
        scripts / elapsed
    });
    table(&format!(
        "Scripts a second with {MANY_SHARDS} shards: one instance | {instances} | ratio"
    ));
    row(format!("{} | {} | {}×", number(one), number(many), number(many / one)));
}

/// The usage, the scripts that Redis ran, and the seconds that those are for.
fn idle(seconds: usize, instances: usize, flags: &[&str]) -> (Usage, f64, f64) {
    // An instance that has never worked has no offsets to keep, and might look idler than it is.
    let (stage, workload) = (Stage::new(), Maker::new().all(1000));
    let mut ours = Ours::on(&stage, RedisServers::single(Persistence::None), instances, flags);
    drain(&mut ours, &workload, &stage.load(&workload, &Input::BOTH));
    settle(ours.processes());
    let scripts = || {
        let stats: redis::InfoDict = ours.redis.nodes[0].query("INFO commandstats");
        let calls: String = stats.get("cmdstat_evalsha").unwrap();
        calls.split([',', '=']).nth(1).unwrap().parse::<f64>().unwrap()
    };
    let (meter, before, start) = (Meter::start(ours.processes()), scripts(), Instant::now());
    std::thread::sleep(Duration::from_secs(seconds as u64));
    (meter.read(), scripts() - before, start.elapsed().as_secs_f64())
}
