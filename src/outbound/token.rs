//! Tokens with which to sign in to Kafka.

use std::time::Duration;

use crate::base::Secret;

pub struct BearerToken {
    pub value: Secret,
    pub lifetime: Duration,
}

/// Each has the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
}

pub trait TokenIssuer: Send + Sync {
    fn issue(&self) -> Result<BearerToken, TokenError>;
}
