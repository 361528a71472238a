//! A primary and its replica, watched by three Sentinels.

use std::collections::HashMap;

use super::private_redis::{PrivateRedis, url_of};
use super::{servers, wait};

pub const MASTER: &str = "main";

pub struct Sentinels {
    sentinels: [PrivateRedis; 3],
    /// The primary first.
    servers: [PrivateRedis; 2],
}

impl Sentinels {
    pub fn start() -> Self {
        let servers = [(); 2].map(|()| PrivateRedis::start(&[]));
        servers[1].follow(&servers[0]);
        let config = || {
            format!(
                "sentinel monitor {MASTER} 127.0.0.1 {} 2\n\
                 sentinel down-after-milliseconds {MASTER} 2000\n\
                 sentinel failover-timeout {MASTER} 5000\n",
                servers[0].port
            )
        };
        let sentinels = [(); 3].map(|()| {
            let sentinel = PrivateRedis::launch(&servers::redis_program(), config, &["--sentinel"]);
            // By default it looks at replicas every 10 s, and sits out 30 s after being starved.
            sentinel.run("SENTINEL DEBUG info-period 500 tilt-period 1000");
            sentinel
        });
        let group = Self { sentinels, servers };
        group.await_able_to_fail_over();
        group
    }

    pub fn url(&self) -> String {
        url_of(&self.sentinels)
    }

    /// Kills the primary, and returns once its replica has been promoted.
    pub fn kill_primary(&mut self) {
        self.servers[0].kill();
        self.await_promotion();
    }

    /// Brings back the server that was killed, as the replica.
    pub fn revive(&mut self) {
        self.servers[1].restart();
        self.servers[1].follow(&self.servers[0]);
    }

    /// Promotes the replica while the primary lives, and so goes on taking writes for a while.
    pub fn force_failover(&mut self) {
        let command = format!("SENTINEL FAILOVER {MASTER}");
        wait::until("a failover to begin", || self.sentinels[0].try_query::<()>(&command).is_ok());
        self.await_promotion();
    }

    fn await_promotion(&mut self) {
        self.servers.swap(0, 1);
        let command = format!("SENTINEL GET-MASTER-ADDR-BY-NAME {MASTER}");
        wait::until("the Sentinels to name the new primary", || {
            self.sentinels
                .iter()
                .any(|sentinel| sentinel.query::<(String, u16)>(&command).1 == self.servers[0].port)
        });
    }

    pub fn await_able_to_fail_over(&self) {
        let [primary, replica] = &self.servers;
        wait::until("the replica to be online", || replica.follows(primary));
        for sentinel in &self.sentinels {
            wait::until("a Sentinel to know the others, and the replica", || {
                let master: HashMap<String, String> =
                    sentinel.query(&format!("SENTINEL MASTER {MASTER}"));
                let replicas: Vec<HashMap<String, String>> =
                    sentinel.query(&format!("SENTINEL REPLICAS {MASTER}"));
                master["port"] == primary.port.to_string()
                    && master["num-other-sentinels"] == "2"
                    && replicas
                        .iter()
                        .any(|r| r["flags"] == "slave" && r["master-link-status"] == "ok")
            });
        }
    }
}
