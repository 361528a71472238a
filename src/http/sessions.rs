//! A small pool of API sessions. It bounds the threads and connections that requests can take, so
//! that no number of callers can starve the workers.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::service::Service;
use crate::service::api::{ApiError, ApiSession};

const SESSIONS: usize = 8;

pub struct SessionPool {
    service: &'static Service,
    idle: Arc<Mutex<Vec<ApiSession<'static>>>>,
    permits: Arc<Semaphore>,
}

impl SessionPool {
    pub fn new(service: &'static Service) -> Self {
        Self { service, idle: Arc::default(), permits: Arc::new(Semaphore::new(SESSIONS)) }
    }

    /// Runs `work` on a thread that may block. It runs to its end even if the caller goes away.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&mut ApiSession<'static>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (service, idle) = (self.service, self.idle.clone());
        let permit = self.permits.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let taken = idle.lock().pop();
            let mut session = taken.unwrap_or_else(|| ApiSession::new(service));
            let result = Handle::current().block_on(work(&mut session));
            if !matches!(result, Err(ApiError::Unavailable(_))) {
                idle.lock().push(session);
            }
            drop(permit);
            result
        });
        done.await.unwrap_or_else(|_| {
            Err(ApiError::Unavailable("the request failed; see the log".to_owned()))
        })
    }
}
