//! The command line.

mod check;
mod client;
mod demo;
mod dev;
mod error;
mod logging;
mod rebuild;
mod serve;
mod show_settings;
mod test;

use std::process::ExitCode;

use clap::{ArgMatches, Command, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::error::CliError;
use crate::expr::STACK_SIZE;
use crate::settings::{self, RuleSettings, Settings};

/// Waits for Kafka events on behalf of workflows, and publishes one completion for each wait.
#[derive(Parser)]
#[command(name = "eventwait", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Run the service on Kafka and Redis
    #[command(
        after_help = "Example:\n  eventwait serve --kafka localhost:9092 --redis redis://localhost"
    )]
    Serve(Box<Settings>),
    /// Restore Redis from Kafka after it has lost writes
    #[command(
        after_help = "Give it the same settings as `serve`. Running instances pause, and resume by themselves."
    )]
    Rebuild {
        /// Go on although retention has removed input that the store needs
        #[arg(long)]
        accept_gap: bool,
        /// Change the number of shards to the `shards` setting
        #[arg(long)]
        reshard: bool,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Run an approval from start to finish, on an embedded broker and store
    Demo,
    /// Run the service on an embedded broker and store that keep nothing
    #[command(
        after_help = "It takes the settings of `serve`, except those for the servers, and loads an example \
                      definition.\n\nExample:\n  eventwait dev --config eventwait.toml"
    )]
    Dev,
    /// Check definitions, commands and events, offline
    #[command(after_help = "Example:\n  eventwait check definitions/ register.json")]
    Check {
        #[command(flatten)]
        args: check::CheckArgs,
        #[command(flatten)]
        rules: Box<RuleSettings>,
    },
    /// Run scenarios of records and expected messages, offline and in virtual time
    #[command(after_help = "Example:\n  eventwait test scenarios/ --config eventwait.toml")]
    Test {
        #[command(flatten)]
        args: test::TestArgs,
        #[command(flatten)]
        rules: Box<RuleSettings>,
    },
    #[command(flatten)]
    Client(Box<client::ClientCommand>),
    /// Print the settings that `serve` would run with, and where each comes from
    #[command(after_help = "Example:\n  eventwait settings --config eventwait.toml")]
    #[command(name = "settings")]
    ShowSettings {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(eventwait shell-completions bash)")]
    ShellCompletions { shell: clap_complete::Shell },
}

fn command() -> Command {
    // Unlike `mut_subcommand`, this keeps the order of the commands in the help.
    Cli::command().mut_subcommands(|command| match command.get_name() {
        "dev" => settings::embedded_flags(command),
        _ => command,
    })
}

pub fn main() -> ExitCode {
    // If librdkafka set OpenSSL up, it would be freed at exit, under the threads of any client that is left.
    openssl_sys::init();
    let matches = command().try_get_matches();
    let matches = matches.unwrap_or_else(|error| settings::without_stray_word(error).exit());
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || run(&matches));
    let result = thread.expect("a thread can start").join();
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).unwrap_or_else(|failure| {
        let code = match failure {
            CliError::ReaderLeft => return ExitCode::SUCCESS,
            CliError::Other(_) => 1,
            CliError::Usage(_) => 2,
            CliError::NotFound(_) => 3,
        };
        eprintln!("error: {failure}");
        ExitCode::from(code)
    })
}

fn run(matches: &ArgMatches) -> Result<ExitCode, CliError> {
    let cli = Cli::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    let mut given = matches;
    while let Some((_, inner)) = given.subcommand() {
        given = inner;
    }
    match cli.command {
        CliCommand::Serve(_) => serve::run(&Settings::load(given)?)?,
        CliCommand::Rebuild { accept_gap, reshard, .. } => rebuild::run(
            &Settings::load(given)?,
            crate::service::RebuildOptions { accept_gap, reshard },
        )?,
        CliCommand::Client(command) => return client::run(*command).map(ExitCode::from),
        CliCommand::ShowSettings { json, .. } => show_settings::run(given, json)?,
        CliCommand::ShellCompletions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "eventwait", &mut script);
            client::print::line(&String::from_utf8_lossy(&script))?;
        }
        CliCommand::Test { args, .. } => return test::run(&args, Settings::load(given)?),
        CliCommand::Demo => demo::run()?,
        CliCommand::Dev => dev::run(given)?,
        CliCommand::Check { args, .. } => return check::run(&args, &Settings::load(given)?),
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    /// clap makes these checks in a debug build alone, and only for the command that is run.
    #[test]
    fn clap_accepts_every_command() {
        super::command().debug_assert();
    }
}
