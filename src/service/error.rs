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
        "Redis has lost writes: {0}. Nothing is read or published until `eventwait rebuild` has \
         restored them from Kafka"
    )]
    Lost(String),
    #[error(
        "input is gone from Kafka unread: {0}. To go on without it, run `eventwait rebuild \
         --accept-gap`"
    )]
    Gap(String),
    #[error("the store is being rebuilt; if no `eventwait rebuild` is running, run it again")]
    Rebuilding,
}

impl ServiceError {
    /// Whether the settings must change before another try can succeed.
    pub fn is_misconfiguration(&self) -> bool {
        matches!(
            self,
            Self::Store(StoreError::Misconfigured(_)) | Self::Kafka(BrokerError::Misconfigured(_))
        )
    }

    pub fn needs_rebuild(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Gap(_) | Self::Rebuilding)
    }
}
