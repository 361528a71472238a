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

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::error::Failure;
use crate::domain::STACK_SIZE;
use crate::settings::{self, RuleSettings, Settings};

/// Waits for Kafka events on behalf of workflows, and publishes one completion for each wait.
#[derive(Parser)]
#[command(name = "eventwait", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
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
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Run an approval from start to finish, on an embedded broker and store
    Demo,
    /// Run the service on an embedded broker and store that keep nothing
    Dev(dev::Args),
    /// Check definitions, commands and events, offline
    #[command(after_help = "Example:\n  eventwait check definitions/ register.json")]
    Check {
        #[command(flatten)]
        args: check::Args,
        #[command(flatten)]
        rules: RuleSettings,
    },
    #[command(flatten)]
    Client(Box<client::Command>),
    /// Print the settings that `serve` would run with, and where each comes from
    #[command(after_help = "Example:\n  eventwait settings --config eventwait.toml")]
    Settings {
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

pub fn main() -> ExitCode {
    let matches = Cli::command().try_get_matches();
    let matches = matches.unwrap_or_else(|error| settings::without_stray_word(error).exit());
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || run(&matches));
    let result = thread.expect("a thread can start").join();
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).unwrap_or_else(|failure| {
        let code = match failure {
            Failure::ReaderLeft => return ExitCode::SUCCESS,
            Failure::Other(_) => 1,
            Failure::Usage(_) => 2,
            Failure::NotFound(_) => 3,
        };
        eprintln!("error: {failure}");
        ExitCode::from(code)
    })
}

fn run(matches: &ArgMatches) -> Result<ExitCode, Failure> {
    let cli = Cli::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    let mut given = matches;
    while let Some((_, inner)) = given.subcommand() {
        given = inner;
    }
    match cli.command {
        Command::Serve(_) => serve::run(&Settings::load(given)?)?,
        Command::Rebuild { accept_gap, .. } => rebuild::run(&Settings::load(given)?, accept_gap)?,
        Command::Client(command) => return client::run(*command).map(ExitCode::from),
        Command::Settings { json, .. } => show_settings::run(given, json)?,
        Command::ShellCompletions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "eventwait", &mut script);
            client::print::line(&String::from_utf8_lossy(&script))?;
        }
        Command::Demo => demo::run()?,
        Command::Dev(args) => dev::run(&args)?,
        Command::Check { args, .. } => return check::run(&args, &Settings::load(given)?),
    }
    Ok(ExitCode::SUCCESS)
}
