//! `eventwait check`: reads definitions and messages as the service would, offline.

mod commands;
mod inputs;
mod messages;
mod places;
mod report;
mod sample;
mod split;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use self::inputs::InputFile;
use self::messages::Checker;
use self::report::CheckReport;
use self::sample::SampleRecord;
use super::error::CliError;
use crate::base::Timestamp;
use crate::curam::{Names, Severity};
use crate::service::OutcomeSettings;
use crate::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct CheckArgs {
    /// Definitions (XML), commands or events (JSON or JSON Lines), directories of them, or - for
    /// standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Print one JSON object with the results and the errors
    #[arg(long)]
    json: bool,

    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    record: sample::RecordArgs,
}

pub fn run(args: &CheckArgs, settings: &Settings) -> Result<ExitCode, CliError> {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let (outcomes, now) = (settings.outcome_settings()?, Timestamp(elapsed.as_millis() as i64));
    let sample = SampleRecord::new(&args.record, (settings, &outcomes), now)?;
    let report = check(args, &sample, &outcomes, now);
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

fn check(
    args: &CheckArgs,
    sample: &SampleRecord<'_>,
    settings: &OutcomeSettings,
    now: Timestamp,
) -> CheckReport {
    let mut report = CheckReport::default();
    let mut names = Names::default();
    // Messages wait until every definition is in, so that the order of the paths does not matter.
    let mut message_files = Vec::new();
    for input in inputs::read(&args.paths, &settings.rules.limits, sample.is_record()) {
        match input {
            Ok(InputFile::Definitions { file, mut loaded }) => {
                names.claim(&file, &mut loaded);
                report
                    .definitions
                    .extend(loaded.definitions.into_iter().map(|d| (file.clone(), d)));
                report.diagnostics.extend(loaded.diagnostics);
            }
            Ok(InputFile::Messages { file, bytes }) => message_files.push((file, bytes)),
            Err(diagnostic) => report.diagnostics.push(diagnostic),
        }
    }
    let definitions = report.definitions.iter().map(|(_, definition)| definition);
    let mut checker = Checker::new(definitions, sample, settings, now);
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
