//! Taking the parts of a batch through two stages, so that Redis works on one part while this
//! thread works on the next.

use futures_util::future::join;
use tokio::sync::mpsc;

use super::ingest::Batch;
use super::{Fault, Shared};
use crate::domain::Frontier;
use crate::kafka::Record;
use crate::store::{Error, Store};

/// What the second stage works with.
pub struct Lane<'a> {
    pub shared: &'a Shared,
    pub store: Store,
    pub frontier: Frontier,
}

/// Some records of a batch, each with its place in it.
pub type Part<'r> = std::iter::Zip<std::ops::RangeFrom<usize>, std::slice::Iter<'r, Record>>;

/// Each stage sees the parts in order.
pub async fn run<'a, 'r, T>(
    batch: &mut Batch<'a>,
    records: &'r [Record],
    mut first: impl AsyncFnMut(&mut Batch<'a>, Part<'r>) -> Result<T, Fault>,
    second: impl AsyncFn(&mut Lane<'a>, T) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (shared, frontier) = (batch.shared, batch.frontier);
    let mut lane = Lane { shared, store: batch.store.fork(), frontier };
    let size = shared.config.part;
    let (send, mut receive) = mpsc::channel(1);
    let ahead = async move {
        for (at, part) in (0..).step_by(size).zip(records.chunks(size)) {
            if send.send(first(batch, (at..).zip(part)).await?).await.is_err() {
                break;
            }
            // The other stage's call leaves only when the runtime has its turn.
            tokio::task::yield_now().await;
        }
        Ok(())
    };
    let behind = async move {
        while let Some(ready) = receive.recv().await {
            second(&mut lane, ready).await?;
        }
        Ok(())
    };
    let (ahead, behind): (Result<_, Fault>, _) = join(ahead, behind).await;
    // Only after `Overtaken` is the connection used again, so that must hide no other fault.
    match ahead {
        Err(Fault::Store(Error::Overtaken)) => behind.and(ahead),
        ahead => ahead.and(behind),
    }
}
