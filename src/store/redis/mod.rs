//! The store on Redis, Sentinel or Redis Cluster.
//!
//! The client library's own cluster and Sentinel support reconnects and resends unseen. That would
//! hide the one moment at which writes can go missing, and `WAIT` would no longer cover them.
//! So this module keeps a plain connection to each primary, and fails when any of them does.

mod address;
mod commands;
mod inspect;
mod layout;
mod node;
mod replicas;
mod security;
mod topology;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;

pub use address::Address;

use self::layout::Keys;
use self::node::Node;
use self::replicas::Replicas;
use super::{Backend, Connector, Error, Memory, Op, Reply, Shard};
use crate::domain::{Secret, Span, Timestamp};

#[derive(Clone)]
pub struct Options {
    pub address: Address,
    pub namespace: String,
    /// With this, `address` names Sentinels.
    pub sentinel_master: Option<String>,
    pub sentinel_password: Option<Secret>,
    pub wait_for_replicas: bool,
    pub wait_for_aof: bool,
}

/// Clones share their clock, and what they know of replicas.
#[derive(Clone)]
pub struct RedisStore(Arc<Shared>);

struct Shared {
    options: Options,
    keys: Vec<Keys>,
    channel: String,
    /// A reading of Redis's clock, and when it arrived.
    clock: Mutex<Option<(Timestamp, Instant)>>,
    replicas: Replicas,
}

impl Shared {
    fn set_clock(&self, time: Timestamp) {
        *self.clock.lock() = Some((time, Instant::now()));
    }

    fn now(&self) -> Timestamp {
        let clock = *self.clock.lock();
        clock.map_or(Timestamp::MIN, |(time, read)| time + Span(read.elapsed().as_millis() as i64))
    }
}

impl RedisStore {
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Shared {
            keys: Keys::of_all_shards(&options.namespace),
            channel: format!("{}:outbox", options.namespace),
            options,
            clock: Mutex::default(),
            replicas: Replicas::default(),
        }))
    }

    async fn open(&self) -> Result<Connection, Error> {
        let primaries = topology::discover(&self.0.options).await?;
        let route = |keys: &Keys| {
            let serves =
                |primary: &topology::Primary| primary.slots.iter().any(|s| s.contains(&keys.slot));
            primaries.iter().position(serves).ok_or_else(|| {
                Error::Unavailable(format!(
                    "no node of the Redis Cluster serves slot {}",
                    keys.slot
                ))
            })
        };
        let routes: Vec<_> = self.0.keys.iter().map(route).collect::<Result<_, _>>()?;
        let mut nodes =
            try_join_all(primaries.iter().map(|primary| Node::open(&primary.info))).await?;
        self.0.set_clock(commands::instant(nodes[routes[0]].query(&redis::cmd("TIME")).await?));
        Ok(Connection { shared: self.0.clone(), nodes, routes })
    }
}

#[async_trait]
impl Connector for RedisStore {
    async fn connect(&self) -> Result<Box<dyn Backend>, Error> {
        let mut connection = self.open().await?;
        try_join_all(connection.nodes.iter_mut().map(Node::load_scripts)).await?;
        Ok(Box::new(connection))
    }

    async fn inspect(&self) -> Result<(), Error> {
        for node in &mut self.open().await?.nodes {
            inspect::inspect(node, &self.0.options).await?;
        }
        Ok(())
    }

    async fn listen(&self, heard: &(dyn for<'a> Fn(&'a [Shard]) + Sync)) -> Error {
        let info = match topology::discover(&self.0.options).await.map(|mut all| all.pop()) {
            Ok(Some(primary)) => primary.info,
            Ok(None) => return Error::Unavailable("the Redis Cluster serves no slots".to_owned()),
            Err(error) => return error,
        };
        let listen = async {
            let mut pubsub = redis::Client::open(info.clone())?.get_async_pubsub().await?;
            pubsub.subscribe(&self.0.channel).await?;
            let mut messages = pubsub.into_on_message();
            while let Some(message) = messages.next().await {
                heard(&message.get_payload_bytes().iter().map(|&b| b.into()).collect::<Vec<_>>());
            }
            Ok(())
        };
        match listen.await {
            Ok(()) => Error::Unavailable(format!("Redis at {} closed the connection", info.addr())),
            Err(error) => address::explain(&info, &error),
        }
    }

    fn now(&self) -> Timestamp {
        self.0.now()
    }
}

#[derive(Clone)]
struct Connection {
    shared: Arc<Shared>,
    nodes: Vec<Node>,
    /// The node of each shard.
    routes: Vec<usize>,
}

#[async_trait]
impl Backend for Connection {
    async fn call(&mut self, stamp: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, Error> {
        let mut pipelines = vec![redis::pipe(); self.nodes.len()];
        for (shard, op) in ops {
            let shard = usize::from(*shard);
            pipelines[self.routes[shard]].add_command(commands::command(
                &self.shared.keys[shard],
                stamp,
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
        // A fork may have a call ready, which should leave before this thread gets busy again.
        tokio::task::yield_now().await;
        let mut replies = Vec::with_capacity(ops.len());
        for (shard, op) in ops {
            let value = values[self.routes[usize::from(*shard)]].next().ok_or(Reply::UNEXPECTED)?;
            let (reply, time) = commands::reply(op, value)?;
            if let Some(time) = time.filter(|_| *shard == 0) {
                self.shared.set_clock(time);
            }
            replies.push(reply);
        }
        Ok(replies)
    }

    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    async fn make_durable(&mut self) -> Result<(), Error> {
        let Shared { options, replicas, .. } = &*self.shared;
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

    async fn memory(&mut self) -> Result<Memory, Error> {
        let statuses = try_join_all(self.nodes.iter_mut().map(Node::status)).await?;
        let fullness = |m: &Memory| (m.limit.map(|limit| m.used * 1000 / limit), m.used);
        Ok(statuses.iter().map(|status| status.memory).max_by_key(fullness).unwrap_or_default())
    }

    async fn announce(&mut self, shards: &[Shard]) -> Result<(), Error> {
        let payload: Vec<u8> = shards.iter().map(|&shard| shard as u8).collect();
        let node = &mut self.nodes[self.routes[0]];
        node.query(redis::cmd("PUBLISH").arg(&self.shared.channel).arg(payload)).await
    }

    fn now(&self) -> Timestamp {
        self.shared.now()
    }
}
