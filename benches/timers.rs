//! How punctual deadlines are, and what a burst of timers or expiries does to other completions.
//!
//! Run it with `scripts/bench timers`. Each of these is set by `EVENTWAIT_BENCH_<NAME>`:
//!
//! | name | default | meaning |
//! |---|---|---|
//! | `DEADLINES` | 200 | deadlines that fire one by one on an idle service |
//! | `BURST` | 100000 | timers that fall due at once, and held events that expire at once |
//! | `RATE` | 500 | events a second, each of which completes an activity |
//! | `PHASE_SECONDS` | 15 | of each of the three phases; a burst must clear within its own |
//! | `SETUP_SECONDS` | 30 | allowed for loading everything before the first phase |

mod support;

use std::ops::Range;

use support::arrivals::Arrivals;
use support::figures::Durations;
use support::open_loop::Schedule;
use support::time::{Ms, await_clock};
use support::*;

fn main() {
    deadlines_when_idle();
    latency_during_bursts();
}

fn expiring(activity: &str, at: Ms) -> Record {
    let command = register(activity, &[&format!("Never/Comes/{activity}")]);
    Record::command(command.with("deadline", json!({"at": rfc3339(at)})))
}

#[track_caller]
fn assert_expired(completion: &Value, at: Ms) {
    assert_eq!(completion["outcome"], "deadline", "{completion}");
    assert_eq!(completion["completed_at"], rfc3339(at), "{completion}");
}

fn deadlines_when_idle() {
    // A prime, so that deadlines fall at every point of the service's own rhythm.
    const APART: Ms = 97;
    const BAR: Ms = DEFAULT_TOLERANCE + SECOND;
    let count = size("DEADLINES", 200);
    let ns = Namespace::new();
    let _instance = ns.start(&DEFAULTS);
    let arrivals = Arrivals::watch(&ns);

    let first = now() + 2 * SECOND;
    let deadlines = || (0..count).map(|n| (format!("idle-{n}"), first + n * APART));
    ns.send_all(deadlines().map(|(id, at)| expiring(&id, at)));
    await_clock(first + count * APART);

    let arrivals = arrivals.finish(&ns, count as usize);
    let delays = Durations::from_iter(deadlines().map(|(id, at)| {
        assert_expired(&arrivals[&id].json, at);
        arrivals[&id].read_at - at as f64
    }));
    let [min, median, max] = [0, 50, 100].map(|percent| delays.percentile(percent));
    let verdict = if max <= BAR as f64 { "met" } else { "MISSED" };
    println!("From a deadline to reading its completion, when idle ({count} deadlines)");
    println!("  min {min:.0} ms, median {median:.0} ms, max {max:.0} ms");
    println!("  the bar of {BAR} ms, which is the tolerance and a second, is {verdict}\n");
}

fn latency_during_bursts() {
    const WARM_UP: Ms = 2 * SECOND;
    let (burst, rate) = (size("BURST", 100_000), size("RATE", 500));
    let (setup, phase) = (size("SETUP_SECONDS", 30) * SECOND, size("PHASE_SECONDS", 15) * SECOND);
    // Such that the events loaded at the outset expire as the third phase begins.
    let window = format!("{}ms", setup + WARM_UP + 2 * phase - DEFAULT_TOLERANCE);
    let ns = Namespace::new();
    let _instance = ns.start(&[&DEFAULTS[..], &["--event-window", &window]].concat());
    let arrivals = Arrivals::watch(&ns);

    let outset = now();
    let [calm, timers_due, held_due] = [0, 1, 2].map(|n| outset + setup + WARM_UP + n * phase);
    let deadline = timers_due - DEFAULT_TOLERANCE;
    let count = rate * (WARM_UP + 3 * phase) / SECOND;
    let probes = Schedule { start: outset + setup, per_second: rate, count };
    let probe = |n| format!("Probe/Done/{n}");
    let raised = |name: String| Record::event(event(&name)).key(name);
    ns.send_all((0..burst).map(|n| raised(format!("Nobody/Waits/{n}")).at(outset)));
    ns.send_all((0..burst).map(|n| expiring(&format!("timer-{n}"), deadline)));
    ns.send_all((0..count).map(|n| Record::command(register(&probe(n), &[&probe(n)]))));
    ns.settle();
    assert!(now() < probes.start, "loading took too long; raise EVENTWAIT_BENCH_SETUP_SECONDS");

    let mut queues = [("timers3", timers_due + 1), ("held3", outset)]
        .map(|(name, through)| Queue::new(&ns, name, through));
    let (mut firing, expiry) = std::thread::scope(|scope| {
        scope.spawn(|| probes.play(&ns, |n| raised(probe(n))));
        (queues[0].watch_drain(timers_due), queues[1].watch_drain(held_due))
    });

    let arrivals = arrivals.finish(&ns, (burst + count) as usize);
    for timer in (0..burst).map(|n| &arrivals[&format!("timer-{n}")]) {
        assert_expired(&timer.json, deadline);
        firing.end = firing.end.max(timer.read_at);
    }
    for n in 0..count {
        let completion = &arrivals[&probe(n)].json;
        assert_eq!(completion["outcome"], "satisfied", "{completion}");
        assert_eq!(output::name(&completion["events"][0]), probe(n));
    }
    let in_time = firing.end < held_due as f64 && expiry.end < (held_due + phase) as f64;
    assert!(in_time, "a burst outlasted its phase; raise EVENTWAIT_BENCH_PHASE_SECONDS");

    // Only events sent while a burst lasts count for it; the calm after it would flatter it.
    let latencies = |during: &Range<f64>| {
        let sent = (0..count).filter(|&n| during.contains(&probes.time_of(n)));
        Durations::from_iter(sent.map(|n| arrivals[&probe(n)].read_at - probes.time_of(n)))
    };
    let undisturbed = latencies(&(calm as f64..timers_due as f64));
    println!("From an event to reading its completion, at {rate} events a second");
    println!("  {:<28} events   p50 ms   p99 ms   max ms  p50 ratio  p99 ratio", "");
    print_row("undisturbed", &undisturbed, &undisturbed);
    print_row(&format!("{burst} timers fall due"), &latencies(&firing), &undisturbed);
    print_row(&format!("{burst} held events expire"), &latencies(&expiry), &undisturbed);
    for (what, span, due) in [("timers", firing, timers_due), ("held events", expiry, held_due)] {
        let (took, after) = (span.end - span.start, span.end - due as f64);
        println!("  the {what} cleared in {took:.0} ms, ending {after:.0} ms after they fell due");
    }
    println!("  all {} completions are right", arrivals.len());
}

fn print_row(label: &str, latencies: &Durations, undisturbed: &Durations) {
    let [p50, p99, max] = [50, 99, 100].map(|percent| latencies.percentile(percent));
    let (by50, by99) = (p50 / undisturbed.percentile(50), p99 / undisturbed.percentile(99));
    let count = latencies.count();
    println!("  {label:<28} {count:>6} {p50:>8.1} {p99:>8.1} {max:>8.1} {by50:>10.2} {by99:>10.2}");
}

/// The burst's part of one sorted set of every shard. Expiry shows nowhere but in Redis.
struct Queue {
    redis: redis::Connection,
    counts: redis::Pipeline,
    full: u64,
}

impl Queue {
    /// The burst is the entries whose time is no later than `through`.
    fn new(ns: &Namespace, name: &str, through: Ms) -> Self {
        let mut redis = redis::Client::open(servers::redis()).unwrap().get_connection().unwrap();
        let keys: Vec<String> =
            redis::cmd("KEYS").arg(format!("{}:*:{name}", ns.name)).query(&mut redis).unwrap();
        assert!(!keys.is_empty(), "Redis has no `{name}`");
        let mut counts = redis::pipe();
        for key in keys {
            counts.cmd("ZCOUNT").arg(key).arg("-inf").arg(through);
        }
        let mut queue = Self { redis, counts, full: 0 };
        queue.full = queue.left();
        assert!(queue.full > 0, "the burst is not in `{name}`");
        queue
    }

    fn left(&mut self) -> u64 {
        self.counts.query::<Vec<u64>>(&mut self.redis).unwrap().iter().sum()
    }

    /// From when it was last seen full until it was first seen empty.
    fn watch_drain(&mut self, due: Ms) -> Range<f64> {
        await_clock(due);
        let mut start = due as f64;
        wait::until("the burst to clear", || {
            let (asked, left) = (exact_now(), self.left());
            if left == self.full {
                start = asked;
            }
            left == 0
        });
        start..exact_now()
    }
}
