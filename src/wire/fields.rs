//! Picks the fields out of an object, under any of their spellings.

use super::ParseError;
use super::json::{Kind, Node};
use crate::base::wording::{quote, suggestion};

/// The fields that one kind of object has, in snake_case.
pub struct Shape<const N: usize> {
    /// What messages call the object, with its article.
    pub what: &'static str,
    pub names: [&'static str; N],
}

impl<const N: usize> Shape<N> {
    /// The value of each name, in order. `null` counts as absent; an unknown field is refused.
    pub fn read<'a>(&self, object: Node<'a>) -> Result<[Option<Node<'a>>; N], ParseError> {
        self.pick(object, |name| Err(self.unknown(name)))
    }

    /// Like [`Self::read`], but passes over unknown fields.
    pub fn read_known<'a>(&self, object: Node<'a>) -> Result<[Option<Node<'a>>; N], ParseError> {
        self.pick(object, |_| Ok(()))
    }

    /// The first value of each name, with no checks; none if this is not an object.
    pub fn peek<'a>(&self, object: Node<'a>) -> [Option<Node<'a>>; N] {
        let mut values = [None; N];
        for (name, value) in object.members().take_while(|_| object.kind() == Kind::Object) {
            if let Some(index) = name.string().and_then(|given| self.position(&given)) {
                values[index] = values[index].or((!value.is_null()).then_some(value));
            }
        }
        values
    }

    /// The first value of the first name, reading no further than that.
    pub fn first<'a>(&self, object: Node<'a>) -> Option<Node<'a>> {
        let mut members = object.members().take_while(|_| object.kind() == Kind::Object);
        let is_it = |name: Node<'_>| name.string().is_some_and(|n| self.position(&n) == Some(0));
        members.find(|&(name, value)| is_it(name) && !value.is_null()).map(|(_, value)| value)
    }

    /// Whether the object has any of the fields.
    pub fn is_in(&self, object: Node<'_>) -> bool {
        let mut names = object.members().filter_map(|(name, _)| name.string());
        object.kind() == Kind::Object && names.any(|name| self.position(&name).is_some())
    }

    fn pick<'a>(
        &self,
        object: Node<'a>,
        on_unknown: impl Fn(Node<'a>) -> Result<(), ParseError>,
    ) -> Result<[Option<Node<'a>>; N], ParseError> {
        if object.kind() != Kind::Object {
            let message = format!("{} must be a JSON object, not {}", self.what, object.describe());
            return Err(ParseError::invalid(object, message));
        }
        let mut values = [None; N];
        for (name, value) in object.members().filter(|(_, value)| !value.is_null()) {
            match name.string().and_then(|given| self.position(&given)) {
                Some(index) if values[index].is_some() => {
                    let field = self.names[index];
                    let message = format!("{field} is given twice, which is ambiguous; keep one");
                    return Err(ParseError::invalid(name, message));
                }
                Some(index) => values[index] = Some(value),
                None => on_unknown(name)?,
            }
        }
        Ok(values)
    }

    fn position(&self, given: &str) -> Option<usize> {
        let exact = self.names.iter().position(|name| *name == given);
        exact.or_else(|| self.names.iter().position(|name| is_other_spelling(given, name)))
    }

    fn unknown(&self, name: Node<'_>) -> ParseError {
        let given = name.string().unwrap_or(name.text().into());
        let remedy = suggestion(&given, self.names)
            .unwrap_or_else(|| format!("; its fields are {}", self.names.join(", ")));
        ParseError::invalid(name, format!("{} has no field {}{remedy}", self.what, quote(&given)))
    }

    /// The error for a field that is absent. It points at a likely misspelling, if there is one.
    pub fn absent(&self, object: Node<'_>, field: &str, remedy: &str) -> ParseError {
        let misspelt = object.members().take(100).find_map(|(name, _)| {
            let given = name.string().filter(|given| self.position(given).is_none())?;
            Some((name, quote(&given), suggestion(&given, [field])?))
        });
        let what = self.what;
        match misspelt {
            Some((name, given, hint)) => ParseError::invalid(
                name,
                format!("{what} needs {field}, and this has {given}{hint}"),
            ),
            None => ParseError::invalid(object, format!("{what} needs {field}; {remedy}")),
        }
    }
}

/// Whether `given` is the kebab-case or camelCase of the snake_case `name`.
fn is_other_spelling(given: &str, name: &str) -> bool {
    let (mut given, mut name) = (given.bytes(), name.bytes());
    loop {
        match (given.next(), name.next()) {
            (None, None) => return true,
            (Some(b'-'), Some(b'_')) => {}
            (letter, Some(b'_')) if letter == name.next().map(|b| b.to_ascii_uppercase()) => {}
            (_, Some(b'_')) => return false,
            (left, right) if left == right => {}
            _ => return false,
        }
    }
}

/// The one of two fields that is given, where they exclude each other.
pub fn either<'a>(
    first: (&'static str, Option<Node<'a>>),
    second: (&'static str, Option<Node<'a>>),
) -> Result<Option<Node<'a>>, ParseError> {
    match (first.1, second.1) {
        (Some(_), Some(node)) => {
            let (first, second) = (first.0, second.0);
            Err(ParseError::invalid(node, format!("both {first} and {second} are given; keep one")))
        }
        (first, second) => Ok(first.or(second)),
    }
}
