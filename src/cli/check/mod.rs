//! `eventwait check`: reads definitions and messages as the service would, offline.

mod inputs;
mod messages;
mod report;
mod sample;
mod split;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use self::inputs::Input;
use self::messages::Checker;
use self::report::Report;
use self::sample::Sample;
use super::error::Failure;
use crate::curam::{Names, Severity};
use crate::domain::{Rules, Timestamp};
use crate::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Definitions (XML), commands or events (JSON or JSON Lines), directories of them, or - for
    /// standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Print one JSON object with the results and the faults
    #[arg(long)]
    json: bool,

    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    record: sample::RecordArgs,
}

pub fn run(args: &Args, settings: &Settings) -> Result<ExitCode, Failure> {
    let (rules, sample) = (settings.rules.rules()?, Sample::new(&args.record, settings)?);
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let report = check(args, &sample, &rules, Timestamp(elapsed.as_millis() as i64));
    let mut out = BufWriter::new(io::stdout().lock());
    let written = if args.json { report.write_json(&mut out) } else { report.write_text(&mut out) };
    let written = written.and_then(|()| out.flush());
    if !args.json {
        // There is nowhere left to report a failure to write to standard error.
        _ = report.write_diagnostics(&mut io::stderr().lock());
    }
    Ok(match written {
        // A reader such as `head` may leave early, which changes nothing about the verdict.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            _ = writeln!(io::stderr(), "error: cannot write the results: {error}");
            ExitCode::FAILURE
        }
        _ if report.is_valid() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

fn check(args: &Args, sample: &Sample<'_>, rules: &Rules, now: Timestamp) -> Report {
    let mut report = Report::default();
    let mut names = Names::default();
    // Messages wait until every definition is in, so that the order of the paths does not matter.
    let mut message_files = Vec::new();
    for input in inputs::read(&args.paths, &rules.limits) {
        match input {
            Ok(Input::Definitions { file, mut loaded }) => {
                names.claim(&file, &mut loaded);
                report
                    .definitions
                    .extend(loaded.definitions.into_iter().map(|d| (file.clone(), d)));
                report.diagnostics.extend(loaded.diagnostics);
            }
            Ok(Input::Messages { file, bytes }) => message_files.push((file, bytes)),
            Err(diagnostic) => report.diagnostics.push(diagnostic),
        }
    }
    let definitions = report.definitions.iter().map(|(_, definition)| definition);
    let mut checker = Checker::new(definitions, sample, rules, now);
    for (file, bytes) in message_files {
        let (messages, diagnostics) = checker.check_file(&file, &bytes);
        report.messages.push((file, messages));
        report.diagnostics.extend(diagnostics);
    }
    if args.strict {
        report.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.severity = Severity::Error);
    }
    report
}
