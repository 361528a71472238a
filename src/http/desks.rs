//! A few desks for all requests, so that no number of callers can crowd out the workers.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::service::Service;
use crate::service::desk::{Denial, Desk};

const DESKS: usize = 8;

pub struct Desks {
    service: &'static Service,
    free: Arc<Mutex<Vec<Desk<'static>>>>,
    turns: Arc<Semaphore>,
}

impl Desks {
    pub fn new(service: &'static Service) -> Self {
        Self { service, free: Arc::default(), turns: Arc::new(Semaphore::new(DESKS)) }
    }

    /// Runs `work` on a thread that may block. It runs to its end even if the caller goes away.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&mut Desk<'static>) -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        let (service, free) = (self.service, self.free.clone());
        let turn = self.turns.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let free = || free.lock();
            let taken = free().pop();
            let mut desk = taken.unwrap_or_else(|| Desk::new(service));
            let result = Handle::current().block_on(work(&mut desk));
            if !matches!(result, Err(Denial::Unavailable(_))) {
                free().push(desk);
            }
            drop(turn);
            result
        });
        done.await.unwrap_or_else(|_| {
            Err(Denial::Unavailable("the request failed; see the log".to_owned()))
        })
    }
}
