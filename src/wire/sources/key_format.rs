//! Record keys that are, or look like, binary data.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::base::wording::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyFormat {
    Long,
    Int,
    Uuid,
    /// UTF-8, which may have control characters.
    Text,
}

impl KeyFormat {
    pub const ALL: [Self; 4] = [Self::Long, Self::Int, Self::Uuid, Self::Text];

    pub fn as_str(self) -> &'static str {
        ["long", "int", "uuid", "text"][self as usize]
    }

    fn takes(self) -> &'static str {
        ["8", "4", "16", "only UTF-8"][self as usize]
    }

    /// The key as text.
    pub fn read(self, key: &[u8]) -> Result<String, String> {
        let text = match self {
            Self::Long => key.try_into().ok().map(|bytes| i64::from_be_bytes(bytes).to_string()),
            Self::Int => key.try_into().ok().map(|bytes| i32::from_be_bytes(bytes).to_string()),
            // Kafka's own `UUIDSerializer` writes text, and others write the 16 bytes.
            Self::Uuid => {
                Uuid::from_slice(key).or(Uuid::try_parse_ascii(key)).ok().map(|id| id.to_string())
            }
            Self::Text => String::from_utf8(key.into()).ok(),
        };
        text.ok_or_else(|| {
            format!(
                r#"the record key has {} bytes, and key_format = "{}" takes {}; correct the producer or the source"#,
                key.len(),
                self.as_str(),
                self.takes()
            )
        })
    }

    /// The bytes of a key that a person gives as text.
    pub fn write(self, text: &str) -> Result<Vec<u8>, String> {
        let bytes = match self {
            Self::Long => text.parse().ok().map(|number: i64| number.to_be_bytes().into()),
            Self::Int => text.parse().ok().map(|number: i32| number.to_be_bytes().into()),
            Self::Uuid => Uuid::try_parse(text).ok().map(|id| id.as_bytes().into()),
            Self::Text => Some(text.into()),
        };
        bytes.ok_or_else(|| {
            format!(r#"the key {} does not fit key_format = "{}""#, quote(text), self.as_str())
        })
    }
}
