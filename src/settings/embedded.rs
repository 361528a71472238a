//! The settings that apply to the embedded broker and store.

use clap::{Arg, ArgMatches, Command};

use super::arguments::misspelt_variables;
use super::error::SettingsError;
use super::loading::Merged;
use super::values::{Settings, command};

/// Of the settings for the servers, only names and the number of shards apply.
fn applies(setting: &Arg) -> bool {
    let key = setting.get_id().as_str();
    let is_of = |server| setting.get_help_heading().is_some_and(|h| h.starts_with(server));
    !(is_of("Kafka") || is_of("Redis"))
        || key.ends_with("_topic")
        || ["event_topics", "shards"].contains(&key)
}

/// Gives a command the flags of those that apply.
pub fn embedded_flags(dev: Command) -> Command {
    dev.args(command().get_arguments().filter(|setting| applies(setting)).cloned())
}

impl Settings {
    /// The settings that apply, and warnings of the rest, which keep their defaults. The shell or
    /// the file may be meant for `serve`, so no file that the rest names is read.
    pub fn load_embedded(given: &ArgMatches) -> Result<(Self, Vec<String>), SettingsError> {
        let Merged { settings, unused, .. } = Self::merge(given, applies)?;
        let unused = (!unused.is_empty()).then(|| {
            format!(
                "the broker and the store are embedded, so these settings are not used: {}",
                unused.join(", ")
            )
        });
        Ok((settings, unused.into_iter().chain(misspelt_variables()).collect()))
    }
}
