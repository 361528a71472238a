//! Checking at start-up that a server can keep what it is given.

use tracing::warn;

use super::RedisOptions;
use super::node::RedisNode;
use crate::store::StoreError;

pub async fn inspect(node: &mut RedisNode, options: &RedisOptions) -> Result<(), StoreError> {
    let at = node.info.addr().clone();
    let info = node.describe().await?;
    let refuse =
        |message: String| Err(StoreError::Misconfigured(format!("Redis at {at} {message}")));

    let version = info.get::<String>("redis_version").unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if !numbers.is_empty() && numbers[..] < [7][..] {
        return refuse(format!("is version {version}; use Redis 7 or later, or Valkey"));
    }
    match info.get::<String>("maxmemory_policy") {
        Some(policy) if policy != "noeviction" => {
            return refuse(format!(
                "has maxmemory-policy {policy}, and eviction would strand waiting activities; \
                 set maxmemory-policy to noeviction"
            ));
        }
        Some(_) => {}
        None => warn!("Redis at {at} hides its maxmemory-policy; make sure that it is noeviction"),
    }

    let appends = info.get::<u8>("aof_enabled") == Some(1);
    if options.wait_for_aof && (!appends || numbers[..] < [7, 2][..]) {
        return refuse(
            "cannot serve redis_wait_for_aof, which needs version 7.2 and appendonly yes; change \
             the server or turn the setting off"
                .to_owned(),
        );
    }
    if !appends {
        match node.query::<Vec<String>>(redis::cmd("CONFIG").arg("GET").arg("save")).await {
            Ok(save) if save.get(1).is_some_and(String::is_empty) => warn!(
                "Redis at {at} persists nothing, so restarting it calls for `eventwait rebuild`; \
                 set appendonly yes"
            ),
            Ok(save) if save.len() == 2 => warn!(
                "Redis at {at} persists only snapshots, so a crash calls for `eventwait rebuild`; \
                 set appendonly yes"
            ),
            _ => warn!("Redis at {at} hides its settings; make sure that it persists its data"),
        }
    }
    Ok(())
}
