//! A few desks for all requests, so that no number of callers can crowd out the workers.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::service::Service;
use crate::service::api::{ApiError, ApiSession};

const SESSIONS: usize = 8;

pub struct SessionPool {
    service: &'static Service,
    free: Arc<Mutex<Vec<ApiSession<'static>>>>,
    turns: Arc<Semaphore>,
}

impl SessionPool {
    pub fn new(service: &'static Service) -> Self {
        Self { service, free: Arc::default(), turns: Arc::new(Semaphore::new(SESSIONS)) }
    }

    /// Runs `work` on a thread that may block. It runs to its end even if the caller goes away.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&mut ApiSession<'static>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (service, free) = (self.service, self.free.clone());
        let turn = self.turns.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let free = || free.lock();
            let taken = free().pop();
            let mut session = taken.unwrap_or_else(|| ApiSession::new(service));
            let result = Handle::current().block_on(work(&mut session));
            if !matches!(result, Err(ApiError::Unavailable(_))) {
                free().push(session);
            }
            drop(turn);
            result
        });
        done.await.unwrap_or_else(|_| {
            Err(ApiError::Unavailable("the request failed; see the log".to_owned()))
        })
    }
}
