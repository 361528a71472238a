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
    problem: Option<Obstacle>,
}

/// What keeps a loop from working.
#[derive(PartialEq, Eq)]
pub struct Obstacle {
    pub message: String,
    /// The store must be rebuilt first.
    pub is_loss: bool,
    /// That will not happen until a person acts.
    pub needs_operator: bool,
}

impl From<&str> for Obstacle {
    fn from(message: &str) -> Self {
        Self { message: message.to_owned(), is_loss: false, needs_operator: false }
    }
}

impl From<&ServiceError> for Obstacle {
    fn from(error: &ServiceError) -> Self {
        Self {
            message: error.to_string(),
            is_loss: error.is_loss(),
            needs_operator: error.needs_operator(),
        }
    }
}

pub const SAMPLER: &str = "sampler";
pub const RECOVERY: &str = "recovery";

/// The loops that must have started for the instance to be ready.
fn loop_names() -> impl Iterator<Item = &'static str> {
    Role::ALL.map(Role::as_str).into_iter().chain([SAMPLER])
}

fn log(name: &str, error: &ServiceError) {
    if matches!(error, ServiceError::Lost(_))
        || error.needs_operator()
        || error.is_misconfiguration()
    {
        tracing::error!("{name} stopped: {error}");
    } else {
        tracing::warn!("{name} paused: {error}");
    }
}

impl Health {
    pub fn new(metrics: &Metrics) -> Self {
        let starting =
            || LoopHealth { last_heartbeat: Instant::now(), problem: Some("starting".into()) };
        Self {
            loops: Mutex::new(loop_names().map(|name| (name, starting())).collect()),
            ready: metrics.ready.clone(),
            rebuild_needed: metrics.rebuild_needed.clone(),
        }
    }

    /// Whether a worker has found that the store cannot serve.
    pub fn has_seen_loss(&self) -> bool {
        let loops = self.loops.lock();
        loop_names().any(|name| loops[name].problem.as_ref().is_some_and(|problem| problem.is_loss))
    }

    /// Records that a loop is alive, and what keeps it from working, if anything does.
    /// True if that differs from its last heartbeat.
    pub fn heartbeat(&self, name: &'static str, problem: Option<Obstacle>) -> bool {
        let mut loops = self.loops.lock();
        let changed = loops.get(name).and_then(|known| known.problem.as_ref()) != problem.as_ref();
        loops.insert(name, LoopHealth { last_heartbeat: Instant::now(), problem });
        let problems = || loops.values().filter_map(|health| health.problem.as_ref());
        self.rebuild_needed.set(problems().any(|problem| problem.needs_operator).into());
        self.ready.set(problems().next().is_none().into());
        changed
    }

    /// Records an error, and logs it unless that would repeat the loop's last.
    pub fn fail(&self, name: &'static str, error: &ServiceError) {
        if self.heartbeat(name, Some(error.into())) {
            log(name, error);
        }
    }

    /// Records an error that keeps every loop from starting.
    pub fn fail_all(&self, error: &ServiceError) {
        let changed: Vec<_> =
            loop_names().map(|name| self.heartbeat(name, Some(error.into()))).collect();
        if changed.contains(&true) {
            log("start-up", error);
        }
    }

    /// Why the instance is not ready, a line for each loop; empty if it is.
    pub fn problems(&self) -> Vec<String> {
        let loops = self.loops.lock();
        loops
            .iter()
            .filter_map(|(name, l)| Some(format!("{name}: {}", l.problem.as_ref()?.message)))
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
