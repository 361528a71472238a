//! `eventwait activity`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Subcommand;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::activity_text::{cancelled, details, explanation, summaries};
use super::amend::AmendArgs;
use super::connection::{ApiClient, ApiResponse, segment};
use super::input::{self, read};
use super::labels;
use super::print::items;
use crate::base::wording::shell_word;
use crate::base::{EventKey, Millis};
use crate::cli::error::CliError;
use crate::wire::outgoing::to_json;

const NOT_FOUND: u8 = 3;
/// The activity ended, but was not satisfied.
const NOT_SATISFIED: u8 = 4;
const STILL_WAITING: u8 = 5;

#[derive(Subcommand)]
pub enum ActivityCommand {
    /// Register an activity
    #[command(after_help = "Examples:
  eventwait activity register order-9 --event Payment/Settled/p-1 --deadline 2d --wait
  eventwait activity register case-17 --file registration.json

With --wait, the exit code is 0 if it was satisfied, 4 if it ended otherwise, and 5 if it still waits.")]
    Register {
        id: String,
        /// The whole registration as JSON, or - for standard input
        #[arg(long, value_name = "FILE", conflicts_with = "RegisterArgs", required_unless_present_any = ["events", "definition", "open"])]
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: Box<RegisterArgs>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Change an activity that waits
    #[command(after_help = "Examples:
  eventwait activity amend case-17 --add Child/Approve/902 --deadline 7d --by mweber --reason 'child added'
  eventwait activity amend case-17 --waive Parent/Approve/501 --by supervisor
  eventwait activity amend case-17 --file amendment.json")]
    Amend {
        id: String,
        /// The whole amendment as JSON, or - for standard input
        #[arg(long, value_name = "FILE", conflicts_with = "AmendArgs", required_unless_present_any = ["add", "remove", "waive", "deadline", "no_deadline", "seal"])]
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: Box<AmendArgs>,
    },
    /// Cancel an activity, or all that have some labels
    #[command(after_help = "Examples:
  eventwait activity cancel order-9 --reason withdrawn
  eventwait activity cancel --label customer=77 --reason 'account closed'")]
    Cancel {
        #[arg(required_unless_present = "labels", conflicts_with = "labels")]
        id: Option<String>,
        /// Cancel every waiting activity with this label; may be repeated for those that have all
        #[arg(long = "label", value_name = "NAME=VALUE", value_parser = labels::label)]
        labels: Vec<String>,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
        /// Comes back in the completion
        #[arg(long)]
        reason: Option<String>,
    },
    /// Show an activity and its wait records
    #[command(after_help = "Example:\n  eventwait activity show order-9 --wait 30s")]
    Show {
        id: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// List activities, in order of id
    #[command(
        after_help = "Example:\n  eventwait activity list --state waiting --prefix order- --older-than 2h"
    )]
    List(List),
    /// Say why an activity is still waiting
    #[command(after_help = "Examples:
  eventwait activity explain order-9
  eventwait activity explain order-9 --event Box/Packed/b-22

Near misses are sought for 20 wait records at a time. The exit code is 3 if nothing is known of the id.")]
    Explain {
        id: String,
        /// Look only into the wait records for this event
        #[arg(long, value_name = "CLASS/TYPE/KEY")]
        event: Option<EventKey>,
        /// Pass over this many wait records
        #[arg(long, default_value_t = 0, value_name = "N")]
        skip: usize,
        /// Look among older completions, from where an earlier answer stopped
        #[arg(long, value_name = "CURSOR")]
        before: Option<String>,
    },
}

#[derive(clap::Args, Serialize)]
pub struct RegisterArgs {
    /// An event to wait for; may be repeated
    #[arg(long = "event", value_name = "CLASS/TYPE/KEY")]
    events: Option<Vec<EventKey>>,
    /// all, any, or a number of the events
    #[arg(long)]
    need: Option<String>,
    /// A definition's name, in place of events
    #[arg(long, value_name = "NAME")]
    definition: Option<String>,
    /// The data that the definition reads
    #[arg(long, value_name = "JSON", value_parser = input::json)]
    wdos: Option<Box<RawValue>>,
    /// An event that cancels it; may be repeated
    #[arg(long, value_name = "CLASS/TYPE/KEY")]
    cancel_on: Option<Vec<EventKey>>,
    /// Count events from this long before now
    #[arg(long, value_name = "DURATION")]
    lookback: Option<String>,
    /// End it after this long
    #[arg(long, value_name = "DURATION", value_parser = |after: &str| Ok::<_, String>(serde_json::json!({"after": after})))]
    deadline: Option<Value>,
    /// Comes back in the completion
    #[arg(long, value_name = "JSON", value_parser = input::json)]
    context: Option<Box<RawValue>>,
    /// A label by which to find or cancel it; may be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = labels::label)]
    #[serde(serialize_with = "labels::as_object")]
    labels: Vec<String>,
    /// Keep it from being satisfied until an amendment seals it
    #[arg(long)]
    open: bool,
}

#[derive(clap::Args)]
pub struct Wait {
    /// Wait until it completes, or for at most this long
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "36500d")]
    wait: Option<Millis>,
}

#[derive(clap::Args)]
pub struct List {
    /// Only those in this state
    #[arg(long, value_parser = ["waiting", "completed"])]
    state: Option<String>,
    /// What the id begins with
    #[arg(long)]
    prefix: Option<String>,
    /// Only those registered from this definition
    #[arg(long, value_name = "NAME")]
    definition: Option<String>,
    /// Only those with this label; may be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = labels::label)]
    labels: Vec<String>,
    /// Registered at least this long ago
    #[arg(long, value_name = "DURATION")]
    older_than: Option<String>,
    /// Registered at most this long ago
    #[arg(long, value_name = "DURATION")]
    newer_than: Option<String>,
    /// Start after this id
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// The most to list, up to 1000
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

fn path(id: &str) -> String {
    format!("activities/{}", segment(id))
}

pub fn run(command: ActivityCommand, api: &ApiClient) -> Result<u8, CliError> {
    match command {
        ActivityCommand::Register { id, file, mut flags, wait } => {
            if flags.open && flags.definition.is_none() {
                flags.events.get_or_insert_default();
            }
            let body = file.map_or_else(|| Ok(to_json(&flags)), |file| read(&file))?;
            return show(api, &id, api.call("PUT", &path(&id), &[], &body)?, &wait);
        }
        ActivityCommand::Show { id, wait } => {
            let first = api.get(&path(&id), &[("wait", wait.step(Duration::ZERO).as_deref())])?;
            let waited =
                Wait { wait: wait.wait.map(|span| Millis((span.0 - LONGEST_STEP.0).max(0))) };
            return show(api, &id, first, &waited);
        }
        ActivityCommand::Amend { id, file, flags } => {
            let body = file.map_or_else(|| Ok(to_json(&flags.to_json())), |file| read(&file))?;
            api.print(&api.call("PATCH", &path(&id), &[], &body)?, details)?;
        }
        ActivityCommand::Cancel { id: None, labels, yes, reason } => {
            labels::cancel(api, &labels, reason.as_deref(), yes)?;
        }
        ActivityCommand::Cancel { id: Some(id), reason, .. } => {
            let answer = api.call("DELETE", &path(&id), &[("reason", reason.as_deref())], &[])?;
            api.print(&answer, |answer| vec![cancelled(&id, answer)])?;
        }
        ActivityCommand::List(filters) => list(api, &filters)?,
        ActivityCommand::Explain { id, event, skip, before } => {
            let (event, skip) = (event.as_ref(), skip.to_string());
            let query = [
                ("event_class", event.map(|key| key.event_class.as_str())),
                ("event_type", event.map(|key| key.event_type.as_str())),
                ("match_key", event.map(|key| key.match_key.as_str())),
                ("skip", Some(&skip)),
                ("before", before.as_deref()),
            ];
            let answer = api.get(&format!("{}/explain", path(&id)), &query)?;
            api.print(&answer, explanation)?;
            if answer.value["known"] == false {
                return Ok(NOT_FOUND);
            }
        }
    }
    Ok(0)
}

const LONGEST_STEP: Millis = Millis::seconds(30);

impl Wait {
    /// What one request should wait, if any time is left.
    fn step(&self, waited: Duration) -> Option<String> {
        let left = Millis(self.wait?.0 - waited.as_millis() as i64).min(LONGEST_STEP);
        (left.0 > 0).then(|| left.to_string())
    }
}

fn show(api: &ApiClient, id: &str, mut answer: ApiResponse, wait: &Wait) -> Result<u8, CliError> {
    let started = Instant::now();
    while let Some(step) =
        wait.step(started.elapsed()).filter(|_| answer.value["state"] == "waiting")
    {
        answer = api.get(&path(id), &[("wait", Some(&step))])?;
    }
    api.print(&answer, details)?;
    Ok(match (wait.wait, answer.value["outcome"].as_str()) {
        (None, _) | (_, Some("satisfied")) => 0,
        (_, Some(_)) => NOT_SATISFIED,
        (_, None) => STILL_WAITING,
    })
}

/// Goes on through pages that come back short.
fn list(api: &ApiClient, filters: &List) -> Result<(), CliError> {
    let (mut found, mut next) = (Vec::new(), filters.after.clone());
    loop {
        let limit = (filters.limit - found.len()).to_string();
        let query = [
            ("state", filters.state.as_deref()),
            ("prefix", filters.prefix.as_deref()),
            ("definition", filters.definition.as_deref()),
            ("older_than", filters.older_than.as_deref()),
            ("newer_than", filters.newer_than.as_deref()),
            ("after", next.as_deref()),
            ("limit", Some(&limit)),
        ];
        let page = api
            .get("activities", &Vec::from_iter(labels::in_query(&filters.labels).chain(query)))?
            .value;
        found.extend_from_slice(items(&page["activities"]));
        next = page["next"].as_str().map(str::to_owned);
        if next.is_none() || found.len() >= filters.limit {
            break;
        }
    }
    let value = serde_json::json!({"activities": found, "next": next});
    api.print(&ApiResponse { raw: value.to_string(), value }, |_| {
        let more = next.map(|id| format!("There may be more: add --after={}", shell_word(&id)));
        summaries(&found).into_iter().chain(more).collect()
    })
}
