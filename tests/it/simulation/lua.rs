//! Running each operation on a real Redis too, whose Lua must answer as the in-memory store does.

use std::collections::BTreeMap;

use eventwait::store::redis::{RedisOptions, RedisStore};
use eventwait::store::{Backend, Connector, Op, Reply, Shard, StoreError};
use tokio::runtime::{Builder, Runtime};

use crate::support::private_redis::PrivateRedis;

/// The operations that have made a shard what it is, each with its caller's token.
pub type OpLog = Vec<(String, Op)>;

pub struct Lua {
    url: String,
    runtime: Runtime,
    /// Each shard has a namespace of its own, and gets a new one when it is restored.
    shards: BTreeMap<Shard, (Box<dyn Backend>, OpLog)>,
}

impl Lua {
    pub fn new(redis: &PrivateRedis) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { url: redis.url(None), runtime, shards: BTreeMap::new() }
    }

    pub fn snapshot(&self, shard: Shard) -> OpLog {
        self.shards.get(&shard).map(|(_, log)| log.clone()).unwrap_or_default()
    }

    pub fn restore(&mut self, shard: Shard, log: &OpLog) {
        self.shards.remove(&shard);
        log.iter().for_each(|(token, op)| drop(self.run(token, shard, op)));
    }

    #[track_caller]
    pub fn compare(
        &mut self,
        token: &str,
        shard: Shard,
        op: &Op,
        twin: &Result<Reply, StoreError>,
    ) {
        // The fields of a hash come in no order.
        let sorted = |reply| match (op, reply) {
            (Op::Hours, Ok(Reply::Values(mut hours))) => {
                hours.sort();
                Ok(Reply::Values(hours))
            }
            (_, reply) => reply,
        };
        assert_eq!(
            sorted(self.run(token, shard, op)),
            sorted(twin.clone()),
            "Lua against the twin, for {op:?}"
        );
    }

    fn run(&mut self, token: &str, shard: Shard, op: &Op) -> Result<Reply, StoreError> {
        let (backend, log) = self.shards.entry(shard).or_insert_with(|| {
            let store = RedisStore::new(RedisOptions {
                address: self.url.parse().unwrap(),
                namespace: format!("sim{:016x}", fastrand::u64(..)),
                sentinel_master: None,
                sentinel_password: None,
                wait_for_replicas: false,
                wait_for_aof: false,
            });
            (self.runtime.block_on(store.connect()).unwrap(), OpLog::new())
        });
        let reads = matches!(op, Op::Get { .. } | Op::Scan { .. } | Op::Due { .. } | Op::Hours)
            || matches!(op, Op::Status { checkpoints, .. } if checkpoints.is_empty());
        log.extend((!reads).then(|| (token.to_owned(), op.clone())));
        Ok(self.runtime.block_on(backend.call(token, &[(shard, op.clone())]))?.remove(0))
    }
}
