//! Taking the chunks of a batch through two stages, so that Redis works on one chunk while this
//! thread works on the next.

use futures_util::future::join;
use tokio::sync::mpsc;

use super::batch::BatchContext;
use super::budget::Budget;
use crate::domain::Frontier;
use crate::kafka::{Kafka, Record};
use crate::service::ServiceError;
use crate::service::journal::OutcomeSettings;
use crate::service::state::InstanceState;
use crate::store::{Store, StoreError};

/// What the second stage works with.
pub struct StageContext<'a> {
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub settings: &'a OutcomeSettings,
    pub budget: &'a Budget,
    pub store: Store,
    pub frontier: Frontier,
}

/// Some records of a batch, each with its place in it.
pub type Chunk<'r> = std::iter::Zip<std::ops::RangeFrom<usize>, std::slice::Iter<'r, Record>>;

/// Each stage sees the chunks in order.
pub async fn run<'a, 'r, T>(
    batch: &mut BatchContext<'a>,
    records: &'r [Record],
    mut first: impl AsyncFnMut(&mut BatchContext<'a>, Chunk<'r>) -> Result<T, ServiceError>,
    second: impl AsyncFn(&mut StageContext<'a>, T) -> Result<(), ServiceError>,
) -> Result<(), ServiceError> {
    let (state, frontier) = (batch.state, batch.frontier);
    let mut stage = StageContext {
        state,
        kafka: batch.kafka,
        settings: batch.settings,
        budget: batch.budget,
        store: batch.store.fork(),
        frontier,
    };
    let size = state.config.batching.chunk;
    let (send, mut receive) = mpsc::channel(1);
    let ahead = async move {
        for (at, chunk) in (0..).step_by(size).zip(records.chunks(size)) {
            if send.send(first(batch, (at..).zip(chunk)).await?).await.is_err() {
                break;
            }
            // The other stage's call leaves only when the runtime has its turn.
            tokio::task::yield_now().await;
        }
        Ok(())
    };
    let behind = async move {
        while let Some(ready) = receive.recv().await {
            second(&mut stage, ready).await?;
        }
        Ok(())
    };
    let (ahead, behind): (Result<_, ServiceError>, _) = join(ahead, behind).await;
    // After `Overtaken` the connection is used again, so that must hide no other error.
    match ahead {
        Err(ServiceError::Store(StoreError::Overtaken)) => behind.and(ahead),
        ahead => ahead.and(behind),
    }
}
