//! Why settings cannot be used.

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// A setting is wrong, or does not fit the others. The text has the cause and the remedy.
    #[error("{0}")]
    Invalid(String),
    /// The settings are right, and the files that `definitions` names are not.
    #[error("the definitions cannot be loaded:\n{0}")]
    Definitions(String),
}

pub fn refuse<T>(message: impl Into<String>) -> Result<T, SettingsError> {
    Err(SettingsError::Invalid(message.into()))
}
