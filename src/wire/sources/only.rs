//! The classes and types that matter on a shared topic.

use serde::{Deserialize, Serialize};

use crate::domain::Text;
use crate::domain::wording::quote;

/// Each entry is a class with one of its types, or with all of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Only(Vec<(Text, Option<Text>)>);

impl TryFrom<Vec<String>> for Only {
    type Error = String;

    fn try_from(entries: Vec<String>) -> Result<Self, String> {
        Self::of_setting("only", entries)
    }
}

impl Only {
    /// Reads entries such as `Order/*` and `Payment/Settled`, which are the value of `key`.
    pub fn of_setting(key: &str, entries: Vec<String>) -> Result<Self, String> {
        let is_name = |part: &str| !part.is_empty() && part.trim() == part && !part.contains('*');
        let entry = |text: &String| match text.rsplit_once('/') {
            Some((class, "*")) if is_name(class) => Ok((class.into(), None)),
            Some((class, kind)) if is_name(class) && is_name(kind) => {
                Ok((class.into(), Some(kind.into())))
            }
            _ => Err(format!(
                r#"{key} has {}; write each entry as "Class/Type" or "Class/*""#,
                quote(text)
            )),
        };
        entries.iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// Whether an event could be wanted, going by the parts that are known.
    pub fn admits(&self, class: Option<&str>, kind: Option<&str>) -> bool {
        self.0.iter().any(|(wanted_class, wanted_kind)| {
            class.is_none_or(|class| class == wanted_class)
                && kind.zip(wanted_kind.as_ref()).is_none_or(|(kind, wanted)| kind == wanted)
        })
    }
}

impl From<Only> for Vec<String> {
    fn from(Only(entries): Only) -> Self {
        let texts = entries.into_iter();
        texts.map(|(class, kind)| format!("{class}/{}", kind.as_deref().unwrap_or("*"))).collect()
    }
}
