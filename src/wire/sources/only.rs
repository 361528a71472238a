//! The classes and types that matter on a shared topic.

use crate::domain::Text;

/// Each entry is a class with one of its types, or with all of them.
#[derive(Clone, Debug)]
pub struct Only(Vec<(Text, Option<Text>)>);

impl Only {
    /// Reads entries such as `Order/*` and `Payment/Settled`. The error is the one that is neither.
    pub fn parse<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, &'a str> {
        let is_name = |part: &str| !part.is_empty() && part.trim() == part && !part.contains('*');
        let entry = |text: &'a str| match text.rsplit_once('/') {
            Some((class, "*")) if is_name(class) => Ok((class.into(), None)),
            Some((class, kind)) if is_name(class) && is_name(kind) => {
                Ok((class.into(), Some(kind.into())))
            }
            _ => Err(text),
        };
        entries.into_iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// Whether an event could be wanted, going by the parts that are known.
    pub(super) fn admits(&self, class: Option<&str>, kind: Option<&str>) -> bool {
        self.0.iter().any(|(wanted_class, wanted_kind)| {
            class.is_none_or(|class| class == wanted_class)
                && kind.zip(wanted_kind.as_ref()).is_none_or(|(kind, wanted)| kind == wanted)
        })
    }
}
