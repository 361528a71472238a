//! Noticing that the store has lost writes.

use tracing::warn;

use super::records::Journal;
use crate::service::ServiceError;
use crate::store::{Backend, FORMAT, Mode, Shard, Store, StoreStatus, StoreToken};

const BEFORE_REBUILD: &str = "it is from before the last rebuild";

/// Stops every instance, and returns the error that says why.
pub async fn declare_lost(store: &mut Store, why: String) -> ServiceError {
    if let Err(error) = store.set_mode(Mode::Lost).await {
        warn!("cannot mark the store as lost: {error}");
    }
    ServiceError::Lost(why)
}

/// Makes sure that the store is not from before a rebuild that `journal` knows of. It may have been
/// restored since this instance started.
pub async fn verify_epoch(store: &mut Store, journal: &Journal) -> Result<(), ServiceError> {
    if journal.store.is_some_and(|(epoch, _)| epoch > store.token().epoch) {
        return Err(declare_lost(store, BEFORE_REBUILD.to_owned()).await);
    }
    Ok(())
}

/// Makes sure that no shard has lost subscriptions or held events that another relies on.
pub async fn verify_shards(store: &mut Store, status: &StoreStatus) -> Result<(), ServiceError> {
    let relied_on = status.relied_on();
    // The shards are not read at one instant, so only a second look can show that.
    if !status.has_written(relied_on) && !store.read_status().await?.has_written(relied_on) {
        let why = "some of its shards are from before others";
        return Err(declare_lost(store, why.to_owned()).await);
    }
    Ok(())
}

/// The tokens of all shards, of which there are `assumed` if the first has no token to say.
pub async fn read_tokens(
    backend: &mut dyn Backend,
    assumed: Shard,
) -> Result<Vec<Option<StoreToken>>, ServiceError> {
    let first = StoreToken::read(backend, 1).await?.pop().flatten();
    Ok(StoreToken::read(backend, first.map_or(assumed, |token| token.shards)).await?)
}

/// Binds a connection to the store's token, if the store can serve.
pub async fn open_store(
    mut backend: Box<dyn Backend>,
    least_epoch: u64,
) -> Result<Store, ServiceError> {
    let token = serving_token(&read_tokens(&mut *backend, 1).await?, least_epoch)?;
    Ok(Store::new(backend, token))
}

/// The one token of a store that can serve.
pub fn serving_token(
    tokens: &[Option<StoreToken>],
    least_epoch: u64,
) -> Result<StoreToken, ServiceError> {
    let lost = |why: &str| Err(ServiceError::Lost(why.to_owned()));
    match tokens.first().copied().flatten() {
        _ if tokens.iter().flatten().any(|token| token.mode == Mode::Rebuilding) => {
            Err(ServiceError::Rebuilding)
        }
        Some(first) if first.mode == Mode::Lost => {
            lost("an instance found that it went back in time")
        }
        Some(first) if first.epoch < least_epoch => lost(BEFORE_REBUILD),
        // A migration is due, which is a kind of rebuild.
        Some(first) if first.format < FORMAT => Err(ServiceError::Rebuilding),
        Some(first) if tokens.iter().all(|token| *token == Some(first)) => Ok(first),
        _ if tokens.iter().all(Option::is_none) => {
            lost("it is empty, and Kafka shows that this namespace has been in use")
        }
        _ => lost("some of its shards are empty or out of date"),
    }
}
