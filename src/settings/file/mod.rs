//! The settings file.
//!
//! Each key at the top is a flag under another spelling, and goes through that flag's parser.
//! Only `[[sources]]` and `[[triggers]]` have no flag.

mod mapping;
mod schema;
mod sources;
mod table;
mod triggers;

use std::ffi::OsString;
use std::path::Path;

use clap::Command;
use toml::{Table, Value};

use super::arguments::{first_paragraph, flag};
use crate::base::wording::nearest;
use crate::wire::Trigger;
use crate::wire::sources::Sources;

/// With those that end in `_file`, the settings whose value is a path, relative to the file.
const PATHS: [&str; 1] = ["definitions"];

#[derive(Default)]
pub struct SettingsFile {
    /// Each key, with the flags that say the same.
    pub flags: Vec<(String, Vec<OsString>)>,
    pub sources: Sources,
    pub triggers: Vec<Trigger>,
}

pub fn read(command: &Command, path: &Path) -> Result<SettingsFile, String> {
    let mut file = SettingsFile::default();
    for (key, value) in parse(path)? {
        if key == "sources" {
            file.sources = sources::read(&value, path)?;
        } else if key == "triggers" {
            file.triggers = triggers::read(&value)?;
        } else {
            let flags = flags_for(command, path, &key, value)?;
            file.flags.push((key, flags));
        }
    }
    Ok(file)
}

fn parse(path: &Path) -> Result<Table, String> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| format!("cannot read it as UTF-8 text: {error}"))?;
    // The error's own text would show the line, which may hold a password.
    text.parse().map_err(|error: toml::de::Error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        // So would the message about a number that is too large.
        let message = error.message().split(|c: char| c.is_ascii_digit()).next();
        format!(
            "line {line} is not TOML: {}",
            message.unwrap_or_default().trim_end_matches(['`', ' '])
        )
    })
}

/// The flags that say what one line of the file says.
fn flags_for(
    command: &Command,
    file: &Path,
    key: &str,
    value: Value,
) -> Result<Vec<OsString>, String> {
    let known =
        || command.get_arguments().map(|arg| arg.get_id().as_str()).filter(|&key| key != "config");
    if !known().any(|known| known == key) {
        let remedy = match nearest(key, known().chain(["sources", "triggers"])) {
            Some(meant) => format!("did you mean {meant}?"),
            None => "the keys are the flags of `eventwait serve --help`, with _ for -".to_owned(),
        };
        return Err(format!("the key {key:?} is unknown; {remedy}"));
    }
    let one = |value| match value {
        Value::String(path) if PATHS.contains(&key) || key.ends_with("_file") => {
            Ok(flag(key, file.with_file_name("").join(path)))
        }
        Value::String(text) if key.ends_with("_password") => Ok(flag(key, text)),
        Value::String(text) => Ok(flag(key, text.trim())),
        Value::Integer(number) => Ok(flag(key, number.to_string())),
        Value::Boolean(truth) => Ok(flag(key, truth.to_string())),
        other => Err(format!(
            "{key} cannot be a TOML {}; write its value as for the flag",
            other.type_str()
        )),
    };
    let flags = match value {
        Value::Array(items) => items.into_iter().map(one).collect::<Result<_, _>>()?,
        Value::Table(table) if key == "kafka_properties" => {
            properties_in_table("", table)?.into_iter().map(|pair| flag(key, pair)).collect()
        }
        value => vec![one(value)?],
    };
    let checked = command.clone().try_get_matches_from(&flags);
    checked.map(|_| flags).map_err(|error| format!("{key}: {}", first_paragraph(&error)))
}

/// The `name=value` pairs of the file's table, in which TOML has nested each unquoted dotted key.
fn properties_in_table(prefix: &str, table: Table) -> Result<Vec<String>, String> {
    let mut pairs = Vec::new();
    for (key, value) in table {
        let name = format!("{prefix}{key}");
        match value {
            Value::Table(inner) => {
                pairs.extend(properties_in_table(&format!("{name}."), inner)?);
            }
            Value::String(text) => pairs.push(format!("{name}={text}")),
            Value::Array(_) => {
                return Err(format!("kafka_properties: write the list {name} as one string"));
            }
            other => pairs.push(format!("{name}={other}")),
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotted_keys_in_the_file_may_be_quoted_or_not() {
        let table = "check.crcs = true\n'client.rack' = 'a'\nfetch.wait.max.ms = 5".parse();
        let pairs = properties_in_table("", table.unwrap()).unwrap();
        assert_eq!(pairs, ["check.crcs=true", "client.rack=a", "fetch.wait.max.ms=5"]);
    }
}
