//! Flags, then variables, then the file. All three go through the flags' parsers.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, FromArgMatches};

use super::arguments::{self, first_paragraph, is_given};
use super::error::SettingsError;
use super::file::{self, SettingsFile};
use super::values::{Settings, command};

/// A setting's key, its values with secrets hidden, and where they come from.
type InForce = (String, Vec<String>, &'static str);

pub struct Merged {
    pub settings: Settings,
    matches: ArgMatches,
    /// The keys of the settings that are given, and do not apply.
    pub unused: Vec<String>,
}

impl Settings {
    /// What applies when nothing is given, whatever the variables say.
    pub fn defaults() -> Self {
        let command = command().mut_args(|arg| arg.env(None));
        let matches = command.get_matches_from(Vec::<String>::new());
        Self::from_arg_matches(&matches).expect("every setting is optional")
    }

    /// `given` has the flags and variables of a command that takes some or all settings.
    pub fn load(given: &ArgMatches) -> Result<Self, SettingsError> {
        Ok(Self::merge_all(given)?.settings)
    }

    pub fn in_force(given: &ArgMatches) -> Result<Vec<InForce>, SettingsError> {
        let merged = Self::merge_all(given)?.matches;
        let describe = |arg: &Arg| {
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

    fn merge_all(given: &ArgMatches) -> Result<Merged, SettingsError> {
        match arguments::misspelt_variables().into_iter().next() {
            Some(message) => Err(SettingsError::Invalid(message)),
            None => Self::merge(given, |_| true),
        }
    }

    pub(super) fn merge(
        given: &ArgMatches,
        applies: fn(&Arg) -> bool,
    ) -> Result<Merged, SettingsError> {
        let all = command();
        let command = command().mut_args(|arg| if applies(&arg) { arg } else { arg.env(None) });
        let mut flags = arguments::flags(&command, given);
        let SettingsFile { flags: mut in_file, sources, triggers } =
            match given.get_one::<PathBuf>("config") {
                Some(path) => file::read(&command, path).map_err(|problem| {
                    SettingsError::Invalid(format!("{}: {problem}", path.display()))
                })?,
                None => SettingsFile::default(),
            };
        let mut unused = Vec::new();
        for arg in all.get_arguments().filter(|arg| !applies(arg)) {
            let is_in_file =
                in_file.extract_if(.., |(key, _)| arg.get_id() == key.as_str()).count() > 0;
            if is_in_file || arg.get_env().and_then(std::env::var_os).is_some() {
                unused.push(arg.get_id().to_string());
            }
        }
        let not_overridden = in_file.into_iter().filter(|(key, _)| !is_given(given, key));
        flags.extend(not_overridden.flat_map(|(_, flags)| flags));
        let parsed = command.try_get_matches_from(flags).and_then(|matches| {
            let settings = Self { sources, triggers, ..Self::from_arg_matches(&matches)? };
            Ok(Merged { settings, matches, unused })
        });
        parsed.map_err(|error| SettingsError::Invalid(first_paragraph(&error)))
    }
}
