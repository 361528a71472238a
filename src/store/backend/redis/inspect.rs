//! Checking that a server can keep what it is given.

use redis::InfoDict;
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
        // The volatile policies evict only keys with a TTL, and the store has none.
        Some(policy) if policy != "noeviction" && !policy.starts_with("volatile-") => {
            return refuse(format!(
                "has maxmemory-policy {policy}, and eviction would strand waiting activities; \
                 set maxmemory-policy to noeviction, or to a volatile-* policy"
            ));
        }
        Some(_) => {}
        None => warn!(
            "Redis at {at} hides its maxmemory-policy; make sure that it is noeviction or volatile-*"
        ),
    }
    for (field, consequence) in hidden_fields(&info, options) {
        warn!("Redis at {at} hides {field} in INFO, so {consequence}");
    }

    let appends = info.get::<u8>("aof_enabled") == Some(1);
    if options.wait_for_aof && (!appends || numbers[..] < [7, 2][..]) {
        return refuse(
            "cannot serve redis_wait_for_aof, which needs version 7.2 and appendonly yes; change \
             the server or turn the setting off"
                .to_owned(),
        );
    }
    Ok(())
}

/// The fields that a hosted Redis leaves out, each with the protection that is then off.
fn hidden_fields(info: &InfoDict, options: &RedisOptions) -> Vec<(&'static str, &'static str)> {
    let replicas = "redis_wait_for_replicas has no effect. A failover may lose writes, which a \
                    rebuild must then restore from Kafka";
    let memory = "memory_limit has no effect. Nothing is refused or paused as Redis fills; watch \
                  its memory with your provider's metrics";
    let protections = [
        (options.wait_for_replicas, &["connected_slaves"][..], replicas),
        (true, &["maxmemory", "used_memory"], memory),
    ];
    let wanted = protections.into_iter().filter(|(is_wanted, ..)| *is_wanted);
    wanted
        .filter_map(|(_, fields, consequence)| {
            Some((*fields.iter().find(|field| !info.contains_key(field))?, consequence))
        })
        .collect()
}
