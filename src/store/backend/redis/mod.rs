//! The store on Redis, Sentinel or Redis Cluster.
//!
//! The client library's own cluster and Sentinel support reconnects and resends unseen. That would
//! hide the one moment at which writes can go missing, and `WAIT` would no longer cover them.
//! So this module keeps a plain connection to each primary, and fails when any of them does.

mod address;
mod commands;
mod errors;
mod inspect;
mod layout;
mod node;
mod options;
mod replicas;
mod security;
mod topology;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, Msg, ProtocolVersion, PushKind};

pub use address::Address;
pub use options::RedisOptions;

use self::layout::ShardKeys;
use self::node::RedisNode;
use self::replicas::Replicas;
use crate::base::{Millis, Timestamp};
use crate::store::{Backend, Connector, Memory, Op, Reply, Shard, StoreError};

/// Clones share their clock, and what they know of replicas.
#[derive(Clone)]
pub struct RedisStore(Arc<RedisState>);

struct RedisState {
    options: RedisOptions,
    keys: Vec<ShardKeys>,
    channel: String,
    /// A reading of Redis's clock, and when it arrived.
    clock: Mutex<Option<(Timestamp, Instant)>>,
    replicas: Replicas,
}

impl RedisState {
    fn set_clock(&self, time: Timestamp) {
        *self.clock.lock() = Some((time, Instant::now()));
    }

    fn now(&self) -> Timestamp {
        let clock = *self.clock.lock();
        clock
            .map_or(Timestamp::MIN, |(time, read)| time + Millis(read.elapsed().as_millis() as i64))
    }
}

impl RedisStore {
    pub fn new(options: RedisOptions) -> Self {
        Self(Arc::new(RedisState {
            keys: ShardKeys::of_all_shards(&options.namespace),
            channel: format!("{}:outbox", options.namespace),
            options,
            clock: Mutex::default(),
            replicas: Replicas::default(),
        }))
    }

    async fn open(&self) -> Result<RedisConnection, StoreError> {
        let primaries = topology::discover(&self.0.options).await?;
        let route = |keys: &ShardKeys| {
            let serves =
                |primary: &topology::Primary| primary.slots.iter().any(|s| s.contains(&keys.slot));
            primaries.iter().position(serves).ok_or_else(|| {
                StoreError::Unavailable(format!(
                    "no node of the Redis Cluster serves slot {}",
                    keys.slot
                ))
            })
        };
        let routes: Vec<_> = self.0.keys.iter().map(route).collect::<Result<_, _>>()?;
        let address = &self.0.options.address;
        let opening = primaries.iter().map(|primary| RedisNode::open(address, &primary.info));
        let mut nodes = try_join_all(opening).await?;
        self.0.set_clock(commands::instant(nodes[routes[0]].query(&redis::cmd("TIME")).await?));
        Ok(RedisConnection { state: self.0.clone(), nodes, routes, turn: Arc::default() })
    }
}

#[async_trait]
impl Connector for RedisStore {
    async fn connect(&self) -> Result<Box<dyn Backend>, StoreError> {
        let mut connection = self.open().await?;
        try_join_all(connection.nodes.iter_mut().map(RedisNode::load_scripts)).await?;
        Ok(Box::new(connection))
    }

    async fn inspect(&self) -> Result<(), StoreError> {
        for node in &mut self.open().await?.nodes {
            inspect::inspect(node, &self.0.options).await?;
        }
        Ok(())
    }

    async fn listen(&self, heard: &(dyn Fn(bool) + Sync)) -> StoreError {
        let info = match topology::discover(&self.0.options).await.map(|mut all| all.pop()) {
            Ok(Some(primary)) => primary.info,
            Ok(None) => {
                return StoreError::Unavailable("the Redis Cluster serves no slots".to_owned());
            }
            Err(error) => return error,
        };
        let listen = async {
            // The library's connection for RESP2 subscriptions cannot be given a name for TLS.
            let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
            let (sender, mut pushes) = tokio::sync::mpsc::unbounded_channel();
            let config = AsyncConnectionConfig::new().set_push_sender(sender);
            let resp3 = info.clone().set_redis_settings(settings);
            let mut connection = self.0.options.address.connect(&resp3, config).await?;
            connection.subscribe(&self.0.channel).await?;
            while let Some(push) = pushes.recv().await.filter(|p| p.kind != PushKind::Disconnection)
            {
                if let Some(message) = Msg::from_push_info(push) {
                    heard(message.get_payload_bytes() == b"1");
                }
            }
            Ok(())
        };
        match listen.await {
            Ok(()) => {
                StoreError::Unavailable(format!("Redis at {} closed the connection", info.addr()))
            }
            Err(error) => errors::explain(&info, &error),
        }
    }

    fn now(&self) -> Timestamp {
        self.0.now()
    }
}

#[derive(Clone)]
struct RedisConnection {
    state: Arc<RedisState>,
    nodes: Vec<RedisNode>,
    /// The node of each shard.
    routes: Vec<usize>,
    /// Shared with its forks.
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[async_trait]
impl Backend for RedisConnection {
    async fn call(&mut self, token: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError> {
        let mut pipelines = vec![redis::pipe(); self.nodes.len()];
        for (shard, op) in ops {
            let shard = usize::from(*shard);
            pipelines[self.routes[shard]].add_command(commands::command(
                &self.state.keys[shard],
                token,
                op,
            ));
        }
        let runs = self.nodes.iter_mut().zip(&pipelines).map(|(node, pipeline)| async move {
            if pipeline.is_empty() {
                return Ok(Vec::new().into_iter());
            }
            node.written.store(true, Relaxed);
            node.run(pipeline).await.map(Vec::into_iter)
        });
        let mut values = join_all(runs).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        // A fork may have a call ready, which should leave before this thread gets busy again. So
        // the runtime has a turn between any two replies, even if they came together.
        let turn = self.turn.lock().await;
        tokio::task::yield_now().await;
        drop(turn);
        let mut replies = Vec::with_capacity(ops.len());
        for (shard, op) in ops {
            let value = values[self.routes[usize::from(*shard)]].next().ok_or(Reply::UNEXPECTED)?;
            let (reply, time) = commands::reply(op, value)?;
            if let Some(time) = time.filter(|_| *shard == 0) {
                self.state.set_clock(time);
            }
            replies.push(reply);
        }
        Ok(replies)
    }

    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    fn is_split(&self) -> bool {
        self.nodes.len() > 1
    }

    async fn make_durable(&mut self) -> Result<(), StoreError> {
        let RedisState { options, replicas, .. } = &*self.state;
        let waits = self.nodes.iter_mut().filter(|node| node.written.load(Relaxed)).map(
            |node| async move {
                let count =
                    if options.wait_for_replicas { replicas.to_wait_for(node).await? } else { 0 };
                node.wait(count, options).await
            },
        );
        // Every node is asked, so that the pauses of those that lack a replica run together.
        join_all(waits).await.into_iter().collect()
    }

    async fn memory(&mut self) -> Result<Memory, StoreError> {
        let all = try_join_all(self.nodes.iter_mut().map(RedisNode::memory)).await?;
        let fullness = |m: &Memory| (m.limit.map(|limit| m.used * 1000 / limit), m.used);
        let other_nodes = all.len() as u64 - 1;
        Ok(Memory { other_nodes, ..all.into_iter().max_by_key(fullness).unwrap_or_default() })
    }

    async fn announce(&mut self, have_inboxes_grown: bool) -> Result<(), StoreError> {
        let payload = u8::from(have_inboxes_grown);
        let node = &mut self.nodes[self.routes[0]];
        node.query(redis::cmd("PUBLISH").arg(&self.state.channel).arg(payload)).await
    }

    fn now(&self) -> Timestamp {
        self.state.now()
    }
}
