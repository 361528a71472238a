//! `eventwait completion`.

use std::sync::Arc;
use std::time::Duration;

use clap::Subcommand;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::signal::unix::{SignalKind, signal};

use super::connection::{ApiClient, ApiResponse, ServiceAway};
use super::print::{id, items, line, text};
use crate::base::wording::shell_word;
use crate::cli::error::CliError;

const PAUSE: Duration = Duration::from_millis(500);
const PAGE_SIZE: usize = 1000;

#[derive(Subcommand)]
pub enum CompletionCommand {
    /// Print completions as they are published
    #[command(after_help = "Example:
  eventwait completion follow --last 10 --json | jq .outcome

It waits for an instance that goes away, and misses nothing. When it ends, it prints how to resume.")]
    Follow {
        /// Begin with this many of the latest
        #[arg(long, default_value_t = 0, value_name = "N")]
        last: usize,
        /// Begin where an earlier run ended
        #[arg(long, value_name = "CURSOR", conflicts_with = "last")]
        after: Option<String>,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        count: Option<usize>,
    },
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    completions: Vec<&'a RawValue>,
}

/// The cursor after what has been printed, if there is one. It is locked while a page is printed.
type Printed = Arc<Mutex<Option<String>>>;

fn say_how_to_resume(cursor: &Option<String>) {
    if let Some(cursor) = cursor {
        eprintln!("To resume, add --after {}", shell_word(cursor));
    }
}

fn exit_when_signalled(printed: Printed) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    std::thread::spawn(move || {
        let number = runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => SignalKind::interrupt(),
                _ = terminate.recv() => SignalKind::terminate(),
            }
        });
        // A reader that has stopped reading must not keep it from ending.
        let cursor = printed.try_lock_for(PAUSE);
        cursor.iter().for_each(|cursor| say_how_to_resume(cursor));
        std::process::exit(128 + number.as_raw_value());
    });
    Ok(())
}

pub fn run(command: CompletionCommand, api: &ApiClient) -> Result<(), CliError> {
    let printed = Printed::default();
    exit_when_signalled(printed.clone()).map_err(anyhow::Error::from)?;
    let result = follow(command, api, &printed);
    say_how_to_resume(&printed.lock());
    result
}

fn follow(command: CompletionCommand, api: &ApiClient, printed: &Printed) -> Result<(), CliError> {
    let CompletionCommand::Follow { last, after, count } = command;
    let mut left = count.unwrap_or(usize::MAX);
    // A problem that is then overcome must not be printed among the completions.
    let mut quiet = api.clone();
    quiet.json = false;
    let get = |client: &ApiClient, after: Option<&str>, limit: usize| {
        client.get("completions", &[("after", after), ("limit", Some(&limit.to_string()))])
    };
    let mut answer =
        get(api, after.as_deref(), if after.is_some() { left.min(PAGE_SIZE) } else { last })?;
    loop {
        let (completions, next) =
            (items(&answer.value["completions"]).len(), answer.value["next"].as_str());
        {
            let mut printed = printed.lock();
            *printed = None;
            print(&answer, left, api.json)?;
            *printed = next.filter(|_| completions <= left).map(str::to_owned);
        }
        left = left.saturating_sub(completions);
        if left == 0 {
            return Ok(());
        }
        if completions == 0 {
            std::thread::sleep(PAUSE);
        }
        answer = until_answered(|| get(&quiet, next, left.min(PAGE_SIZE)))?;
    }
}

fn until_answered(
    ask: impl Fn() -> Result<ApiResponse, CliError>,
) -> Result<ApiResponse, CliError> {
    let mut said = false;
    loop {
        match ask() {
            Err(CliError::Other(error)) if error.is::<ServiceAway>() => {
                if !std::mem::replace(&mut said, true) {
                    eprintln!("{error:#}. Trying again until it answers.");
                }
                std::thread::sleep(PAUSE);
            }
            result => return result,
        }
    }
}

fn print(answer: &ApiResponse, most: usize, as_json: bool) -> Result<(), CliError> {
    let page: Page = serde_json::from_str(&answer.raw).map_err(anyhow::Error::from)?;
    for (raw, completion) in
        page.completions.iter().zip(items(&answer.value["completions"])).take(most)
    {
        let [time, outcome] = ["completed_at", "outcome"].map(|name| text(&completion[name]));
        let for_people = || format!("{time}  {outcome:9}  {}", id(&completion["activity_id"]));
        line(&if as_json { raw.get().to_owned() } else { for_people() })?;
    }
    Ok(())
}
