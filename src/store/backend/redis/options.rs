//! The settings of a connection to Redis.

use super::Address;
use crate::base::Secret;

#[derive(Clone)]
pub struct RedisOptions {
    pub address: Address,
    pub namespace: String,
    /// With this, `address` names Sentinels.
    pub sentinel_master: Option<String>,
    pub sentinel_password: Option<Secret>,
    pub wait_for_replicas: bool,
    pub wait_for_aof: bool,
}
