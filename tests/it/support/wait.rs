//! Waiting for a condition, which is the only way that tests wait.

use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can be generous to a busy machine.
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// For what may include the start of a broker, which a busy machine slows most of all.
pub const BROKER_TIMEOUT: Duration = Duration::from_secs(240);

/// Asks `probe` until it gives a value. `what` completes the sentence "gave up waiting for …".
#[track_caller]
pub fn until_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(TIMEOUT, what, probe)
}

#[track_caller]
pub fn within<T>(timeout: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let limit = Instant::now() + timeout;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < limit, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}
