//! `eventwait definition`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::Value;

use super::connection::{ApiClient, segment};
use super::input::read;
use super::print::{items, table, text};
use crate::cli::error::CliError;

#[derive(Subcommand)]
pub enum DefinitionCommand {
    /// Load XML files, each under its stem; waiting activities are not changed
    #[command(after_help = "Example:\n  eventwait definition load definitions/*.xml")]
    Load {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// List the definitions in force
    List,
}

fn describe(answer: &Value) -> Vec<String> {
    let rows = items(&answer["definitions"]).iter().map(|definition| {
        let describe = |event: &Value| {
            let [class, kind, from] =
                ["event_class", "event_type", "match_key"].map(|name| text(&event[name]));
            format!("{class}/{kind}/{from}")
        };
        let events: Vec<_> = items(&definition["events"]).iter().map(describe).collect();
        [
            text(&definition["name"]),
            text(&definition["version"]),
            text(&definition["need"]),
            events.join(", "),
        ]
    });
    let lines = table(["NAME", "VERSION", "NEED", "EVENTS"], rows, "No definitions.");
    lines.into_iter().chain(items(&answer["warnings"]).iter().map(text)).collect()
}

pub fn run(command: DefinitionCommand, api: &ApiClient) -> Result<(), CliError> {
    let DefinitionCommand::Load { files } = command else {
        return api.print(&api.get("definitions", &[])?, describe);
    };
    for file in files {
        let stem = file.file_stem().and_then(|stem| stem.to_str()).filter(|stem| *stem != "-");
        let stem = stem.ok_or_else(|| {
            CliError::Usage("a definition is named after its file; give a file".to_owned())
        })?;
        api.print(
            &api.call("PUT", &format!("definitions/{}", segment(stem)), &[], &read(&file)?)?,
            describe,
        )?;
    }
    Ok(())
}
