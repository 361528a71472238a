//! The service against the Kafka Streams application in `benches/peer`, and against a floor.
//!
//! Run it with `scripts/bench speed [PART...]`, on Linux. The parts are `backlog`, `conditions`, `avro`,
//! `latency`, `redis`, `memory`, `size`, `growth`, `idle` and `cluster`, and `cpu`, `baseline` and `tune`, which
//! run only by name.
//! Each of these is set by `EVENTWAIT_BENCH_<NAME>`:
//!
//! | name | default | meaning |
//! |---|---|---|
//! | `BINARY` | this build | the eventwait to measure |
//! | `BASELINE` | none | another eventwait, with which `baseline` compares it |
//! | `RUNS` | 3 | of each measurement that is given as a median |
//! | `WARM_UP` | 150000 | activities in the untimed backlog that warms the broker, and the peer |
//! | `WORKLOADS` | all five | a list from `all`, `any`, `unmatched`, `fan-in` and `hot-key` |
//! | `ACTIVITIES` | 200000 | in the backlog of `all` |
//! | `EVENTS` | 150000 | in each other backlog |
//! | `HEARTBEATS` | 1000000 | the most that one activity sees, for `conditions` |
//! | `RATE` | 5000 | events a second, for latency |
//! | `SECONDS` | 10 | of one run at that rate, after three that are dropped |
//! | `PEER_THROUGHPUT_COMMIT_MS`, `PEER_THROUGHPUT_THREADS` | 200, 2 | the peer, for backlogs |
//! | `PEER_LATENCY_COMMIT_MS`, `PEER_LATENCY_THREADS` | 5, 2 | the peer, for latency |
//! | `TUNE_THROUGHPUT_COMMIT_MS` | 50,200,1000 | the intervals that `tune` tries for backlogs |
//! | `TUNE_LATENCY_COMMIT_MS` | 1,5,15,30 | and for latency |
//! | `TUNE_THREADS` | 1,2,3 | and the threads, for both |
//! | `TUNE_ACTIVITIES`, `TUNE_SECONDS` | 100000, 8 | the size of its runs |
//! | `REDIS_ACTIVITIES` | 100000 | for `redis` |
//! | `WAITING` | 1000000 | wait records, for `memory`; `size` has that, and ten times as many |
//! | `HELD` | 200000 | events, for the bytes of each |
//! | `MEMORY_ACTIVITIES` | 50000 | in the smaller backlog of `memory` |
//! | `SHARING` | 20000 | activities that one large event reaches, for `memory` |
//! | `SIZE_EVENTS` | 300000 | timed by `size` |
//! | `FAN_IN`, `HOT_KEY` | 5000, 20000 | the smaller sizes of `growth` |
//! | `IDLE_SECONDS` | 20 | for `idle` |
//! | `IDLE_INSTANCES` | 4 | whose store calls `idle` compares with those of one |
//! | `CLUSTER_ACTIVITIES` | 100000 | for `cluster` |
//! | `CLUSTER_PARTITIONS` | 12 | of its topics; three instances cannot share eight evenly |

#[allow(dead_code, reason = "each benchmark uses a part of it")]
#[path = "../support/mod.rs"]
mod support;

mod check;
mod drain;
mod feed;
mod floor;
mod offsets;
mod ours;
mod paced;
mod parts;
mod peer;
mod report;
mod servers;
mod settings;
mod side;
mod stage;
mod usage;
mod workload;

use std::time::Instant;

const PARTS: [(&str, fn()); 13] = [
    ("backlog", parts::backlog::run),
    ("conditions", parts::conditions::run),
    ("avro", parts::avro::run),
    ("latency", parts::latency::run),
    ("redis", parts::redis::run),
    ("memory", parts::memory::run),
    ("size", parts::size::run),
    ("growth", parts::growth::run),
    ("idle", parts::idle::run),
    ("cluster", parts::cluster::run),
    ("cpu", parts::cpu::run),
    ("baseline", parts::baseline::run),
    ("tune", parts::tune::run),
];

fn main() {
    if let [_, first, brokers, redis, namespace] = &Vec::from_iter(std::env::args())[..]
        && first == floor::ARGUMENT
    {
        floor::program::run(brokers, redis, namespace);
    }
    let usual = PARTS.map(|(name, _)| name).join(" ").replace("cpu baseline tune", "");
    let parts = settings::chosen("PARTS", &usual, &PARTS);
    // Untimed, so that the broker has compiled what it will run.
    ours::drain_fresh(&workload::warm_up(), servers::Persistence::None);
    for (name, run) in parts {
        let started = Instant::now();
        run();
        eprintln!("({name} took {:.0} s)", started.elapsed().as_secs_f64());
    }
}
