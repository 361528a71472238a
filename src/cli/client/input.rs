//! Values that the commands take from the command line or from a file.

use std::io::Read;
use std::path::Path;

use anyhow::Context;

/// A file's bytes, or those of standard input for `-`.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == "-" {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    read.with_context(|| format!("cannot read {}", path.display()))
}

/// An event key as typed: `Class/Type/key`, where only the key may have more slashes.
#[derive(Clone, serde::Serialize)]
pub struct KeyArg {
    pub event_class: String,
    pub event_type: String,
    pub match_key: String,
}

impl std::str::FromStr for KeyArg {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.splitn(3, '/').collect::<Vec<_>>()[..] {
            [class, kind, key] => Ok(Self {
                event_class: class.into(),
                event_type: kind.into(),
                match_key: key.into(),
            }),
            _ => Err("expected Class/Type/key, such as Task/Close/42"),
        }
    }
}

/// Keeps the text as it is, and so its numbers' digits.
pub fn json(text: &str) -> Result<Box<serde_json::value::RawValue>, String> {
    serde_json::from_str(text).map_err(|error| format!("not JSON: {error}"))
}
