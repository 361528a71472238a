//! Whether each loop of this instance is working, for the probes and the log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

use super::metrics::Metrics;
use crate::kafka::Role;
use crate::service::ServiceError;

/// A loop without a heartbeat for this long is stuck; one batch never takes as long.
const STUCK_AFTER: Duration = Duration::from_secs(300);

pub struct Health {
    loops: Mutex<BTreeMap<&'static str, LoopHealth>>,
    ready: Gauge,
    rebuild_needed: Gauge,
}

struct LoopHealth {
    last_heartbeat: Instant,
    problem: Option<String>,
    needs_rebuild: bool,
}

pub const SAMPLER: &str = "sampler";

fn loop_names() -> impl Iterator<Item = &'static str> {
    Role::ALL.map(Role::as_str).into_iter().chain([SAMPLER])
}

fn log(name: &str, error: &ServiceError) {
    if error.needs_rebuild() || error.is_misconfiguration() {
        tracing::error!("{name} stopped: {error}");
    } else {
        tracing::warn!("{name} paused: {error}");
    }
}

impl Health {
    pub fn new(metrics: &Metrics) -> Self {
        let starting = || LoopHealth {
            last_heartbeat: Instant::now(),
            problem: Some("starting".to_owned()),
            needs_rebuild: false,
        };
        Self {
            loops: Mutex::new(loop_names().map(|name| (name, starting())).collect()),
            ready: metrics.ready.clone(),
            rebuild_needed: metrics.rebuild_needed.clone(),
        }
    }

    pub fn needs_rebuild(&self) -> bool {
        self.rebuild_needed.get() != 0
    }

    /// Records that a loop is alive, and what keeps it from working, if anything does.
    /// True if that differs from its last heartbeat.
    pub fn heartbeat(
        &self,
        name: &'static str,
        problem: Option<String>,
        needs_rebuild: bool,
    ) -> bool {
        let mut loops = self.loops.lock();
        let changed = loops.get(name).is_none_or(|known| known.problem != problem);
        loops.insert(name, LoopHealth { last_heartbeat: Instant::now(), problem, needs_rebuild });
        self.rebuild_needed.set(loops.values().any(|l| l.needs_rebuild).into());
        self.ready.set(loops.values().all(|l| l.problem.is_none()).into());
        changed
    }

    /// Records an error, and logs it unless that would repeat the loop's last.
    pub fn fail(&self, name: &'static str, error: &ServiceError) {
        if self.heartbeat(name, Some(error.to_string()), error.needs_rebuild()) {
            log(name, error);
        }
    }

    /// Records an error that keeps every loop from starting.
    pub fn fail_all(&self, error: &ServiceError) {
        let heartbeat = |name| self.heartbeat(name, Some(error.to_string()), error.needs_rebuild());
        let changed: Vec<_> = loop_names().map(heartbeat).collect();
        if changed.contains(&true) {
            log("start-up", error);
        }
    }

    /// Why the instance is not ready, a line for each loop; empty if it is.
    pub fn problems(&self) -> Vec<String> {
        let loops = self.loops.lock();
        loops
            .iter()
            .filter_map(|(name, l)| Some(format!("{name}: {}", l.problem.as_ref()?)))
            .collect()
    }

    /// The loops that have sent no heartbeat for too long.
    pub fn stuck_loops(&self) -> Vec<String> {
        let loops = self.loops.lock();
        let stuck = loops.iter().filter(|(_, l)| l.last_heartbeat.elapsed() > STUCK_AFTER);
        stuck
            .map(|(name, l)| {
                format!("{name}: stuck for {} s", l.last_heartbeat.elapsed().as_secs())
            })
            .collect()
    }
}
