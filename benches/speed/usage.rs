//! The CPU time and peak memory of processes, from `/proc`.

use std::fs;
use std::time::{Duration, Instant};

use crate::settings::count;

/// The unit of `/proc/PID/stat`, which is the same on all of Linux's common architectures.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Service,
    Redis,
    Jvm,
    Broker,
    /// This benchmark.
    Load,
}

impl Role {
    /// All that a side costs.
    pub const TOTAL: [Self; 4] = [Self::Service, Self::Redis, Self::Jvm, Self::Broker];
}

pub type Processes = Vec<(Role, u32)>;

pub struct Meter(Vec<(Role, u32, f64)>);

/// For each process: its role, seconds of CPU, and peak resident MiB.
pub struct Usage(Vec<(Role, f64, f64)>);

impl Meter {
    /// Measures these processes, the broker and the benchmark itself, from now.
    pub fn start(processes: Processes) -> Self {
        let start = |(role, pid)| {
            // Brings the peak down to what is resident now.
            fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
            (role, pid, cpu_seconds(pid))
        };
        Self(with_shared(processes).into_iter().map(start).collect())
    }

    pub fn read(&self) -> Usage {
        let read = |&(role, pid, before)| (role, cpu_seconds(pid) - before, peak_mib(pid));
        Usage(self.0.iter().map(read).collect())
    }
}

impl Usage {
    /// The CPU seconds of each process in a role.
    pub fn each(&self, role: Role) -> Vec<f64> {
        self.0.iter().filter(|process| process.0 == role).map(|process| process.1).collect()
    }

    pub fn cpu(&self, roles: &[Role]) -> f64 {
        roles.iter().flat_map(|&role| self.each(role)).sum()
    }

    pub fn peak(&self, role: Role) -> f64 {
        self.0.iter().filter(|process| process.0 == role).map(|process| process.2).sum()
    }
}

/// Waits for the broker to finish what earlier runs left it, such as deleting and compiling.
pub fn await_quiet_broker() {
    if !goes_quiet(Processes::new(), Duration::from_secs(10)) {
        eprintln!("the broker did not go quiet; going on");
    }
}

/// Lets a side finish starting. The wait is short, since one that polls eagerly is never quiet.
pub fn settle(processes: Processes) {
    goes_quiet(processes, Duration::from_secs(1));
}

/// Whether these processes and the broker fall below a quarter of a core within `timeout`.
pub fn goes_quiet(processes: Processes, timeout: Duration) -> bool {
    const SPAN: Duration = Duration::from_millis(200);
    let (processes, start) = (with_shared(processes), Instant::now());
    let total = || processes.iter().map(|&(_, pid)| cpu_seconds(pid)).sum::<f64>();
    while start.elapsed() < timeout {
        let before = total();
        std::thread::sleep(SPAN);
        if total() - before < SPAN.as_secs_f64() / 4.0 {
            return true;
        }
    }
    false
}

fn with_shared(mut processes: Processes) -> Processes {
    let broker = count("KAFKA_PID", 0) as u32;
    assert!(broker != 0, "EVENTWAIT_BENCH_KAFKA_PID is not set; run `scripts/bench speed`");
    processes.extend([(Role::Broker, broker), (Role::Load, std::process::id())]);
    processes
}

/// With that of its children that have ended, such as Redis's rewrites.
fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    let times = Vec::from_iter(fields.map(|ticks| ticks.parse::<f64>().unwrap() / TICKS_A_SECOND));
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().filter_map(|thread| {
        let schedstat = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        schedstat.split(' ').next()?.parse::<f64>().ok()
    });
    // Both can only fall short: ticks are rounded down, and threads that ended are not listed.
    let own = (times[0] + times[1]).max(threads.sum::<f64>() / 1e9);
    // The benchmark's children are measured under their own roles.
    if pid == std::process::id() { own } else { own + times[2] + times[3] }
}

fn peak_mib(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() / 1024.0
}
