//! How many replicas a write must reach.
//!
//! All of those online, since any may be promoted. When one goes, it may have died, or it may have
//! been promoted and left this server a primary in name only. The two look alike until the
//! failover is announced, so the number falls only after a pause.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

use super::node::RedisNode;
use crate::store::StoreError;

/// Sentinels and cluster nodes spread the news of a promotion within about three seconds.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Replicas(Mutex<HashMap<String, Expected>>);

struct Expected {
    count: u32,
    short_since: Option<Instant>,
}

impl Replicas {
    pub async fn to_wait_for(&self, node: &mut RedisNode) -> Result<u32, StoreError> {
        let status = node.status().await?;
        let at = node.info.addr().to_string();
        let mut servers = self.0.lock();
        let expected =
            servers.entry(at.clone()).or_insert(Expected { count: 0, short_since: None });
        if status.replicas < expected.count {
            if expected.short_since.get_or_insert_with(Instant::now).elapsed() < PAUSE {
                return Err(StoreError::Unavailable(format!(
                    "Redis at {at} lacks a replica; waiting to see whether a failover is under way"
                )));
            }
            warn!("Redis at {at} has {} replicas online; going on with those", status.replicas);
        }
        *expected = Expected { count: status.replicas, short_since: None };
        Ok(status.replicas)
    }
}
