//! The commands that talk to a running service, through its HTTP API.

mod activity;
pub mod activity_text;
mod amend;
mod completion;
mod connection;
mod dead_letter;
mod definition;
mod event;
pub mod input;
mod labels;
pub mod print;
mod ready;
mod status;
pub mod tree_text;

use clap::Subcommand;

use super::error::CliError;

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Register, amend, cancel, show, list and explain activities
    Activity(WithClient<activity::ActivityCommand>),
    /// Raise events, and see who waits on a key
    Event(WithClient<event::EventCommand>),
    /// Follow completions
    Completion(WithClient<completion::CompletionCommand>),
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
            completion::run(given.command, &given.connection).map(|()| 0)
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
