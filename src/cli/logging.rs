//! Logs, on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

use super::error::CliError;
use crate::settings::LogFormat;

pub fn start(format: LogFormat, level: &str) -> Result<(), CliError> {
    // A bare word that is no level would be taken for a module's name, and silence everything.
    let bad = || {
        CliError::Usage(format!("log_level {level:?} is not one of error, warn, info and debug"))
    };
    for directive in level.split(',').filter(|directive| !directive.contains('=')) {
        directive.trim().parse::<tracing::level_filters::LevelFilter>().map_err(|_| bad())?;
    }
    let logs = tracing_subscriber::fmt()
        .with_writer(stderr)
        .with_env_filter(EnvFilter::try_new(level).map_err(|_| bad())?);
    match format {
        LogFormat::Text => logs.with_ansi(stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}
