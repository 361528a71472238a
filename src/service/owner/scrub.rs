//! A slow pass over the keys, which removes the subscriptions that no commit will release.
//!
//! A subscription is in its key's shard, so it cannot be written together with its timeline. One is stranded
//! if an owner that has been replaced makes it, or if Redis goes back to before its removal. That changes no
//! outcome, but it would stay for ever, and so would a lone event behind it.

use crate::base::{Millis, Timestamp};
use crate::rules::Frontier;
use crate::service::state::Config;
use crate::store::{Bytes, Shard, Store, StoreError, Suspect};

/// Keys that are looked at in one tick.
const KEYS: usize = 256;
const LEAST_REST: Millis = Millis::seconds(60);

pub struct Scrub {
    /// When the next page is due.
    due: Timestamp,
    /// The shards that this pass has yet to finish, and how far it has got in the last.
    shards: Vec<Shard>,
    cursor: Option<Bytes>,
    /// Those of the last page, and when it had been read.
    suspects: (Vec<Suspect>, Timestamp),
}

impl Scrub {
    /// The first pass comes early, since a tenure may be far shorter than the history period.
    pub fn new(now: Timestamp, config: &Config) -> Self {
        let due = now + config.snapshot_interval().max(LEAST_REST);
        Self { due, shards: Vec::new(), cursor: None, suspects: (Vec::new(), now) }
    }

    /// Goes on in the `owned` shards. No event up to the time `expired` is needed any more.
    pub async fn step(
        &mut self,
        (store, config): (&mut Store, &Config),
        owned: impl Iterator<Item = Shard>,
        (frontier, expired): (Frontier, Timestamp),
    ) -> Result<(), StoreError> {
        let Self { due, shards, cursor, suspects: (suspects, found_at) } = self;
        if !suspects.is_empty() {
            // A new timeline subscribes before it is committed. Once the frontier has passed, it has been.
            if frontier.all > *found_at {
                store.remove_suspects(std::mem::take(suspects), expired).await?;
            }
        } else if store.now() >= *due {
            if shards.is_empty() {
                shards.extend(owned);
                if shards.contains(&0) {
                    store.clear_retired_shards().await?;
                }
            }
            let Some(&shard) = shards.last() else { return Ok(()) };
            (*suspects, *cursor) = store.find_suspects(shard, cursor.take(), KEYS).await?;
            shards.pop_if(|_| cursor.is_none());
            *found_at = store.now();
            let rest = config.rules.history.max(LEAST_REST);
            *due = *found_at + if shards.is_empty() { rest } else { config.tick() };
        }
        Ok(())
    }
}
