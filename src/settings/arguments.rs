//! Settings that are given as flags or as `EVENTWAIT_*` variables.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use super::values::command;
use crate::base::Secret;
use crate::base::wording::{nearest, printable};
use crate::kafka::Properties;

/// `--key=value`.
pub fn flag(key: &str, value: impl Into<OsString>) -> OsString {
    let mut flag = OsString::from(format!("--{}=", key.replace('_', "-")));
    flag.push(value.into());
    flag
}

/// Whether a flag or a variable gives the setting. A command may take only some of the settings.
pub fn is_given(given: &ArgMatches, key: &str) -> bool {
    given.ids().any(|id| id == key) && given.value_source(key) != Some(ValueSource::DefaultValue)
}

/// The settings that flags and variables give, all written as flags.
pub fn flags(command: &Command, given: &ArgMatches) -> Vec<OsString> {
    let mut flags = Vec::new();
    for key in
        command.get_arguments().map(|arg| arg.get_id().as_str()).filter(|key| is_given(given, key))
    {
        let values = given.get_raw(key).into_iter().flatten();
        if key == "kafka_properties" && given.value_source(key) == Some(ValueSource::EnvVariable) {
            let pairs = values.flat_map(|all| properties_in_variable(&all.to_string_lossy()));
            flags.extend(pairs.map(|pair| flag(key, pair)));
        } else {
            flags.extend(values.map(|value| flag(key, value)));
        }
    }
    flags
}

/// The `name=value` pairs of the variable. A comma that no name follows is part of a value.
fn properties_in_variable(text: &str) -> Vec<String> {
    let mut pairs = Vec::<String>::new();
    for piece in text.split(',').filter(|_| !text.trim().is_empty()) {
        match pairs.last_mut() {
            Some(pair) if Properties::split(piece).is_none() => pair.extend([",", piece]),
            _ => pairs.push(piece.to_owned()),
        }
    }
    pairs
}

/// A message for each. Other variables with the prefix are ignored: Kubernetes sets some for a
/// Service of this name.
pub fn misspelt_variables() -> Vec<String> {
    let command = command();
    let known = || command.get_arguments().filter_map(|arg| arg.get_env()?.to_str());
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let unknown =
        names.filter(|name| name.starts_with("EVENTWAIT_") && known().all(|known| known != name));
    let message = |name: String| {
        // The variable stops the service from starting, so the match must be closer than usual.
        let close = known().filter(|known| strsim::damerau_levenshtein(&name, known) <= 2);
        let meant = nearest(&name, close)?;
        Some(format!("the variable {} is unknown; did you mean {meant}?", printable(&name)))
    };
    unknown.filter_map(message).collect()
}

/// What is wrong, without the usage text that clap adds.
pub fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
}

/// On a command line with a secret, a stray word may be the rest of it, split off by the shell.
pub fn without_stray_word(mut error: clap::Error) -> clap::Error {
    let command = command();
    let secret = command.get_arguments().filter(|arg| arg.is_hide_env_values_set());
    let flags: Vec<_> = secret.filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect();
    let has_secret = std::env::args_os().any(|word| {
        flags.iter().any(|flag| word.to_string_lossy().split('=').next() == Some(flag))
    });
    let is_flag = |word: &ContextValue| word.to_string().starts_with("--");
    if has_secret
        && error.kind() == ErrorKind::UnknownArgument
        && !error.get(ContextKind::InvalidArg).is_some_and(is_flag)
    {
        let tip = "a value with spaces needs quotes".into();
        error.insert(ContextKind::InvalidArg, ContextValue::String(Secret::from("").to_string()));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_in_the_variable_separates_properties_and_may_be_in_a_value() {
        let pairs = properties_in_variable("debug=broker,security,client.rack=a,b=c, linger.ms=5");
        assert_eq!(pairs, ["debug=broker,security", "client.rack=a,b=c", " linger.ms=5"]);
        assert_eq!(properties_in_variable(""), [""; 0]);
    }
}
