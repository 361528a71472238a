//! What can go wrong with Kafka, sorted by what the caller should do next.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BrokerError {
    /// Worth another try with new clients.
    #[error("{0}")]
    Unavailable(String),
    /// No retry helps; the message has the remedy.
    #[error("{0}")]
    Misconfigured(String),
    /// Nothing was published, and the same clients can try again.
    #[error("{0}")]
    Aborted(String),
    #[error("a partition no longer has the offset to resume from")]
    OutOfRange,
    #[error("a message is too large for its topic")]
    TooLarge,
}
