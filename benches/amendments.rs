//! Whether amending and labels cost what the change does, and not what the activity or the store does.
//!
//! Run it with `scripts/bench amendments`. Each of these is set by `EVENTWAIT_BENCH_<NAME>`:
//!
//! | name | default | meaning |
//! |---|---|---|
//! | `RECORDS` | 50000 | in the large activity; the small one has a hundredth of that |
//! | `REQUESTS` | 100 | amendments of each activity, and searches in each round |
//! | `FEW`, `MANY` | 1000, 1000000 | labelled activities in the two rounds of searches |
//! | `CANCELLED` | 100000 | of those, which one command cancels |
//! | `RATE` | 200 | events a second meanwhile, each of which completes an activity |

#[allow(dead_code, reason = "each benchmark uses a part of it")]
mod support;

use support::arrivals::Arrivals;
use support::figures::Durations;
use support::open_loop::Schedule;
use support::private_redis::PrivateRedis;
use support::*;

fn main() {
    amending();
    labels();
}

fn amending() {
    let (large, requests) = (size("RECORDS", 50_000), size("REQUESTS", 100));
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let instance = ns.start(&[&DEFAULTS[..], &["--redis", &redis.url(None)]].concat());
    let api = instance.api();
    let traffic = || {
        ["input", "output"].map(|way| redis.info::<i64>(&format!("total_net_{way}_bytes")).unwrap())
    };

    println!("One amendment at a time, which adds two records and removes one");
    for records in [large / 100, large] {
        let id = format!("case-{records}");
        let name = |n| format!("Child/Approve/{}", 100 * records + n);
        let keys = Value::from_iter((0..records).map(|n| 100 * records + n));
        let all = json!({"event_class": "Child", "event_type": "Approve", "match_keys": keys});
        ns.command(register(&id, &[]).with("events", [all]));
        ns.settle();
        let (before, path) = (traffic(), format!("/v1/activities?prefix={id}&limit=1"));
        let times = Durations::from_iter((0..requests).map(|n| {
            let added = [2 * n, 2 * n + 1].map(|more| event(&name(records + more)));
            let change =
                amend(&id, &n.to_string()).with("add", added).with("remove", [event(&name(n))]);
            let started = exact_now();
            ns.command(change);
            while api.get(&path)["activities"][0]["need"] != records + n + 1 {
                assert!(exact_now() - started < 60_000.0, "the amendment was not applied");
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            exact_now() - started
        }));
        let [into, from] = [0, 1].map(|way| (traffic()[way] - before[way]) / requests);
        let median = times.percentile(50);
        println!(
            "  {records:>6} records: p50 {median:.0} ms; {into} bytes into Redis and {from} out, with all else"
        );
    }
}

fn labels() {
    let (few, many, cancelled) =
        (size("FEW", 1000), size("MANY", 1_000_000), size("CANCELLED", 100_000));
    let (requests, rate) = (size("REQUESTS", 100), size("RATE", 200));
    let ns = Namespace::new();
    let instance = ns.start(&DEFAULTS);
    let api = instance.api();
    let order = |n: i64| {
        let labels = json!({"customer": n / 10, "region": n % (many / cancelled)});
        Record::command(
            register(&format!("order-{n}"), &[&format!("Pay/Done/{n}")]).with("labels", labels),
        )
    };

    println!("Finding a customer's ten activities");
    for new in [0..few, few..many] {
        for first in new.clone().step_by(50_000) {
            ns.send_all((first..new.end.min(first + 50_000)).map(order));
        }
        wait::until("all to be counted", || api.get("/v1/status")["waiting"] == new.end);
        ns.settle();
        let times = Durations::from_iter((0..requests).map(|_| {
            let (started, customer) = (exact_now(), fastrand::i64(0..new.end / 10));
            let page = api.get(&format!("/v1/activities?label=customer={customer}"));
            assert_eq!(page["activities"].as_array().unwrap().len(), 10);
            exact_now() - started
        }));
        println!("  among {:>7}: p50 {:.2} ms", new.end, times.percentile(50));
    }

    const CALM: i64 = 5 * SECOND;
    let (count, probe) = (rate * 4 * CALM / SECOND, |n| format!("Probe/Done/{n}"));
    ns.send_all((0..count).map(|n| Record::command(register(&probe(n), &[&probe(n)]))));
    ns.settle();
    let (arrivals, probes) =
        (Arrivals::watch(&ns), Schedule { start: now() + SECOND, per_second: rate, count });
    let sent = std::thread::scope(|scope| {
        scope.spawn(|| probes.play(&ns, |n| Record::event(event(&probe(n))).key(probe(n))));
        time::await_clock(probes.start + CALM);
        ns.command(json!({"command": "cancel", "labels": {"region": 0}})).time as f64
    });
    let arrivals = arrivals.finish(&ns, (count + cancelled) as usize);
    let orders =
        (0..many).step_by((many / cancelled) as usize).map(|n| &arrivals[&format!("order-{n}")]);
    let ends = Durations::from_iter(
        orders.inspect(|one| assert_eq!(one.json["outcome"], "cancelled")).map(|one| one.read_at),
    );
    let [first, last] = [0, 100].map(|percent| ends.percentile(percent));
    println!(
        "Cancelling {cancelled} by label: from {:.1} to {:.1} s after the command",
        (first - sent) / 1000.0,
        (last - sent) / 1000.0
    );
    for (name, during) in [("before", probes.start as f64..sent), ("meanwhile", first..last)] {
        let own = (0..count).filter(|&n| during.contains(&probes.time_of(n)));
        let times =
            Durations::from_iter(own.map(|n| arrivals[&probe(n)].read_at - probes.time_of(n)));
        println!(
            "  other completions {name}: p50 {:.0} ms, p99 {:.0} ms",
            times.percentile(50),
            times.percentile(99)
        );
    }
}
