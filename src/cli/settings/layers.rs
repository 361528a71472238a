//! Flags, then variables, then the file. All three go through the flags' parsers.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use toml::{Table, Value};

use super::Settings;
use super::security::{properties_in_table, properties_in_variable};
use crate::cli::Failure;

/// With those that end in `_file`, the settings whose value is a path, relative to the file.
const PATHS: [&str; 1] = ["definitions"];

/// A setting's key, its values with secrets hidden, and where they come from.
type InForce = (String, Vec<String>, &'static str);

pub fn command() -> Command {
    Settings::augment_args(Command::new("eventwait").no_binary_name(true))
}

fn flag(key: &str, value: impl Into<OsString>) -> OsString {
    let mut flag = OsString::from(format!("--{}=", key.replace('_', "-")));
    flag.push(value.into());
    flag
}

fn closest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.map(|name| (strsim::damerau_levenshtein(word, name), name));
    distances.min().filter(|(distance, _)| *distance <= 2).map(|(_, name)| name)
}

impl Settings {
    /// `given` has the flags and variables of a command that takes some or all settings.
    pub fn load(given: &ArgMatches) -> Result<Self, Failure> {
        Ok(Self::merge(given)?.0)
    }

    pub fn in_force(given: &ArgMatches) -> Result<Vec<InForce>, Failure> {
        let (_, merged) = Self::merge(given)?;
        let describe = |arg: &clap::Arg| {
            let key = arg.get_id().as_str();
            let shown = |value: &OsStr| {
                if arg.is_hide_env_values_set() {
                    "[hidden]".to_owned()
                } else {
                    value.to_string_lossy().into_owned()
                }
            };
            let from = match (given.value_source(key), merged.value_source(key)) {
                (Some(ValueSource::CommandLine), _) => "flag",
                (Some(ValueSource::EnvVariable), _) => "variable",
                (_, Some(ValueSource::CommandLine)) => "file",
                _ => "default",
            };
            (key.to_owned(), merged.get_raw(key).into_iter().flatten().map(shown).collect(), from)
        };
        Ok(command().get_arguments().map(describe).collect())
    }

    fn merge(given: &ArgMatches) -> Result<(Self, ArgMatches), Failure> {
        let command = command();
        refuse_misspelt_variables(&command)?;
        let is_given = |key: &str| {
            given.ids().any(|id| id == key)
                && given.value_source(key) != Some(ValueSource::DefaultValue)
        };
        let mut flags = Vec::new();
        for key in
            command.get_arguments().map(|arg| arg.get_id().as_str()).filter(|key| is_given(key))
        {
            let values = given.get_raw(key).into_iter().flatten();
            if key == "kafka_properties"
                && given.value_source(key) == Some(ValueSource::EnvVariable)
            {
                let pairs = values.flat_map(|all| properties_in_variable(&all.to_string_lossy()));
                flags.extend(pairs.map(|pair| flag(key, pair)));
            } else {
                flags.extend(values.map(|value| flag(key, value)));
            }
        }
        let mut sources = Default::default();
        if let Some(path) = given.get_one::<PathBuf>("config") {
            let in_file = |problem| Failure::Usage(format!("{}: {problem}", path.display()));
            for (key, value) in read(path).map_err(in_file)? {
                if key == "sources" {
                    sources = super::sources::read(&value).map_err(in_file)?;
                    continue;
                }
                let from_file = flags_for(&command, path, &key, value).map_err(in_file)?;
                flags.extend(from_file.into_iter().filter(|_| !is_given(&key)));
            }
        }
        let parsed = command.try_get_matches_from(flags).and_then(|matches| {
            Ok((Self { sources, ..Self::from_arg_matches(&matches)? }, matches))
        });
        parsed.map_err(|error| Failure::Usage(first_paragraph(&error)))
    }
}

fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
}

/// Other variables with the prefix are let be: Kubernetes sets some for a Service of this name.
fn refuse_misspelt_variables(command: &Command) -> Result<(), Failure> {
    let known = || command.get_arguments().filter_map(|arg| arg.get_env()?.to_str());
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if let Some(meant) =
            closest(&name, known()).filter(|meant| name.starts_with("EVENTWAIT_") && name != *meant)
        {
            return Err(Failure::Usage(format!(
                "the variable {name} is unknown; did you mean {meant}?"
            )));
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<Table, String> {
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
        let remedy =
            match closest(&key.to_lowercase().replace('-', "_"), known().chain(["sources"])) {
                Some(meant) => format!("did you mean {meant}?"),
                None => {
                    "the keys are the flags of `eventwait serve --help`, with _ for -".to_owned()
                }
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
