//! `eventwait test`: runs scenarios, offline and in virtual time.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use encoding_rs::UTF_8;
use serde::Serialize;

use super::client::activity_text::explanation;
use super::client::input;
use super::client::print::line;
use super::error::CliError;
use crate::base::Timestamp;
use crate::base::wording::printable;
use crate::curam::visible_files;
use crate::scenario::{self, Environment, ScenarioResult};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct TestArgs {
    /// Scenario files, directories of those that end in .scenario, or - for standard input
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,

    /// An XML file of event waits, or a directory of them
    #[arg(long, env = "EVENTWAIT_DEFINITIONS", value_name = "PATH")]
    definitions: Option<PathBuf>,

    /// The time of a step at 0s
    #[arg(long, default_value = "2026-01-01T00:00:00Z", value_name = "INSTANT")]
    start: Timestamp,

    /// Print one JSON object for each scenario, with its records and messages
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct ScenarioJson<'a> {
    file: &'a str,
    passed: bool,
    #[serde(flatten)]
    result: &'a ScenarioResult,
}

fn files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let files = visible_files(path, &["scenario"])
        .with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(!files.is_empty(), "{} has no file that ends in .scenario", path.display());
    Ok(files)
}

pub fn run(args: &TestArgs, mut settings: Settings) -> Result<ExitCode, CliError> {
    settings.definitions = args.definitions.clone().or(settings.definitions);
    let outcomes = settings.outcome_settings()?;
    let environment = Environment {
        topics: settings.topics()?,
        definitions: settings.read_definitions(&outcomes.rules.limits)?,
        settings: outcomes,
        namespace: settings.namespace,
        start: args.start,
    };
    let (mut all_passed, files) =
        (true, args.scenarios.iter().map(|path| files(path)).collect::<Result<Vec<_>, _>>()?);
    for path in files.concat() {
        let (bytes, file) = (input::read(&path)?, path.to_string_lossy());
        let (text, _, is_lossy) = UTF_8.decode(&bytes);
        if is_lossy {
            return Err(anyhow::anyhow!(
                "{} is not UTF-8 text; save it as UTF-8",
                printable(&file)
            )
            .into());
        }
        let result = scenario::run(&text, &environment);
        let passed = result.failures.is_empty();
        all_passed &= passed;
        let lines = match args.json {
            true => vec![
                serde_json::to_string(&ScenarioJson { file: &file, passed, result: &result })
                    .map_err(anyhow::Error::from)?,
            ],
            false => for_people(&printable(&file), &result),
        };
        match lines.iter().try_for_each(|text| line(text)) {
            // A reader such as `head` may leave early, which changes nothing about the verdict.
            Ok(()) | Err(CliError::ReaderLeft) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(if all_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn for_people(file: &str, result: &ScenarioResult) -> Vec<String> {
    let mut lines =
        vec![format!("{file}: {}", if result.failures.is_empty() { "ok" } else { "FAILED" })];
    for failure in &result.failures {
        lines.push(format!("{file}:{}: {}", failure.line, printable(&failure.message)));
        lines.extend(failure.differences.iter().map(|text| format!("  {}", printable(text))));
    }
    for json in &result.explanations {
        lines.push(String::new());
        lines.extend(explanation(&serde_json::from_str(json.get()).unwrap_or_default()));
    }
    lines
}
