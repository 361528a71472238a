//! The in-memory store as one Redis or as a cluster.
//!
//! A node is the list of the writes that it has had. So its replica and its snapshots are each a beginning of
//! that list, and the replica has at least what some connection has waited for.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use eventwait::base::Timestamp;
use eventwait::store::memory::MemoryStore;
use eventwait::store::{
    Backend, Edit, Key, Memory, Op, Queue, Reply, Shard, Store, StoreError, StoreStatus, StoreToken,
};
use futures_util::FutureExt;

use super::coverage::HardCase;
use super::lua::Lua;
use super::world::World;

pub const MOST_SHARDS: Shard = 4;

/// Each with its caller's token.
pub type Writes = Vec<Arc<(String, Shard, Op)>>;

#[derive(Clone)]
pub struct SimulatedRedis {
    world: World,
    pub primary: MemoryStore,
    is_cluster: bool,
    state: Arc<Mutex<RedisState>>,
}

struct RedisState {
    nodes: Vec<Node>,
    lua: Option<Lua>,
}

#[derive(Clone, Default)]
struct Node {
    writes: Writes,
    /// How many of those its replica is sure to have.
    durable: usize,
    /// How often it has dropped its connections.
    restarts: u32,
}

impl SimulatedRedis {
    pub fn new(world: &World, token: StoreToken, is_cluster: bool, lua: Option<Lua>) -> Self {
        let clock = world.clone();
        let nodes = vec![Node::default(); if is_cluster { MOST_SHARDS.into() } else { 1 }];
        let redis = Self {
            world: world.clone(),
            primary: MemoryStore::new(move || Timestamp(clock.now())),
            is_cluster,
            state: Arc::new(Mutex::new(RedisState { nodes, lua })),
        };
        for shard in 0..token.shards {
            redis.run("", shard, &Op::SetToken { expect: None, token: token.to_string() }).unwrap();
        }
        redis.state().nodes.iter_mut().for_each(|node| node.durable = node.writes.len());
        redis
    }

    fn state(&self) -> MutexGuard<'_, RedisState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn nodes(&self) -> std::ops::Range<usize> {
        0..self.state().nodes.len()
    }

    pub fn node_of(&self, shard: Shard) -> usize {
        if self.is_cluster { shard.into() } else { 0 }
    }

    pub fn connect(&self) -> Box<dyn Backend> {
        let restarts = self.state().nodes.iter().map(|node| node.restarts).collect();
        Box::new(Connection { redis: self.clone(), restarts, used: Arc::default() })
    }

    /// The status of all shards at one instant, if they have one token.
    pub fn status(&self) -> Option<(StoreToken, StoreStatus)> {
        let token = StoreToken::read(&mut self.primary.clone(), 1).now_or_never()?.ok()?[0]?;
        let mut store = Store::new(Box::new(self.primary.clone()), token);
        Some((token, store.read_status_with_queues().now_or_never()?.ok()?))
    }

    pub fn snapshot(&self, node: usize) -> Writes {
        self.state().nodes[node].writes.clone()
    }

    /// Unlike a restart, this leaves connections open.
    pub fn flush(&self, node: usize) {
        self.replace(node, Writes::new());
    }

    pub fn restart_from(&self, node: usize, snapshot: Writes) {
        self.replace(node, snapshot);
        self.state().nodes[node].restarts += 1;
    }

    pub fn fail_over(&self, node: usize) {
        let Node { mut writes, durable, .. } = self.state().nodes[node].clone();
        let kept = self.world.state().rng.usize(durable..=writes.len());
        if kept < writes.len() {
            self.world.reach(HardCase::Failover);
        }
        writes.truncate(kept);
        self.restart_from(node, writes);
    }

    fn replace(&self, node: usize, writes: Writes) {
        let RedisState { nodes, lua } = &mut *self.state();
        let (before, after) = (nodes[node].writes.len(), writes.len());
        self.world.trace(format_args!("node {node} goes from {before} writes to {after}"));
        for shard in (0..MOST_SHARDS).filter(|&shard| self.node_of(shard) == node) {
            self.primary.restore(shard, Default::default());
            lua.iter_mut().for_each(|lua| lua.empty(shard));
        }
        for (token, shard, op) in writes.iter().map(Arc::as_ref) {
            let reply = self.primary.run(token, *shard, op);
            lua.iter_mut().for_each(|lua| lua.compare(token, *shard, op, &reply));
        }
        (nodes[node].durable, nodes[node].writes) = (after, writes);
    }

    fn run(&self, token: &str, shard: Shard, op: &Op) -> Result<Reply, StoreError> {
        let reply = self.primary.run(token, shard, op);
        let RedisState { nodes, lua } = &mut *self.state();
        lua.iter_mut().for_each(|lua| lua.compare(token, shard, op, &reply));
        if is_traced(op) {
            let thread = self.world.state().current;
            self.world
                .trace(format_args!("thread {thread}, shard {shard}: {op:?} gives {reply:?}"));
        }
        let is_read = matches!(op, Op::Status { .. } | Op::Get { .. } | Op::Fields { .. })
            || matches!(op, Op::Scan { .. } | Op::Due { .. } | Op::Elements { .. });
        if !is_read {
            nodes[self.node_of(shard)].writes.push(Arc::new((token.to_owned(), shard, op.clone())));
        }
        let state = &mut *self.world.state();
        match (op, &reply) {
            (Op::Write { edits, .. }, Ok(Reply::Done)) => {
                state.unwritten.remove(&state.current);
                state.reached.extend(edits.iter().filter_map(hard_case));
            }
            (Op::Scan { set: Key::SPILL, to, .. }, Ok(Reply::Values(found)))
                if !found.is_empty() =>
            {
                // The range ends just after the byte that begins each subscriber.
                state.reached.insert(match to.last() == Some(&(b'S' + 1)) {
                    true => HardCase::SpilledSubscribers,
                    false => HardCase::SpilledEvents,
                });
            }
            _ => {}
        }
        reply
    }
}

fn is_traced(op: &Op) -> bool {
    static IS_WANTED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("EVENTWAIT_TEST_OPS").is_some());
    *IS_WANTED && !matches!(op, Op::Status { .. } | Op::Due { .. })
}

fn hard_case(edit: &Edit) -> Option<HardCase> {
    match edit {
        Edit::Set(Key::STATE, pairs) => {
            let count = |kind| pairs.iter().filter(|(field, _)| field[0] == kind).count();
            // A context is a part too, but each shard has only a few ids.
            let is_paged = count(b'p') > count(b'a');
            is_paged
                .then_some(HardCase::Paging)
                .or((count(b'L') > 0).then_some(HardCase::LargeData))
        }
        Edit::Set(Key::META, pairs) => pairs
            .iter()
            .any(|(field, _)| field.starts_with(b"reached"))
            .then_some(HardCase::Watermark),
        Edit::Add(key, members) if *key == Queue::Lookups.key() && !members.is_empty() => {
            Some(HardCase::UnfinishedLookup)
        }
        _ => None,
    }
}

#[derive(Clone)]
struct Connection {
    redis: SimulatedRedis,
    restarts: Vec<u32>,
    /// For each node, how many writes it had after this connection's last operation.
    used: Arc<Mutex<[Option<usize>; MOST_SHARDS as usize]>>,
}

impl Connection {
    async fn reach(&self, node: usize) -> Result<(), StoreError> {
        self.redis.world.may_yield().await;
        if self.redis.state().nodes[node].restarts != self.restarts[node] {
            return Err(StoreError::Unavailable("a simulated restart".to_owned()));
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Connection {
    async fn call(&mut self, token: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError> {
        // No schedule uses the others, so they are empty.
        let mut order = Vec::from_iter((0..ops.len()).filter(|&place| ops[place].0 < MOST_SHARDS));
        self.redis.world.state().rng.shuffle(&mut order);
        let unused = self.redis.primary.run("", MOST_SHARDS, &Op::Status { queues: false });
        let mut replies = vec![unused; ops.len()];
        // As in a pipeline, one that fails does not stop the others.
        for place in order {
            let (shard, op) = &ops[place];
            if let Op::Get { hash: Key::STATE, fields } = op {
                let distinct = std::collections::BTreeSet::from_iter(fields).len();
                assert_eq!(
                    distinct,
                    fields.len(),
                    "a value, which may be large, is read twice at once"
                );
            }
            let node = self.redis.node_of(*shard);
            replies[place] =
                self.reach(node).await.and_then(|()| self.redis.run(token, *shard, op));
            self.used.lock().unwrap()[node] = Some(self.redis.state().nodes[node].writes.len());
        }
        // The thread may also stop between the last operation and what it does with the replies.
        self.redis.world.may_yield().await;
        replies.into_iter().collect()
    }

    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    fn is_split(&self) -> bool {
        self.redis.is_cluster
    }

    async fn make_durable(&mut self) -> Result<(), StoreError> {
        let used = std::mem::take(&mut *self.used.lock().unwrap());
        for (node, count) in used.into_iter().enumerate() {
            let Some(count) = count else { continue };
            self.reach(node).await?;
            let node = &mut self.redis.state().nodes[node];
            node.durable = node.durable.max(count).min(node.writes.len());
        }
        self.redis.world.may_yield().await;
        Ok(())
    }

    async fn memory(&mut self) -> Result<Memory, StoreError> {
        Ok(Memory::default())
    }

    async fn announce(&mut self, have_inboxes_grown: bool) -> Result<(), StoreError> {
        let state = &mut *self.redis.world.state();
        if !state.injects_failure() {
            state.announced = state.announced.max(Some(have_inboxes_grown));
        }
        Ok(())
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.redis.world.now())
    }
}
