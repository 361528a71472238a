//! The settings that decide what a record does.

use serde::{Deserialize, Serialize};

use crate::domain::Rules;
use crate::service::state::Config;
use crate::wire::sources::Sources;

/// Its JSON is part of the stored format. A new field needs a default.
#[derive(Debug, Serialize, Deserialize)]
pub struct OutcomeSettings {
    pub rules: Rules,
    pub sources: Sources,
}

impl OutcomeSettings {
    pub fn of(config: &Config) -> Self {
        Self { rules: config.rules, sources: config.sources.clone() }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain values can be encoded")
    }
}

pub fn settings_id(json: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(json.as_bytes())
}
