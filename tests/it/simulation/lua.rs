//! Running each operation on a real Redis too, whose Lua must answer as the in-memory store does.

use std::collections::BTreeMap;

use eventwait::store::redis::{RedisOptions, RedisStore};
use eventwait::store::{Backend, Connector, Op, Reply, Shard, StoreError};
use tokio::runtime::{Builder, Runtime};

use crate::support::private_redis::PrivateRedis;

pub struct Lua {
    url: String,
    runtime: Runtime,
    /// Each shard has a namespace of its own, and gets a new one when it is emptied.
    shards: BTreeMap<Shard, Box<dyn Backend>>,
}

impl Lua {
    pub fn new(redis: &PrivateRedis) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { url: redis.url(None), runtime, shards: BTreeMap::new() }
    }

    pub fn empty(&mut self, shard: Shard) {
        self.shards.remove(&shard);
    }

    #[track_caller]
    pub fn compare(
        &mut self,
        token: &str,
        shard: Shard,
        op: &Op,
        twin: &Result<Reply, StoreError>,
    ) {
        if let (Op::Fields { hash, .. }, Ok(Reply::Values(page))) = (op, twin) {
            // The two have different cursors, so Redis is asked for the fields of the twin's page.
            let fields = page[1..].iter().step_by(2).flatten().cloned().collect();
            let values = Vec::from_iter(page[1..].iter().skip(1).step_by(2).cloned());
            if !values.is_empty() {
                self.compare(
                    token,
                    shard,
                    &Op::Get { hash: *hash, fields },
                    &Ok(Reply::Values(values)),
                );
            }
            return;
        }
        let mut reply = self.run(token, shard, op);
        if let Ok(Reply::Status(status)) = &mut reply {
            status.meta.sort();
        }
        assert_eq!(&reply, twin, "Lua against the twin, for {op:?}");
    }

    fn run(&mut self, token: &str, shard: Shard, op: &Op) -> Result<Reply, StoreError> {
        let backend = self.shards.entry(shard).or_insert_with(|| {
            let store = RedisStore::new(RedisOptions {
                address: self.url.parse().unwrap(),
                namespace: format!("sim{:016x}", fastrand::u64(..)),
                sentinel_master: None,
                sentinel_password: None,
                wait_for_replicas: false,
                wait_for_aof: false,
            });
            self.runtime.block_on(store.connect()).unwrap()
        });
        Ok(self.runtime.block_on(backend.call(token, &[(shard, op.clone())]))?.remove(0))
    }
}
