//! A regular expression for whole topic names.

use regex::Regex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TopicPattern {
    written: String,
    anchored: Regex,
}

impl TopicPattern {
    pub fn regex(&self) -> &Regex {
        &self.anchored
    }
}

impl TryFrom<String> for TopicPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let written = text.trim().to_owned();
        // Alone first, since "a)|(b" would be valid once wrapped, and escape the anchors.
        let anchored = Regex::new(&written).and_then(|_| Regex::new(&format!("^(?:{written})$")));
        anchored.map(|anchored| Self { written, anchored }).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!(r"it is not a regular expression ({cause}); write it like 'shop\..*'")
        })
    }
}

impl From<TopicPattern> for String {
    fn from(pattern: TopicPattern) -> Self {
        pattern.written
    }
}

impl PartialEq for TopicPattern {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl Eq for TopicPattern {}
