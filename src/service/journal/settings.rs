//! The settings that decide what a record does.

use serde::{Deserialize, Serialize};

use crate::domain::{
    Command, CommandOrigin, QueuedAction, QueuedCommand, Rules, Source, Timestamp,
};
use crate::service::state::Config;
use crate::wire::Trigger;
use crate::wire::sources::Sources;

/// Its JSON is part of the stored format. A new field needs a default.
#[derive(Debug, Serialize, Deserialize)]
pub struct OutcomeSettings {
    pub rules: Rules,
    pub sources: Sources,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Trigger>,
    /// These stand in for the settings of the release that wrote format 1, which journaled none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub before_journal: bool,
}

impl OutcomeSettings {
    pub fn of(config: &Config) -> Self {
        let (sources, triggers) = (config.sources.clone(), config.triggers.clone());
        Self { rules: config.rules, sources, triggers, before_journal: false }
    }

    /// What to queue for a record of the commands topic, if it may not be applied at once. Where ids
    /// have rounds, a cancel or an amendment is for the round that waits at its time.
    pub fn queued(
        &self,
        command: &Command,
        source: &Source,
        time: Timestamp,
    ) -> Option<QueuedCommand> {
        let (activity_id, action) = match command {
            _ if !self.triggers.iter().any(|trigger| trigger.rearm) => return None,
            Command::Amend(amend) => (&amend.activity_id, QueuedAction::Amend(amend.clone())),
            Command::Cancel(one) => (&one.activity_id, QueuedAction::Cancel(one.reason.clone())),
            Command::Register(_) | Command::CancelLabelled(_) => return None,
        };
        let (activity_id, origin) = (activity_id.clone(), CommandOrigin::Record(source.clone()));
        Some(QueuedCommand { activity_id, time, origin, rules: self.rules, is_late: false, action })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain values can be encoded")
    }
}

pub fn settings_id(json: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(json.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_as_they_were_first_journaled_can_still_be_read() {
        let json = r#"{"rules":{"tolerance":2000,"event_window":3600000,"default_lookback":0,
            "history":86400000,"limits":{"wait_records":7,"id_size":512,"context_size":65536,
            "event_data_size":65536,"activity_data_size":1048576,"clock_ahead":300000,
            "definition_size":16777216,"nesting":64}},"sources":{"named":[],"patterns":[]}}"#;
        let settings: OutcomeSettings = serde_json::from_str(json).unwrap();
        assert_eq!((settings.rules.limits.wait_records, settings.rules.history.0), (7, 86_400_000));
    }
}
