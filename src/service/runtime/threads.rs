//! Threads that each run one future, and sleeping in them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::expr::STACK_SIZE;

/// Sleeps, and says whether to go on.
pub async fn pause(duration: Duration, stop: &CancellationToken) -> bool {
    tokio::time::timeout(duration, stop.cancelled()).await.is_err()
}

pub fn runtime() -> Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime needs only file descriptors")
}

/// Runs the future that `work` makes, on a new thread.
pub fn spawn<'s, F: Future<Output = ()>>(
    scope: &'s Scope<'s, '_>,
    name: &str,
    work: impl FnOnce() -> F + Send + 's,
) -> ScopedJoinHandle<'s, ()> {
    spawn_blocking(scope, name, || runtime().block_on(work()))
}

pub fn spawn_blocking<'s>(
    scope: &'s Scope<'s, '_>,
    name: &str,
    work: impl FnOnce() + Send + 's,
) -> ScopedJoinHandle<'s, ()> {
    let run = || {
        // A thread that died would leave an instance that looks alive and does part of its work.
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            std::process::abort();
        }
    };
    let thread = Builder::new().name(name.to_owned()).stack_size(STACK_SIZE);
    thread.spawn_scoped(scope, run).expect("a thread can start")
}
