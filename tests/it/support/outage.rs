//! What an instance shows while it cannot work.

use super::instance::Instance;
use super::wait;

/// Waits until each instance is not ready, and requires that it is alive.
#[track_caller]
pub fn await_paused(instances: &[Instance]) {
    for instance in instances {
        wait::until("/readyz and the metric to say not ready", || {
            instance.status("/readyz") == Some(503)
                && instance.metric("eventwait_ready")[0].1 == 0.0
        });
        assert_eq!(instance.status("/healthz"), Some(200));
    }
}

/// Waits until each instance has stopped, and asks for a rebuild in its log and metrics.
#[track_caller]
pub fn await_call_for_rebuild(instances: &[Instance]) {
    for instance in instances {
        wait::until("an instance to ask for a rebuild", || {
            instance.process.stderr().contains("`eventwait rebuild")
                && instance.metric("eventwait_rebuild_needed")[0].1 > 0.0
        });
    }
    await_paused(instances);
}
