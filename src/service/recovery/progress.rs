//! How far a rebuild has got, for the log and for the status of every instance.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::info;

use crate::wire::api::RebuildStatus;

const LOG_EVERY: Duration = Duration::from_secs(2);

pub struct RebuildProgress(Mutex<(RebuildStatus, Instant)>);

impl RebuildProgress {
    /// `error` is that of the last try. It stays until this one has got past what can cause it.
    pub fn new(error: Option<String>) -> Self {
        let status = RebuildStatus { phase: "starting".to_owned(), done: 0, total: 0, error };
        Self(Mutex::new((status, Instant::now())))
    }

    pub fn status(&self) -> RebuildStatus {
        self.0.lock().0.clone()
    }

    pub fn set_error(&self, error: Option<String>) {
        self.0.lock().0.error = error;
    }

    /// Begins a phase that reads `total` offsets.
    pub fn begin(&self, phase: &str, total: i64) {
        let (status, logged_at) = &mut *self.0.lock();
        (status.phase, status.done, status.total) = (phase.to_owned(), 0, total);
        *logged_at = Instant::now();
        info!("rebuild: {status}");
    }

    pub fn advance(&self, offsets: i64) {
        let (status, logged_at) = &mut *self.0.lock();
        status.done = (status.done + offsets).min(status.total);
        if logged_at.elapsed() >= LOG_EVERY {
            *logged_at = Instant::now();
            info!("rebuild: {status}");
        }
    }
}
