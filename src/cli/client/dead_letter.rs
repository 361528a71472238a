//! `eventwait dead-letter`.

use clap::Subcommand;

use super::connection::{ApiClient, segment};
use super::print::{items, table, text};
use crate::cli::error::CliError;

#[derive(Subcommand)]
pub enum DeadLetterCommand {
    /// List the latest dead letters
    #[command(
        after_help = "Example:\n  eventwait dead-letter list --json | jq -r '.dead_letters[].value'"
    )]
    List {
        /// How many, up to 1000
        #[arg(long, default_value_t = 50)]
        limit: usize,
        /// Only those with this cause, such as unknown-definition
        #[arg(long, value_name = "CAUSE")]
        error: Option<String>,
        /// Only the commands for this activity
        #[arg(long, value_name = "ID")]
        activity: Option<String>,
    },
    /// Send refused records again, with their original timestamps
    #[command(after_help = "Example:\n  eventwait dead-letter replay 0-17 3-4")]
    Replay {
        /// As `list` shows them
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

pub fn run(command: DeadLetterCommand, api: &ApiClient) -> Result<(), CliError> {
    match command {
        DeadLetterCommand::List { limit, error, activity } => {
            let limit = limit.to_string();
            let query = [
                ("limit", Some(&*limit)),
                ("error", error.as_deref()),
                ("activity_id", activity.as_deref()),
            ];
            api.print(&api.get("dead-letters", &query)?, |page| {
                let rows = items(&page["dead_letters"]).iter();
                let rows = rows.map(|dead_letter| {
                    ["id", "refused_at", "source", "error", "message"]
                        .map(|name| text(&dead_letter[name]))
                });
                table(["ID", "REFUSED", "SOURCE", "ERROR", "MESSAGE"], rows, "No dead letters.")
            })
        }
        DeadLetterCommand::Replay { ids } => ids.iter().try_for_each(|id| {
            let answer =
                api.call("POST", &format!("dead-letters/{}/replay", segment(id)), &[], &[])?;
            api.print(&answer, |_| vec![format!("Replayed {id}.")])
        }),
    }
}
