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

use super::error::Failure;

/// The activity ended, but was not satisfied.
pub const NOT_SATISFIED: u8 = 4;
pub const STILL_WAITING: u8 = 5;

#[derive(Subcommand)]
pub enum Command {
    /// Register, cancel, show, list and explain activities
    Activity(Noun<activity::Verb>),
    /// Raise events, and see who waits on a key
    Event(Noun<event::Verb>),
    /// Follow completions
    Completion(Noun<activity::CompletionVerb>),
    /// Load and list definitions
    Definition(Noun<definition::Verb>),
    /// List dead letters, and replay them
    DeadLetter(Noun<dead_letter::Verb>),
    /// Show lag, the frontier and the store's use; exits 1 if the instance is not ready
    #[command(after_help = "Example:\n  eventwait status --url https://eventwait.example --json")]
    Status(connection::Connection),
    /// Exit 0 if an instance is ready, and 1 with the causes if not; needs no token
    #[command(after_help = "Example:\n  eventwait ready --url http://eventwait:8080")]
    Ready(ready::Args),
}

#[derive(clap::Args)]
pub struct Noun<V: Subcommand> {
    #[command(subcommand)]
    verb: V,
    #[command(flatten)]
    connection: connection::Connection,
}

/// Returns the exit code.
pub fn run(command: Command) -> Result<u8, Failure> {
    match command {
        Command::Activity(noun) => activity::run(noun.verb, &noun.connection),
        Command::Event(noun) => event::run(noun.verb, &noun.connection).map(|()| 0),
        Command::Completion(noun) => activity::follow(noun.verb, &noun.connection).map(|()| 0),
        Command::Definition(noun) => definition::run(noun.verb, &noun.connection).map(|()| 0),
        Command::DeadLetter(noun) => dead_letter::run(noun.verb, &noun.connection).map(|()| 0),
        Command::Status(connection) => status::run(&connection),
        Command::Ready(args) => ready::run(&args),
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
pub struct Key {
    event_class: String,
    event_type: String,
    match_key: String,
}

impl std::str::FromStr for Key {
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
