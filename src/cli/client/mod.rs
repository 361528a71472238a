//! The commands that talk to a running service, through its HTTP API.

mod activity;
mod connection;
mod dead_letter;
mod definition;
mod event;
pub mod print;
mod ready;
mod status;

use std::io::Read;
use std::path::Path;

use anyhow::Context;
use clap::Subcommand;

use super::error::CliError;

/// The activity ended, but was not satisfied.
pub const NOT_SATISFIED: u8 = 4;
pub const STILL_WAITING: u8 = 5;

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Register, cancel, show, list and explain activities
    Activity(WithClient<activity::ActivityCommand>),
    /// Raise events, and see who waits on a key
    Event(WithClient<event::EventCommand>),
    /// Follow completions
    Completion(WithClient<activity::CompletionCommand>),
    /// Load and list definitions
    Definition(WithClient<definition::DefinitionCommand>),
    /// List dead letters, and replay them
    DeadLetter(WithClient<dead_letter::DeadLetterCommand>),
    /// Show lag, the frontier and the store's use; exits 1 if the instance is not ready
    #[command(after_help = "Example:\n  eventwait status --url https://eventwait.example --json")]
    Status(connection::ApiClient),
    /// Exit 0 if an instance is ready, and 1 with the causes if not; needs no token
    #[command(after_help = "Example:\n  eventwait ready --url http://eventwait:8080")]
    Ready(ready::ReadyArgs),
}

#[derive(clap::Args)]
pub struct WithClient<V: Subcommand> {
    #[command(subcommand)]
    command: V,
    #[command(flatten)]
    connection: connection::ApiClient,
}

/// Returns the exit code.
pub fn run(command: ClientCommand) -> Result<u8, CliError> {
    match command {
        ClientCommand::Activity(given) => activity::run(given.command, &given.connection),
        ClientCommand::Event(given) => event::run(given.command, &given.connection).map(|()| 0),
        ClientCommand::Completion(given) => {
            activity::follow(given.command, &given.connection).map(|()| 0)
        }
        ClientCommand::Definition(given) => {
            definition::run(given.command, &given.connection).map(|()| 0)
        }
        ClientCommand::DeadLetter(given) => {
            dead_letter::run(given.command, &given.connection).map(|()| 0)
        }
        ClientCommand::Status(connection) => status::run(&connection),
        ClientCommand::Ready(args) => ready::run(&args),
    }
}

/// A file's bytes, or those of standard input for `-`.
fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == "-" {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    read.with_context(|| format!("cannot read {}", path.display()))
}

/// An event key as typed: `Class/Type/key`, where only the key may have more slashes.
#[derive(Clone, serde::Serialize)]
pub struct KeyArg {
    event_class: String,
    event_type: String,
    match_key: String,
}

impl std::str::FromStr for KeyArg {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.splitn(3, '/').collect::<Vec<_>>()[..] {
            [class, kind, key] => Ok(Self {
                event_class: class.into(),
                event_type: kind.into(),
                match_key: key.into(),
            }),
            _ => Err("expected Class/Type/key, such as Task/Close/42"),
        }
    }
}

/// Keeps the text as it is, and so its numbers' digits.
fn json(text: &str) -> Result<Box<serde_json::value::RawValue>, String> {
    serde_json::from_str(text).map_err(|error| format!("not JSON: {error}"))
}
