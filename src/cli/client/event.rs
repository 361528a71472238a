//! `eventwait event`.

use std::path::PathBuf;

use clap::Subcommand;
use serde::Serialize;
use serde_json::value::RawValue;

use super::activity_text::summaries;
use super::connection::ApiClient;
use super::input::{self, read};
use super::print::{items, text};
use crate::base::EventKey;
use crate::base::wording::quote;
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
        key: EventKey,
    },
}

#[derive(clap::Args, Serialize)]
pub struct EventArgs {
    #[arg(value_name = "CLASS/TYPE/KEY")]
    #[serde(flatten)]
    key: Option<EventKey>,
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

/// A slash may have been meant as part of the type.
fn reading_of(key: EventKey) -> String {
    let (kind, match_key) = (quote(&key.event_type), quote(&key.match_key));
    format!(
        "Its type is {kind} and its match key {match_key}. For a slash in a class or a type, write \
         /Class/a%2Fb/key."
    )
}

pub fn run(command: EventCommand, api: &ApiClient) -> Result<(), CliError> {
    match command {
        EventCommand::Raise { file, event } => {
            let body = file.map_or_else(|| Ok(to_json(&event)), |file| read(&file))?;
            let answer = api.call("POST", "events", &[], &body)?;
            api.print(&answer, |answer| {
                let raised = format!("Events raised: {}", answer["accepted"]);
                let doubtful = event.key.filter(|key| key.match_key.contains('/'));
                [raised].into_iter().chain(doubtful.map(reading_of)).collect()
            })
        }
        EventCommand::Explain { key: EventKey { event_class, event_type, match_key } } => {
            let query = [
                ("event_class", Some(event_class.as_str())),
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
