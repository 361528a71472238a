//! `eventwait settings`: what `serve` would run with.

use clap::ArgMatches;

use super::client::print::{line, table};
use super::error::CliError;
use super::logging;
use crate::base::wording::printable;
use crate::settings::Settings;

/// It prints before it refuses, since that shows where a wrong value comes from.
pub fn run(given: &ArgMatches, json: bool) -> Result<(), CliError> {
    let settings = Settings::load(given)?;
    let printed = print(given, json);
    logging::filter(&settings.log_level)?;
    for missing in settings.check()?.iter().filter(|_| !json) {
        eprintln!("note: for `serve`, {missing}");
    }
    printed
}

fn print(given: &ArgMatches, json: bool) -> Result<(), CliError> {
    let in_force = Settings::in_force(given)?;
    if json {
        let entry = |(key, values, from): &(String, Vec<String>, &str)| {
            (key.clone(), serde_json::json!({"values": values, "from": from}))
        };
        return line(&serde_json::Value::Object(in_force.iter().map(entry).collect()).to_string());
    }
    let rows = in_force
        .into_iter()
        .map(|(key, values, from)| [key, from.to_owned(), printable(&values.join(", "))]);
    table(["SETTING", "FROM", "VALUE"], rows, "").iter().try_for_each(|row| line(row))
}
