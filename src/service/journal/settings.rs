//! The settings that decide what a record does.

use serde::{Deserialize, Serialize};

use crate::rules::Rules;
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
}

impl OutcomeSettings {
    pub fn of(config: &Config) -> Self {
        let (sources, triggers) = (config.sources.clone(), config.triggers.clone());
        Self { rules: config.rules, sources, triggers }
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
