//! One connection to one primary.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{Cmd, ConnectionInfo, InfoDict, Pipeline, RedisError, RedisResult, Value};

use super::RedisOptions;
use super::address::Address;
use super::commands::SCRIPTS;
use super::errors::explain;
use crate::store::{Memory, StoreError};

/// How old the figures from `INFO` may get.
const REFRESH: Duration = Duration::from_millis(500);
/// The same for memory, if it has a limit. A flood of events fills a small Redis quickly.
const MEMORY_REFRESH: Duration = Duration::from_millis(5);
/// How long to wait for replicas or the append-only file before starting again.
const WAIT_MILLIS: u64 = 3000;
/// How long a moving slot may hold up a command.
const MIGRATION: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct RedisNode {
    pub info: ConnectionInfo,
    connection: MultiplexedConnection,
    status: NodeStatus,
    /// Something was sent since the last wait.
    pub written: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
pub struct NodeStatus {
    at: Instant,
    pub memory: Memory,
    pub replicas: u32,
}

impl RedisNode {
    pub async fn open(address: &Address, info: &ConnectionInfo) -> Result<Self, StoreError> {
        let mut connection = address.open(info).await?;
        let status = Self::read_status(info, &mut connection).await?;
        Ok(Self { info: info.clone(), connection, status, written: Arc::default() })
    }

    pub async fn info(
        connection: &mut MultiplexedConnection,
        sections: &[&str],
    ) -> RedisResult<InfoDict> {
        // One call for each, since an old server must get far enough to be told that it is old.
        let mut pipeline = redis::pipe();
        for section in sections {
            pipeline.cmd("INFO").arg(section);
        }
        match pipeline.query_async::<Vec<String>>(connection).await {
            Ok(texts) => Ok(InfoDict::new(&texts.join("\n"))),
            Err(error) => Err(match error.clone().into_server_errors() {
                Some(errors) => errors.first().map_or(error, |(_, first)| first.clone().into()),
                None => error,
            }),
        }
    }

    async fn read_status(
        server: &ConnectionInfo,
        connection: &mut MultiplexedConnection,
    ) -> Result<NodeStatus, StoreError> {
        let info = Self::info(connection, &["memory", "replication"])
            .await
            .map_err(|e| explain(server, &e))?;
        if info.get::<String>("role").is_some_and(|role| role != "master") {
            return Err(StoreError::Unavailable(format!(
                "Redis at {} is a replica; name the primary, or the Sentinels that watch it",
                server.addr()
            )));
        }
        // A hosted Redis may count its replicas without listing them. They are then taken to be online.
        let replicas = (0..info.get("connected_slaves").unwrap_or(0u32))
            .map(|number| info.get::<String>(&format!("slave{number}")))
            .filter(|line| line.as_ref().is_none_or(|line| line.contains("state=online")))
            .count() as u32;
        let used = info.get("used_memory").unwrap_or(0u64);
        Ok(NodeStatus {
            at: Instant::now(),
            memory: Memory {
                used: used.saturating_sub(info.get("mem_not_counted_for_evict").unwrap_or(0)),
                limit: info.get("maxmemory").filter(|&limit| limit > 0),
                other_nodes: 0,
            },
            replicas,
        })
    }

    pub async fn status(&mut self) -> Result<NodeStatus, StoreError> {
        self.status_within(REFRESH).await
    }

    pub async fn memory(&mut self) -> Result<Memory, StoreError> {
        let age = if self.status.memory.limit.is_some() { MEMORY_REFRESH } else { REFRESH };
        Ok(self.status_within(age).await?.memory)
    }

    async fn status_within(&mut self, age: Duration) -> Result<NodeStatus, StoreError> {
        if self.status.at.elapsed() >= age {
            self.status = Self::read_status(&self.info, &mut self.connection).await?;
        }
        Ok(self.status)
    }

    pub async fn describe(&mut self) -> Result<InfoDict, StoreError> {
        let sections = ["server", "memory", "persistence", "replication"];
        Self::info(&mut self.connection, &sections).await.map_err(|e| explain(&self.info, &e))
    }

    pub async fn query<T: redis::FromRedisValue>(&mut self, cmd: &Cmd) -> Result<T, StoreError> {
        cmd.query_async(&mut self.connection).await.map_err(|error| explain(&self.info, &error))
    }

    /// Runs a pipeline, repeating any command that Redis put off without running it.
    pub async fn run(&mut self, pipeline: &Pipeline) -> Result<Vec<Value>, StoreError> {
        let sent = self.connection.send_packed_commands(pipeline, 0, pipeline.len()).await;
        let mut values = sent.map_err(|error| explain(&self.info, &error))?;
        let started = Instant::now();
        for (cmd, value) in pipeline.cmd_iter().zip(&mut values) {
            let mut loaded = false;
            while let Value::ServerError(error) = value {
                match error.code() {
                    "BADTOKEN" => return Err(StoreError::TokenChanged),
                    "BEHIND" => return Err(StoreError::Behind),
                    "NOSCRIPT" if !loaded => {
                        self.load_scripts().await?;
                        loaded = true;
                    }
                    // A shard's keys are of use only together, so wait until its slot has moved.
                    "ASK" | "TRYAGAIN" if started.elapsed() < MIGRATION => {
                        tokio::time::sleep(Duration::from_millis(20)).await;
                    }
                    _ => return Err(explain(&self.info, &RedisError::from(error.clone()))),
                }
                let sent = self.connection.send_packed_command(cmd).await;
                *value = sent.map_err(|error| explain(&self.info, &error))?;
            }
        }
        Ok(values)
    }

    pub async fn load_scripts(&mut self) -> Result<(), StoreError> {
        let mut pipeline = redis::pipe();
        for script in SCRIPTS {
            pipeline.cmd("SCRIPT").arg("LOAD").arg(script.source);
        }
        pipeline.exec_async(&mut self.connection).await.map_err(|error| explain(&self.info, &error))
    }

    /// Waits until `replicas` have this connection's writes, and the file too if that is asked for.
    pub async fn wait(&mut self, replicas: u32, options: &RedisOptions) -> Result<(), StoreError> {
        let at = self.info.addr().clone();
        if replicas > 0 {
            let reached: u32 =
                self.query(redis::cmd("WAIT").arg(replicas).arg(WAIT_MILLIS)).await?;
            if reached < replicas {
                return Err(StoreError::Unavailable(format!(
                    "only {reached} of the {replicas} replicas of Redis at {at} confirmed a write"
                )));
            }
        }
        if options.wait_for_aof {
            let (local, _): (u32, u32) =
                self.query(redis::cmd("WAITAOF").arg(1).arg(0).arg(WAIT_MILLIS)).await?;
            if local == 0 {
                return Err(StoreError::Unavailable(format!(
                    "Redis at {at} did not sync its append-only file"
                )));
            }
        }
        self.written.store(false, Relaxed);
        Ok(())
    }
}
