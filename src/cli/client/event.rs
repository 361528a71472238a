//! `eventwait event`.

use std::path::PathBuf;

use clap::Subcommand;
use serde::Serialize;
use serde_json::value::RawValue;

use super::activity::summaries;
use super::connection::ApiClient;
use super::input::{self, KeyArg, read};
use super::print::{items, text};
use crate::cli::error::CliError;
use crate::wire::outgoing::to_json;

#[derive(Subcommand)]
pub enum EventCommand {
    /// Raise an event
    #[command(after_help = "Examples:
  eventwait event raise Task/Close/42 --data '{\"result\": \"ok\"}'
  eventwait event raise --file events.json")]
    Raise {
        /// One event or an array of them as JSON, or - for standard input
        #[arg(
            long,
            value_name = "FILE",
            conflicts_with = "EventArgs",
            required_unless_present = "key"
        )]
        file: Option<PathBuf>,
        #[command(flatten)]
        event: EventArgs,
    },
    /// Say who waits on a key, and which events are held for it
    #[command(after_help = "Example:\n  eventwait event explain Task/Close/42")]
    Explain {
        #[arg(value_name = "CLASS/TYPE/KEY")]
        key: KeyArg,
    },
}

#[derive(clap::Args, Serialize)]
pub struct EventArgs {
    #[arg(value_name = "CLASS/TYPE/KEY")]
    #[serde(flatten)]
    key: Option<KeyArg>,
    /// Passed on in completions
    #[arg(long, value_name = "JSON", value_parser = input::json)]
    data: Option<Box<RawValue>>,
    /// Makes raising it again safe
    #[arg(long)]
    id: Option<String>,
    /// Who raised it
    #[arg(long, value_name = "NAME")]
    raised_by: Option<String>,
}

pub fn run(command: EventCommand, api: &ApiClient) -> Result<(), CliError> {
    match command {
        EventCommand::Raise { file, event } => {
            let body = file.map_or_else(|| Ok(to_json(&event)), |file| read(&file))?;
            let answer = api.call("POST", "events", &[], &body)?;
            api.print(&answer, |answer| vec![format!("Events raised: {}", answer["accepted"])])
        }
        EventCommand::Explain { key: KeyArg { event_class, event_type, match_key } } => {
            let query = [
                ("event_class", Some(&*event_class)),
                ("event_type", Some(&event_type)),
                ("match_key", Some(&match_key)),
            ];
            api.print(&api.get("events/explain", &query)?, |view| {
                let mut lines = summaries(items(&view["waiting"]));
                lines.extend(
                    (view["more"] == true).then(|| "More activities wait on it.".to_owned()),
                );
                lines.extend(
                    items(&view["held"])
                        .iter()
                        .map(|event| format!("An event of {} is held.", text(&event["time"]))),
                );
                lines
            })
        }
    }
}
