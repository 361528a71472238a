//! Output for people. Users' text cannot steer the terminal.

use std::io::{ErrorKind, Write, stdout};

use serde_json::Value;

use crate::base::EventKey;
use crate::base::wording::{printable, shell_word};
use crate::cli::error::CliError;

pub fn line(text: &str) -> Result<(), CliError> {
    writeln!(stdout(), "{text}").map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => CliError::ReaderLeft,
        _ => anyhow::Error::from(error).into(),
    })
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => printable(text),
        other => printable(&other.to_string()),
    }
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An event key, as the commands read it.
pub fn key(value: &Value) -> String {
    let part = |name| value[name].as_str().unwrap_or_default();
    EventKey::new(part("event_class"), part("event_type"), part("match_key")).to_string()
}

/// An id, as a shell reads it.
pub fn id(value: &Value) -> String {
    shell_word(value.as_str().unwrap_or_default())
}

/// Aligned columns; `empty` if there is no row.
pub fn table<const N: usize>(
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    empty: &str,
) -> Vec<String> {
    let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return vec![empty.to_owned()];
    }
    let widths: [usize; N] = std::array::from_fn(|n| {
        rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0).min(60)
    });
    let pad = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect::<Vec<_>>()
            .join("  ")
    };
    rows.iter().map(|row| pad(row).trim_end().to_owned()).collect()
}
