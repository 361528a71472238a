//! Why a worker had to stop.

use crate::kafka::BrokerError;
use crate::store::StoreError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Kafka(#[from] BrokerError),
    #[error(
        "Redis has lost writes: {0}. Nothing is read or published until they are restored from Kafka"
    )]
    Lost(String),
    #[error(
        "input is gone from Kafka unread: {0}. To go on without it, run `eventwait rebuild \
         --accept-gap`"
    )]
    Gap(String),
    /// A record needs a schema that only the registry has.
    #[error("{0}")]
    Registry(String),
    #[error("the store is being rebuilt")]
    Rebuilding,
    #[error(
        "auto_rebuild is off, so the service waits until `eventwait rebuild` has restored Redis"
    )]
    AutoRebuildOff,
    #[error(
        "another instance of this namespace keeps its shards, so it does not see that this Redis \
         needs a rebuild. It most likely uses a different Redis server; give every instance the \
         same redis setting"
    )]
    OtherStore,
}

impl ServiceError {
    /// Whether the settings must change before another try can succeed.
    pub fn is_misconfiguration(&self) -> bool {
        matches!(
            self,
            Self::Store(StoreError::Misconfigured(_)) | Self::Kafka(BrokerError::Misconfigured(_))
        )
    }

    /// Whether the store cannot serve until a rebuild has finished.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Rebuilding)
    }

    /// Whether a person must act before the store can be whole again.
    pub fn needs_operator(&self) -> bool {
        matches!(self, Self::Gap(_) | Self::AutoRebuildOff | Self::OtherStore)
    }
}
