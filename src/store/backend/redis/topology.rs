//! Finding the primaries: one Redis, the one that Sentinel names, or those of a cluster.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionInfo, InfoDict, Value};

use super::address::{Address, moved};
use super::errors::{explain, is_unauthenticated};
use super::layout::SLOTS;
use super::{RedisOptions, node::RedisNode};
use crate::store::StoreError;

/// A primary, and the slots that it serves.
pub struct Primary {
    pub info: ConnectionInfo,
    pub slots: Vec<RangeInclusive<u16>>,
}

/// Asks the seeds in turn, until one answers.
pub async fn discover(options: &RedisOptions) -> Result<Vec<Primary>, StoreError> {
    let mut failure = StoreError::Misconfigured("the redis setting names no host".to_owned());
    for seed in &options.address.seeds {
        let found = match &options.sentinel_master {
            Some(name) => ask_sentinel(seed, name, options).await,
            None => ask_server(seed, &options.address).await,
        };
        match found {
            Ok(primaries) => return Ok(primaries),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn sole(info: ConnectionInfo) -> Vec<Primary> {
    vec![Primary { info, slots: vec![0..=SLOTS - 1] }]
}

async fn ask_sentinel(
    seed: &ConnectionInfo,
    name: &str,
    options: &RedisOptions,
) -> Result<Vec<Primary>, StoreError> {
    // The URL's credentials and database are those of the primary.
    let mut settings = redis::RedisConnectionInfo::default();
    if let Some(password) = &options.sentinel_password {
        settings = settings.set_password(password.expose());
    }
    let sentinel = seed.clone().set_redis_settings(settings);
    let mut ask = redis::cmd("SENTINEL");
    ask.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
    let connect = options.address.connect(&sentinel, AsyncConnectionConfig::new());
    match async { ask.query_async(&mut connect.await?).await }.await {
        Ok(Some::<(String, u16)>((host, port))) => Ok(sole(moved(seed, &host, port))),
        Ok(None) => Err(StoreError::Misconfigured(format!(
            "the Sentinel at {} watches no primary named {name:?}; correct redis_sentinel_master",
            seed.addr()
        ))),
        Err(error) if is_unauthenticated(&error) => Err(StoreError::Misconfigured(format!(
            "the Sentinel at {} refused the authentication; correct redis_sentinel_password",
            seed.addr()
        ))),
        Err(error) => Err(explain(seed, &error)),
    }
}

async fn ask_server(seed: &ConnectionInfo, address: &Address) -> Result<Vec<Primary>, StoreError> {
    let mut connection = address.open(seed).await?;
    let info: InfoDict = RedisNode::info(&mut connection, &["server", "cluster"])
        .await
        .map_err(|e| explain(seed, &e))?;
    let mode = info.get::<String>("redis_mode").or_else(|| info.get("server_mode"));
    if mode.as_deref() == Some("sentinel") {
        return Err(StoreError::Misconfigured(format!(
            "{} is a Sentinel; set redis_sentinel_master to the name of the primary it watches",
            seed.addr()
        )));
    }
    if info.get("cluster_enabled") == Some(1) {
        return ask_cluster(seed, &mut connection).await;
    }
    Ok(sole(seed.clone()))
}

async fn ask_cluster(
    seed: &ConnectionInfo,
    connection: &mut MultiplexedConnection,
) -> Result<Vec<Primary>, StoreError> {
    let ranges: Vec<Vec<Value>> = redis::cmd("CLUSTER")
        .arg("SLOTS")
        .query_async(connection)
        .await
        .map_err(|e| explain(seed, &e))?;
    let mut primaries = HashMap::<(String, u16), Vec<RangeInclusive<u16>>>::new();
    for range in ranges {
        if let [Value::Int(first), Value::Int(last), Value::Array(node), ..] = &range[..]
            && let [host, Value::Int(port), ..] = &node[..]
        {
            let host = redis::from_redis_value_ref(host).unwrap_or_default();
            primaries.entry((host, *port as u16)).or_default().push(*first as u16..=*last as u16);
        }
    }
    let primary = |((host, port), slots): ((String, u16), _)| Primary {
        info: moved(seed, &host, port),
        slots,
    };
    Ok(primaries.into_iter().map(primary).collect())
}
