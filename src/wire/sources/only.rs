//! The classes and types that matter on a shared topic, or to a trigger.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::base::Text;
use crate::base::wording::quote;

/// Each entry is a class with one of its types, or with all of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<StoredName>", into = "Vec<StoredName>")]
pub struct Only(Vec<(Text, Option<Text>)>);

/// An entry in the journal, which must be read whatever the settings file now refuses.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredName {
    /// The type, or `*`, follows the last slash.
    Joined(String),
    Apart(Text, Text),
}

impl Only {
    /// Reads entries such as `Order/*` and `Payment/Settled`, which are the value of `key`.
    pub fn of_setting(key: &str, entries: &[String]) -> Result<Self, String> {
        let read = |text: &String| {
            entry(text).map_err(|remedy| format!("{key} has {}; {remedy}", quote(text)))
        };
        entries.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// Whether an event could be wanted, going by the parts that are known.
    pub fn admits(&self, class: Option<&str>, kind: Option<&str>) -> bool {
        self.0.iter().any(|(wanted_class, wanted_kind)| {
            class.is_none_or(|class| class == wanted_class)
                && kind.zip(wanted_kind.as_ref()).is_none_or(|(kind, wanted)| kind == wanted)
        })
    }
}

/// As in an event's key, a leading slash says that the parts are percent-encoded. The error is the remedy.
fn entry(text: &str) -> Result<(Text, Option<Text>), String> {
    const FORM: &str = r#"write each entry as "Class/Type" or "Class/*""#;
    const OTHERWISE: &str = r#"If that is part of a name, begin with a slash and percent-encode it, as in "/Check/ci%2Fbuild""#;
    let encoded = text.strip_prefix('/');
    let name = |part: &str| {
        let is_name = !part.is_empty() && part.trim() == part && !part.contains('*');
        let name = encoded.map_or(Ok(part.into()), |_| percent_decode_str(part).decode_utf8());
        name.ok().filter(|_| is_name).map(Text::from).ok_or(FORM)
    };
    let parts = Vec::from_iter(encoded.unwrap_or(text).split('/'));
    let is_list = text.contains([',', '|', ';']) || (parts.len() > 2 && text.contains(' '));
    match parts[..] {
        _ if is_list => {
            Err(format!(r#"write several as a list, such as ["A/B", "A/C"]. {OTHERWISE}"#))
        }
        [class, "*"] => Ok((name(class)?, None)),
        [class, kind] => Ok((name(class)?, Some(name(kind)?))),
        [_] => Err(FORM.to_owned()),
        _ => Err(format!("{FORM}, with no further slash for a match key. {OTHERWISE}")),
    }
}

impl From<Vec<StoredName>> for Only {
    fn from(names: Vec<StoredName>) -> Self {
        let entry = |name| match name {
            StoredName::Joined(text) => {
                let (class, kind) = text.rsplit_once('/').unwrap_or_default();
                (class.into(), (kind != "*").then(|| kind.into()))
            }
            StoredName::Apart(class, kind) => (class, Some(kind)),
        };
        Self(names.into_iter().map(entry).collect())
    }
}

impl From<Only> for Vec<StoredName> {
    fn from(Only(entries): Only) -> Self {
        let name = |(class, kind): (Text, Option<Text>)| match kind {
            Some(kind) if kind.contains(['/', '*']) => StoredName::Apart(class, kind),
            kind => StoredName::Joined(format!("{class}/{}", kind.as_deref().unwrap_or("*"))),
        };
        entries.into_iter().map(name).collect()
    }
}
