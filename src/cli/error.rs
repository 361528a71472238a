//! Why a command failed, which decides its exit code.

use crate::settings::SettingsError;

#[derive(Debug, thiserror::Error)]
pub enum CliError {
    /// The flags or settings are wrong: exit code 2.
    #[error("{0}")]
    Usage(String),
    /// Exit code 3.
    #[error("{0}")]
    NotFound(String),
    /// A reader such as `head` has had enough, which is no failure.
    #[error("the output was closed")]
    ReaderLeft,
    #[error("{0:#}")]
    Other(#[from] anyhow::Error),
}

impl From<SettingsError> for CliError {
    fn from(error: SettingsError) -> Self {
        match error {
            SettingsError::Invalid(message) => Self::Usage(message),
            SettingsError::Definitions(_) => Self::Other(error.into()),
        }
    }
}
