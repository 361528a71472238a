//! The in-memory store as a cluster: each shard is a node, whose replica has only what some
//! connection has waited for.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use eventwait::domain::Timestamp;
use eventwait::store::memory::{MemoryShard, MemoryStore};
use eventwait::store::{Backend, Memory, Mode, Op, Reply, Shard, Store, StoreError, StoreToken};

use super::world::{World, yield_to_scheduler};

pub const TOKEN: StoreToken = StoreToken { shards: 2, epoch: 1, mode: Mode::Serving };

#[derive(Clone)]
pub struct Cluster {
    world: World,
    pub primary: MemoryStore,
    /// Each shard's replica, and how often it has taken over. Empty in a run without failovers.
    replicas: Arc<Mutex<Vec<(MemoryShard, u32)>>>,
}

impl Cluster {
    pub fn new(world: &World, replicated: bool) -> Self {
        let clock = world.clone();
        let primary = MemoryStore::new(move || Timestamp(clock.now()));
        let mut replicas = Vec::new();
        for shard in 0..TOKEN.shards {
            primary
                .run("", shard, &Op::SetToken { expect: None, token: TOKEN.to_string() })
                .unwrap();
            replicas.extend(replicated.then(|| (primary.snapshot(shard), 0)));
        }
        Self { world: world.clone(), primary, replicas: Arc::new(Mutex::new(replicas)) }
    }

    pub fn connect(&self) -> Store {
        let failovers = self.replicas.lock().unwrap().iter().map(|(_, count)| *count).collect();
        Store::new(
            Box::new(Connection { cluster: self.clone(), failovers, used: Arc::default() }),
            TOKEN,
        )
    }

    pub fn has_failed_over(&self) -> bool {
        self.replicas.lock().unwrap().iter().any(|(_, count)| *count > 0)
    }

    pub fn fail_over(&self, shard: Shard) {
        if let Some((replica, count)) = self.replicas.lock().unwrap().get_mut(usize::from(shard)) {
            self.primary.restore(shard, replica.clone());
            *count += 1;
        }
    }
}

#[derive(Clone)]
struct Connection {
    cluster: Cluster,
    failovers: Vec<u32>,
    used: Arc<Mutex<BTreeSet<Shard>>>,
}

impl Connection {
    async fn reach(&self, shard: Shard) -> Result<(), StoreError> {
        yield_to_scheduler().await;
        let shard = usize::from(shard);
        let failovers = self.cluster.replicas.lock().unwrap().get(shard).map(|(_, count)| *count);
        if failovers != self.failovers.get(shard).copied() {
            return Err(StoreError::Unavailable("a simulated failover".to_owned()));
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Connection {
    async fn call(&mut self, token: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError> {
        let mut order: Vec<_> = (0..ops.len()).collect();
        self.cluster.world.state().rng.shuffle(&mut order);
        let mut replies = vec![Reply::Done; ops.len()];
        for place in order {
            let (shard, op) = &ops[place];
            self.reach(*shard).await?;
            self.used.lock().unwrap().insert(*shard);
            replies[place] = self.cluster.primary.run(token, *shard, op)?;
        }
        // The worker may also stop between the last operation and what it does with the replies.
        if self.cluster.world.state().failure_odds > 0 {
            yield_to_scheduler().await;
        }
        Ok(replies)
    }

    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    async fn make_durable(&mut self) -> Result<(), StoreError> {
        let used = std::mem::take(&mut *self.used.lock().unwrap());
        for shard in used.into_iter().take(self.failovers.len()) {
            self.reach(shard).await?;
            self.cluster.replicas.lock().unwrap()[usize::from(shard)].0 =
                self.cluster.primary.snapshot(shard);
        }
        Ok(())
    }

    async fn memory(&mut self) -> Result<Memory, StoreError> {
        Ok(Memory::default())
    }

    async fn announce(&mut self, _: &[Shard]) -> Result<(), StoreError> {
        Ok(())
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.cluster.world.now())
    }
}
