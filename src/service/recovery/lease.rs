//! Who rebuilds the store.
//!
//! A rebuild gives every shard a token with a new epoch. That stops the workers, and any earlier
//! rebuild, so safety needs nothing more. The lease only tells the others when to take over: the
//! holder keeps rewriting it, and they watch for that to stop.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::store::{
    Backend, Document, FORMAT, Mode, Shard, Store, StoreError, StoreToken, Version,
};
use crate::wire::api::RebuildStatus;

#[derive(Serialize, Deserialize)]
pub struct Lease {
    pub epoch: u64,
    /// Grows with each renewal.
    pub renewals: u64,
    pub status: RebuildStatus,
}

/// A store that only the caller may write to.
pub struct TakenStore {
    pub store: Store,
    /// Every shard had a token, and no rebuild had begun on it.
    pub is_intact: bool,
}

/// Takes the store, unless the token of its first shard is no longer `first`. `shards` is for a
/// store of which nothing is known.
pub async fn take_store(
    mut backend: Box<dyn Backend>,
    journal: &Journal,
    shards: Shard,
    first: Option<StoreToken>,
) -> Result<TakenStore, ServiceError> {
    let (journaled_epoch, journaled_shards) = journal.store.unwrap_or((0, shards));
    let mut tokens = StoreToken::read(
        &mut *backend,
        first.map_or(0, |token| token.shards).max(journaled_shards),
    )
    .await?;
    // A server that lacks a replica should fail now, and not when half the tokens are written.
    backend.make_durable().await?;
    if tokens[0] != first {
        return Err(StoreError::TokenChanged.into());
    }
    let is_outdated =
        |token: &StoreToken| token.shards != journaled_shards && token.epoch < journaled_epoch;
    let shards =
        first.filter(|token| !is_outdated(token)).map_or(journaled_shards, |token| token.shards);
    let last = tokens.iter().flatten().map(|token| token.epoch).fold(journaled_epoch, Ord::max);
    let token = StoreToken {
        format: FORMAT,
        shards,
        epoch: (backend.now().0 as u64).max(last + 1),
        mode: Mode::Rebuilding,
        nonce: fastrand::u32(1..),
    };

    clear_outdated(&mut *backend, &mut tokens, is_outdated).await?;
    tokens.truncate(shards.into());
    let is_intact =
        tokens.iter().all(|token| token.is_some_and(|own| own.mode != Mode::Rebuilding));

    // The first shard decides between those who try at once.
    if token.write(&mut *backend, &tokens[..1]).await? != [Some(token)] {
        return Err(StoreError::TokenChanged.into());
    }
    let mut store = Store::new(backend.fork(), token);
    renew_lease(&mut store, 0, RebuildStatus::default()).await?;
    // A worker may be marking the store as lost at the same time. That also keeps a shard from
    // being cleared.
    while tokens.iter().any(|found| *found != Some(token)) {
        if tokens.iter().flatten().any(|found| found.epoch >= token.epoch && *found != token) {
            return Err(StoreError::TokenChanged.into());
        }
        clear_outdated(&mut *backend, &mut tokens, is_outdated).await?;
        tokens = token.write(&mut *backend, &tokens).await?;
    }
    Ok(TakenStore { store, is_intact })
}

/// Clears the shards that hold what another number of shards put there. The first goes last, since
/// it says how many there were.
async fn clear_outdated(
    backend: &mut dyn Backend,
    tokens: &mut [Option<StoreToken>],
    is_outdated: impl Fn(&StoreToken) -> bool,
) -> Result<(), StoreError> {
    for (shard, found) in tokens.iter_mut().enumerate().rev() {
        if let Some(token) = found.take_if(|token| is_outdated(token)) {
            token.clear(backend, shard as Shard).await?;
        }
    }
    Ok(())
}

/// Fails with [`StoreError::TokenChanged`] once the rebuild has ended, or has been taken over.
pub async fn renew_lease(
    store: &mut Store,
    renewals: u64,
    status: RebuildStatus,
) -> Result<(), StoreError> {
    let lease = Lease { epoch: store.token().epoch, renewals, status };
    store.write_document(Document::Lease, Version::Any, &lease).await.map(drop)
}

/// Times a lease by the watcher's own clock, so that no two clocks need agree.
#[derive(Default)]
pub struct LeaseWatch(Option<(Option<StoreToken>, Version, Instant)>);

impl LeaseWatch {
    /// For how long the first shard has had this token and this version of the lease.
    pub fn unchanged_for(&mut self, token: Option<StoreToken>, version: Version) -> Duration {
        let same = self.0.filter(|seen| (seen.0, seen.1) == (token, version));
        self.0.insert(same.unwrap_or((token, version, Instant::now()))).2.elapsed()
    }
}
