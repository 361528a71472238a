//! JSON pointers (RFC 6901), which also reach into JSON that is held in a string.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use crate::wire::json::{self, Kind, Node};
use crate::wire::wording::quote;

#[derive(Clone, Debug)]
pub struct Pointer {
    written: String,
    steps: Vec<String>,
}

impl FromStr for Pointer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(r#"write it like "/after/id", or "" for the whole"#);
        }
        if text.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err("within a name, write ~0 for ~ and ~1 for /");
        }
        let steps = text.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        Ok(Self { written: text.to_owned(), steps: steps.collect() })
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(&self.written))
    }
}

impl Pointer {
    /// The JSON text of what it points at. `null` counts as absent.
    pub(super) fn find<'a>(&self, root: Node<'a>) -> Option<Cow<'a, str>> {
        follow(root, &self.steps)
    }
}

fn follow<'a>(node: Node<'a>, steps: &[String]) -> Option<Cow<'a, str>> {
    let Some((step, rest)) = steps.split_first() else {
        return (!node.is_null()).then(|| node.text().into());
    };
    let next = match node.kind() {
        Kind::Object => {
            node.members().find(|(name, _)| name.string().is_some_and(|n| n == *step))?.1
        }
        Kind::Array => node.items().nth(step.parse().ok()?)?,
        Kind::String => {
            let held = node.string()?;
            let root = json::parse(held.as_bytes()).ok().filter(|r| r.kind() != Kind::String)?;
            return follow(root, steps).map(|found| found.into_owned().into());
        }
        _ => return None,
    };
    follow(next, rest)
}
