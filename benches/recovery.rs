//! Whether the time and memory of a rebuild follow the size of the loss, and not of the history.
//!
//! Run it with `scripts/bench recovery`. Each of these is set by `EVENTWAIT_BENCH_<NAME>`:
//!
//! | name | default | meaning |
//! |---|---|---|
//! | `HISTORY` | 30000 | activities completed before the snapshot; the second round has ten times as many |
//! | `LOSS` | 20000 | activities registered after it, of which half complete |
//! | `RUNS` | 3 | rebuilds from each snapshot |

#[allow(dead_code, reason = "each benchmark uses a part of it")]
mod support;

use std::time::{Duration, Instant};

use support::figures::Durations;
use support::private_redis::PrivateRedis;
use support::*;

/// Registers `count` activities, and completes one in every `step`.
fn play(ns: &Namespace, label: &str, count: i64, step: usize) {
    for first in (0..count).step_by(20_000) {
        let numbers = first..count.min(first + 20_000);
        let name = |n| format!("Pay/Done/{label}{n}");
        ns.send_all(
            numbers.clone().map(|n| Record::command(register(&format!("{label}{n}"), &[&name(n)]))),
        );
        ns.send_all(numbers.step_by(step).map(|n| Record::event(event(&name(n)))));
        ns.settle();
    }
}

fn peak_mib(process_id: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}

/// The median seconds and MiB of a rebuild.
fn measure(history: i64, loss: i64) -> [f64; 2] {
    let (ns, mut redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let url = redis.url(None);
    let flags = [&DEFAULTS[..], &["--redis", &url]].concat();
    let instance = ns.start(&flags);
    play(&ns, "old-", history, 1);
    let snapshot = redis.snapshot();
    play(&ns, "new-", loss, 2);
    instance.stop();

    let rebuild = |_| {
        redis.restore(&snapshot);
        let (began, mut peak) = (Instant::now(), 0.0);
        let mut process = rebuild::spawn(&ns, &flags);
        while !process.has_exited() {
            peak = peak_mib(process.id()).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(10));
        }
        let (seconds, summary) = (began.elapsed().as_secs_f64(), rebuild::finish(process).stdout());
        assert!(summary.contains(&format!(" {} activities are waiting", loss / 2)), "{summary}");
        (seconds, peak)
    };
    let (seconds, peaks): (Vec<_>, Vec<_>) = (0..size("RUNS", 3)).map(rebuild).unzip();
    [seconds, peaks].map(|figures| Durations::from_iter(figures).percentile(50))
}

fn main() {
    let (history, loss) = (size("HISTORY", 30_000), size("LOSS", 20_000));
    let [short, long] = [history, 10 * history].map(|history| {
        let [seconds, mib] = measure(history, loss);
        println!("a loss of {loss} after a history of {history}: {seconds:.2} s, {mib:.0} MiB");
        [seconds, mib]
    });
    println!(
        "ten times the history: {:.2} times as long, {:.2} times the memory",
        long[0] / short[0],
        long[1] / short[1]
    );
}
