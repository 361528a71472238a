//! A Redis Cluster of three primaries, each with a replica or without.

use super::private_redis::{PrivateRedis, url_of};
use super::{ports, servers, wait};

const PRIMARIES: usize = 3;
const SLOTS: usize = 16384;

pub struct RedisCluster {
    pub nodes: Vec<PrivateRedis>,
}

fn id(node: &PrivateRedis) -> String {
    node.query("CLUSTER MYID")
}

impl RedisCluster {
    pub fn without_replicas() -> Self {
        Self::start(PRIMARIES)
    }

    pub fn with_replicas() -> Self {
        let cluster = Self::start(2 * PRIMARIES);
        let (primaries, replicas) = cluster.nodes.split_at(PRIMARIES);
        for (primary, replica) in primaries.iter().zip(replicas) {
            replica.run(&format!("CLUSTER REPLICATE {}", id(primary)));
        }
        cluster.await_able_to_fail_over();
        cluster
    }

    fn start(count: usize) -> Self {
        let config = || {
            format!(
                "cluster-enabled yes\ncluster-port {}\ncluster-node-timeout 3000\n\
                 cluster-allow-replica-migration no\nrepl-diskless-sync-delay 0\n",
                ports::free_port()
            )
        };
        let launch = |_| PrivateRedis::launch(&servers::redis_program(), config, &[]);
        let nodes: Vec<_> = (0..count).map(launch).collect();
        for (number, node) in nodes.iter().enumerate() {
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", number + 1));
            if number < PRIMARIES {
                let [first, next] = [number, number + 1].map(|n| n * SLOTS / PRIMARIES);
                node.run(&format!("CLUSTER ADDSLOTSRANGE {first} {}", next - 1));
            }
            let (_, bus): (String, u16) = node.query("CONFIG GET cluster-port");
            for other in &nodes[..number] {
                other.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port));
            }
        }
        let cluster = Self { nodes };
        cluster.await_agreement(|view| view.lines().count() == count);
        cluster
    }

    pub fn url(&self) -> String {
        url_of(&self.nodes)
    }

    /// Waits until every node is up, and its `CLUSTER NODES` is sound and passes `test`.
    fn await_agreement(&self, test: impl Fn(&str) -> bool) {
        wait::until("the nodes of the cluster to agree", || {
            self.nodes.iter().all(|node| {
                // A replica gives an error while it loads its primary's data.
                let [view, info] = ["CLUSTER NODES", "CLUSTER INFO"]
                    .map(|command| node.try_query::<String>(command).unwrap_or_default());
                info.contains("cluster_state:ok")
                    && !view.contains("handshake")
                    && !view.contains("fail")
                    && test(&view)
            })
        });
    }

    pub fn await_able_to_fail_over(&self) {
        self.await_agreement(|view| view.matches("slave").count() == PRIMARIES);
        for primary in (0..self.nodes.len()).filter(|&node| self.nodes[node].is_primary()) {
            self.replica_of(primary);
        }
    }

    /// Waits for the primary to have a replica that is online.
    pub fn replica_of(&self, primary: usize) -> usize {
        wait::until_some("a replica to be online", || {
            self.nodes.iter().position(|node| node.follows(&self.nodes[primary]))
        })
    }

    /// Each slot that has a shard, with its primary; in order of slot.
    pub fn shards(&self) -> Vec<(u16, usize)> {
        let mut shards = Vec::new();
        for (number, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.is_primary()) {
            for key in node.query::<Vec<String>>("KEYS *:meta") {
                shards.push((node.query(&format!("CLUSTER KEYSLOT {key}")), number));
            }
        }
        shards.sort_unstable();
        shards
    }

    /// Moves a slot from one primary to another key by key, as `redis-cli --cluster reshard` does.
    pub fn move_slot(&self, slot: u16, from: usize, to: usize) {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        target.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(source)));
        source.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(target)));
        let next = format!("CLUSTER GETKEYSINSLOT {slot} 1");
        wait::until("the slot to be empty", || {
            let key = source.query::<Vec<String>>(&next).pop();
            key.map(|key| source.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 30000", target.port)))
                .is_none()
        });
        let others = self.nodes.iter().filter(|node| node.is_primary());
        for node in [target, source].into_iter().chain(others) {
            node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", id(target)));
        }
    }

    /// The primary after `node`, going round.
    pub fn next_primary(&self, node: usize) -> usize {
        let mut after = (node + 1..self.nodes.len()).chain(0..node);
        after.find(|&other| self.nodes[other].is_primary()).unwrap()
    }
}
