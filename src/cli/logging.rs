//! Logs, on standard error.

use std::io::{IsTerminal, stderr};

use tracing::Metadata;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use super::error::CliError;
use crate::settings::LogFormat;

pub fn filter(level: &str) -> Result<EnvFilter, CliError> {
    // A bare word that is no level would be taken for a module's name, and silence everything.
    let bad = || {
        CliError::Usage(format!("log_level {level:?} is not one of error, warn, info and debug"))
    };
    for directive in level.split(',').filter(|directive| !directive.contains('=')) {
        directive.trim().parse::<tracing::level_filters::LevelFilter>().map_err(|_| bad())?;
    }
    EnvFilter::try_new(level).map_err(|_| bad())
}

/// Of OpenTelemetry's own lines, only those that come once: a variable that it ignores, and a
/// full queue. The others come with each export, whose failures the service logs itself.
fn is_wanted(line: &Metadata<'_>) -> bool {
    !line.target().starts_with("opentelemetry")
        || [".Config.", ".SpanDroppingStarted"].iter().any(|part| line.name().contains(part))
}

pub fn start(format: LogFormat, level: &str) -> Result<(), CliError> {
    let logs = tracing_subscriber::fmt().with_writer(stderr).with_env_filter(filter(level)?);
    let wanted = filter_fn(is_wanted);
    match format {
        LogFormat::Text => {
            logs.with_ansi(stderr().is_terminal()).with_target(false).finish().with(wanted).init();
        }
        LogFormat::Json => logs.json().flatten_event(true).finish().with(wanted).init(),
    }
    Ok(())
}
