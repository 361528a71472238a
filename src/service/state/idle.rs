//! How often an idle worker asks the store anything.
//!
//! Without input there is no news, except that Redis is away or has lost writes. One shard tells the
//! first, each second. The second takes every shard, so the instances take turns: with ten of them,
//! each reads all shards a tenth as often, and the namespace makes no more calls than one would.

use super::InstanceState;
use crate::base::{Millis, Timestamp};
use crate::store::{Shard, Store, StoreError};

pub struct IdleCheck {
    read_at: Timestamp,
    probed_at: Timestamp,
    probed: Shard,
}

impl Default for IdleCheck {
    fn default() -> Self {
        Self { read_at: Timestamp::MIN, probed_at: Timestamp::MIN, probed: 0 }
    }
}

impl IdleCheck {
    /// Call it after reading the status of every shard.
    pub fn has_read(&mut self, now: Timestamp) {
        (self.read_at, self.probed_at) = (now, now);
    }

    /// Whether an idle worker may still rely on that status.
    pub fn is_current(&self, state: &InstanceState, store: &Store) -> bool {
        let life = Millis(interval(state).0 * state.instances(store.token().shards));
        (self.read_at..self.read_at + life).contains(&store.now())
    }

    /// Makes sure now and then that Redis is there, and has the same token.
    pub async fn probe(
        &mut self,
        state: &InstanceState,
        store: &mut Store,
    ) -> Result<(), StoreError> {
        if !(self.probed_at..self.probed_at + interval(state)).contains(&store.now()) {
            (self.probed, self.probed_at) = ((self.probed + 1) % store.token().shards, store.now());
            store.shard_statuses([self.probed], false).await?;
        }
        Ok(())
    }
}

fn interval(state: &InstanceState) -> Millis {
    Millis(state.config.tick().0 * 5)
}
