//! A connection to the store, and sending operations to the shards that they concern.

use super::encoding::SymbolCache;
use super::{
    Backend, Bytes, Key, MAX_SHARDS, Memory, Mode, Op, Reply, Shard, StoreError, StoreToken,
};
use crate::base::Timestamp;

/// One connection to the store, bound to the token that it found there.
///
/// After any error but [`StoreError::Overtaken`], drop it: writes since the last [`Store::make_durable`]
/// may be gone, and only starting again from the checkpointed offsets makes up for that.
pub struct Store {
    pub(super) backend: Box<dyn Backend>,
    token: StoreToken,
    pub(super) token_text: String,
    /// Those of held events, and those of the state.
    pub(super) symbols: SymbolCache,
    pub(super) state_symbols: SymbolCache,
}

impl Store {
    pub fn new(backend: Box<dyn Backend>, token: StoreToken) -> Self {
        Self {
            backend,
            token_text: token.to_string(),
            token,
            symbols: SymbolCache::new(token.shards),
            state_symbols: SymbolCache::new(token.shards),
        }
    }

    /// Another handle on this connection, for calls that overlap with this one's. An error on
    /// either is one on both.
    pub fn fork(&self) -> Self {
        Self {
            backend: self.backend.fork(),
            token: self.token,
            token_text: self.token_text.clone(),
            symbols: self.symbols.clone(),
            state_symbols: self.state_symbols.clone(),
        }
    }

    pub fn token(&self) -> StoreToken {
        self.token
    }

    /// Empties the shards that an earlier, larger number of them used. A node that has none of the present
    /// shards can come back from a snapshot with those, and nothing else would notice.
    pub async fn clear_retired_shards(&mut self) -> Result<(), StoreError> {
        let tokens = StoreToken::read(&mut *self.backend, MAX_SHARDS).await?;
        for (shard, token) in (0..).zip(tokens).skip(self.token.shards.into()) {
            if let Some(token) = token.filter(|token| token.epoch < self.token.epoch) {
                token.clear(&mut *self.backend, shard).await?;
            }
        }
        Ok(())
    }

    /// Changes the mode, which stops every other connection at its next write.
    pub async fn set_mode(&mut self, mode: Mode) -> Result<(), StoreError> {
        let expected = vec![Some(self.token); self.token.shards.into()];
        self.token = StoreToken::new(self.token.shards, self.token.epoch, mode);
        self.token_text = self.token.to_string();
        self.token.write(&mut *self.backend, &expected).await.map(drop)
    }

    pub fn shards(&self) -> impl Iterator<Item = Shard> + use<> {
        0..self.token.shards
    }

    /// The store's clock, which all instances share.
    pub fn now(&self) -> Timestamp {
        self.backend.now()
    }

    /// Waits until this connection's writes would survive a failover.
    pub async fn make_durable(&mut self) -> Result<(), StoreError> {
        self.backend.make_durable().await
    }

    /// The memory use of the fullest node.
    pub async fn memory(&mut self) -> Result<Memory, StoreError> {
        self.backend.memory().await
    }

    /// Tells the owners on other instances that the store has changed, and whether inboxes have grown.
    pub async fn announce(&mut self, have_inboxes_grown: bool) -> Result<(), StoreError> {
        self.backend.announce(have_inboxes_grown).await
    }

    pub fn shard_of_activity(&self, activity_id: &str) -> Shard {
        shard_of(activity_id, self.token.shards)
    }

    pub(super) async fn call(&mut self, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError> {
        if ops.is_empty() {
            return Ok(Vec::new());
        }
        self.backend.call(&self.token_text, ops).await
    }

    /// Makes one operation of each shard's items, and returns the values in the items' order.
    pub(super) async fn scatter<T>(
        &mut self,
        items: impl IntoIterator<Item = (Shard, T)>,
        mut op: impl FnMut(Vec<T>) -> Op,
    ) -> Result<Vec<Option<Bytes>>, StoreError> {
        let mut groups: Vec<_> = self.shards().map(|_| (Vec::new(), Vec::new())).collect();
        let mut count = 0;
        for (shard, item) in items {
            let (places, group) = &mut groups[usize::from(shard)];
            places.push(count);
            group.push(item);
            count += 1;
        }
        let groups = self.shards().zip(groups).filter(|(_, (places, _))| !places.is_empty());
        let (places, ops): (Vec<_>, Vec<_>) =
            groups.map(|(shard, (places, items))| (places, (shard, op(items)))).unzip();
        let mut values = vec![None; count];
        for (places, reply) in places.into_iter().zip(self.call(&ops).await?) {
            for (place, value) in places.into_iter().zip(reply.values()?) {
                values[place] = value;
            }
        }
        Ok(values)
    }

    pub(super) async fn get(
        &mut self,
        hash: Key,
        fields: impl IntoIterator<Item = (Shard, Bytes)>,
    ) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.scatter(fields, |fields| Op::Get { hash, fields }).await
    }
}

/// The hash is part of the stored format.
pub fn shard_of(activity_id: &str, shards: Shard) -> Shard {
    (xxhash_rust::xxh3::xxh3_64(activity_id.as_bytes()) % u64::from(shards)) as Shard
}
