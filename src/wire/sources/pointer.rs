//! JSON pointers (RFC 6901), which also reach into JSON that is held in a string.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::wording::quote;
use crate::wire::ParseError;
use crate::wire::json::{self, Kind, Node};

/// Gives the JSON text of an object's member, by its name.
pub type Members<'a> = &'a dyn Fn(&str) -> Result<Option<String>, ParseError>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pointer {
    written: String,
    steps: Vec<String>,
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let refuse = |remedy| Err(format!("{} is not a JSON pointer; {remedy}", quote(&written)));
        if !written.is_empty() && !written.starts_with('/') {
            return refuse(r#"write it like "/after/id", or "" for the whole"#);
        }
        if written.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return refuse("within a name, write ~0 for ~ and ~1 for /");
        }
        let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
        Ok(Self { steps: written.split('/').skip(1).map(unescape).collect(), written })
    }
}

impl From<Pointer> for String {
    fn from(pointer: Pointer) -> Self {
        pointer.written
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

    /// Whether what it points at may be that member of the whole, or in it, or around it.
    pub(super) fn may_reach(&self, member: &str) -> bool {
        self.steps.first().is_none_or(|first| first.eq_ignore_ascii_case(member))
    }

    /// Whether its first step is a name, which no array has.
    pub(super) fn needs_object(&self) -> bool {
        self.steps.first().is_some_and(|first| first.parse::<usize>().is_err())
    }

    /// The same as [`Self::find`], in an object whose members are not in one piece.
    pub(super) fn find_among(&self, member: Members<'_>) -> Result<Option<String>, ParseError> {
        let Some((name, rest)) = self.steps.split_first() else { return Ok(None) };
        let Some(text) = member(name)? else { return Ok(None) };
        Ok(follow(json::parse(text.as_bytes())?, rest).map(Cow::into_owned))
    }
}

fn follow<'a>(node: Node<'a>, steps: &[String]) -> Option<Cow<'a, str>> {
    let Some((step, rest)) = steps.split_first() else {
        return (!node.is_null()).then(|| node.text().into());
    };
    let next = match node.kind() {
        Kind::Object => node.member(step)?,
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
