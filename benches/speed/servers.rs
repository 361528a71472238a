//! The Redis of one side, and how it persists during a timed run.

use crate::support::private_redis::PrivateRedis;
use crate::usage::Role;

#[derive(Clone, Copy, PartialEq)]
pub enum Persistence {
    /// As the docs recommend. Real snapshots are minutes apart, so one is started half-way through.
    Snapshots,
    AppendOnly,
    None,
}

pub struct RedisServers {
    pub nodes: Vec<PrivateRedis>,
    persistence: Persistence,
}

impl RedisServers {
    pub fn single(persistence: Persistence) -> Self {
        Self::new(vec![PrivateRedis::start(&[])], persistence)
    }

    pub fn new(nodes: Vec<PrivateRedis>, persistence: Persistence) -> Self {
        for node in nodes.iter().filter(|_| persistence == Persistence::AppendOnly) {
            node.run("CONFIG SET appendonly yes appendfsync everysec");
        }
        Self { nodes, persistence }
    }

    pub fn processes(&self) -> impl Iterator<Item = (Role, u32)> {
        self.nodes.iter().map(|node| (Role::Redis, node.process.id()))
    }

    pub fn start_snapshot(&self) {
        for node in self.nodes.iter().filter(|_| self.persistence == Persistence::Snapshots) {
            node.run("BGSAVE");
        }
    }

    pub fn is_saving_snapshot(&self) -> bool {
        self.nodes.iter().any(|node| node.info("rdb_bgsave_in_progress") != Some(0))
    }

    /// The CPU time of a rewrite is Redis's only once the child has ended.
    pub fn is_rewriting(&self) -> bool {
        self.nodes.iter().any(|node| node.info("aof_rewrite_in_progress") != Some(0))
    }

    /// The bytes that Redis has allocated, less its buffers for clients and the append-only file.
    pub fn stored_bytes(&self) -> f64 {
        let stored = |node: &PrivateRedis| {
            let info: redis::InfoDict = node.query("INFO memory");
            let [used, clients, file] = ["used_memory", "mem_clients_normal", "mem_aof_buffer"]
                .map(|field| info.get::<f64>(field).unwrap());
            used - clients - file
        };
        self.nodes.iter().map(stored).sum()
    }
}
