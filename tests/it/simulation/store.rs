//! The in-memory store as a cluster. Each shard is a node, whose replica has only what some
//! connection has waited for.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use eventwait::domain::Timestamp;
use eventwait::store::memory::{MemoryShard, MemoryStore};
use eventwait::store::{Backend, Marker, Memory, Op, Reply, Set, Shard, StoreError, StoreToken};
use xxhash_rust::xxh3::xxh3_128;

use super::coverage::HardCase;
use super::lua::{Lua, OpLog};
use super::world::{World, yield_to_scheduler};

/// No store has more shards.
pub const NODES: Shard = 4;

#[derive(Clone, Default)]
pub struct Snapshot(MemoryShard, OpLog);

#[derive(Clone)]
pub struct SimulatedRedis {
    world: World,
    pub primary: MemoryStore,
    state: Arc<Mutex<RedisState>>,
}

pub struct RedisState {
    /// Empty in a run without failovers.
    replicas: Vec<Snapshot>,
    /// How often each node has dropped its connections.
    restarts: [u32; NODES as usize],
    pub memory: Memory,
    lua: Option<Lua>,
}

impl SimulatedRedis {
    pub fn new(world: &World, token: StoreToken, replicated: bool, lua: Option<Lua>) -> Self {
        let clock = world.clone();
        let state = RedisState {
            replicas: Vec::new(),
            restarts: Default::default(),
            memory: Memory::default(),
            lua,
        };
        let redis = Self {
            world: world.clone(),
            primary: MemoryStore::new(move || Timestamp(clock.now())),
            state: Arc::new(Mutex::new(state)),
        };
        for shard in 0..token.shards {
            redis.run("", shard, &Op::SetToken { expect: None, token: token.to_string() }).unwrap();
        }
        let replicas = (0..NODES).filter(|_| replicated).map(|node| redis.snapshot(node)).collect();
        redis.state().replicas = replicas;
        redis
    }

    pub fn state(&self) -> MutexGuard<'_, RedisState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connect(&self) -> Box<dyn Backend> {
        let restarts = self.state().restarts;
        Box::new(NodeConnections { redis: self.clone(), restarts, used: Arc::default() })
    }

    pub fn snapshot(&self, node: Shard) -> Snapshot {
        let log = self.state().lua.as_ref().map(|lua| lua.snapshot(node));
        Snapshot(self.primary.snapshot(node), log.unwrap_or_default())
    }

    /// Unlike a restart, this leaves connections open.
    pub fn flush(&self, node: Shard) {
        self.replace(node, &Snapshot::default());
    }

    pub fn restart_from(&self, node: Shard, snapshot: &Snapshot) {
        self.replace(node, snapshot);
        self.state().restarts[usize::from(node)] += 1;
    }

    pub fn fail_over(&self, node: Shard) {
        let replica = self.state().replicas.get(usize::from(node)).cloned();
        if let Some(replica) = replica {
            self.restart_from(node, &replica);
            self.world.state().reached.insert(HardCase::Failover);
        }
    }

    fn replace(&self, node: Shard, snapshot: &Snapshot) {
        let state = &mut *self.state();
        self.world.trace(format_args!("node {node} goes back"));
        self.primary.restore(node, snapshot.0.clone());
        state.lua.iter_mut().for_each(|lua| lua.restore(node, &snapshot.1));
        if let Some(replica) = state.replicas.get_mut(usize::from(node)) {
            replica.clone_from(snapshot);
        }
    }

    fn run(&self, token: &str, shard: Shard, op: &Op) -> Result<Reply, StoreError> {
        let reply = self.primary.run(token, shard, op);
        self.state().lua.iter_mut().for_each(|lua| lua.compare(token, shard, op, &reply));
        self.world
            .state()
            .reached
            .extend(reply.as_ref().ok().and_then(|reply| hard_case(op, reply)));
        reply
    }
}

fn hard_case(op: &Op, reply: &Reply) -> Option<HardCase> {
    match (op, reply) {
        (Op::Swap(swap), _) if swap.shares.iter().any(|share| share.change > 1) => {
            Some(HardCase::SharedData)
        }
        (Op::Swap(swap), _) if !swap.uncounted && swap.unlist.iter().any(|m| m[0] == b'b') => {
            Some(HardCase::IndexBlock)
        }
        // The first byte of such an entry, after its version.
        (Op::Swap(swap), _)
            if swap.writes.iter().any(|w| w.field[0] == b'a' && w.body().first() == Some(&6)) =>
        {
            Some(HardCase::EarlyAmendment)
        }
        // The context is one such field, and each page is another.
        (Op::Swap(swap), _)
            if swap.writes.iter().filter(|w| w.field[0] == b'p' && !w.value.is_empty()).count()
                > 2 =>
        {
            Some(HardCase::Paging)
        }
        (Op::Status { checkpoints, .. }, _)
            if checkpoints.iter().any(|c| c.marker == Marker::Watermark) =>
        {
            Some(HardCase::Watermark)
        }
        // The field of the hint that names hot keys.
        (Op::Append { entries, .. }, _)
            if xxh3_128(&[0, 0, 4]).to_le_bytes().starts_with(&entries[0].0) =>
        {
            Some(HardCase::HotKey)
        }
        (Op::Scan { set: Set::Spill, to, .. }, Reply::Values(found)) if !found.is_empty() => {
            // The range ends just after the byte that begins each subscriber.
            let subscribers = to.last() == Some(&(b'S' + 1));
            Some(if subscribers { HardCase::SpilledSubscribers } else { HardCase::SpilledEvents })
        }
        _ => None,
    }
}

#[derive(Clone)]
struct NodeConnections {
    redis: SimulatedRedis,
    restarts: [u32; NODES as usize],
    used: Arc<Mutex<BTreeSet<Shard>>>,
}

impl NodeConnections {
    async fn reach(&self, node: Shard) -> Result<(), StoreError> {
        yield_to_scheduler().await;
        if self.redis.state().restarts[usize::from(node)] != self.restarts[usize::from(node)] {
            return Err(StoreError::Unavailable("a simulated restart".to_owned()));
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for NodeConnections {
    async fn call(&mut self, token: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError> {
        let mut order: Vec<_> = (0..ops.len()).collect();
        self.redis.world.state().rng.shuffle(&mut order);
        let mut replies = vec![Reply::Done; ops.len()];
        for place in order {
            let (shard, op) = &ops[place];
            self.reach(*shard).await?;
            self.used.lock().unwrap().insert(*shard);
            replies[place] = self.redis.run(token, *shard, op)?;
        }
        // The worker may also stop between the last operation and what it does with the replies.
        if self.redis.world.state().failure_odds > 0 {
            yield_to_scheduler().await;
        }
        Ok(replies)
    }

    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    async fn make_durable(&mut self) -> Result<(), StoreError> {
        let used = std::mem::take(&mut *self.used.lock().unwrap());
        let replicas = self.redis.state().replicas.len();
        for node in used.into_iter().take(replicas) {
            self.reach(node).await?;
            let snapshot = self.redis.snapshot(node);
            self.redis.state().replicas[usize::from(node)] = snapshot;
        }
        Ok(())
    }

    async fn memory(&mut self) -> Result<Memory, StoreError> {
        Ok(self.redis.state().memory)
    }

    async fn announce(&mut self, _: &[Shard]) -> Result<(), StoreError> {
        Ok(())
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.redis.world.now())
    }
}
