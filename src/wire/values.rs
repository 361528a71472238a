//! Reads the kinds of value that fields hold. `what` names the field in messages.

use std::fmt::Display;
use std::str::FromStr;

use super::ParseError;
use super::json::{Kind, Node, NotInteger, integer};
use crate::base::wording::quote;
use crate::base::{Code, Text};
use crate::rules::{Labels, Limits, MAX_LABELS};

/// A string that is not empty, or an integer as its digits.
pub fn identifier(node: Node<'_>, what: impl Display, limits: &Limits) -> Result<Text, ParseError> {
    match node.kind() {
        Kind::String => match node.string() {
            Some(text) if text.len() > limits.id_size => Err(too_long(node.at(), what, limits)),
            Some(text) if !text.is_empty() => Ok(Text::new(text)),
            _ => Err(expected(node, what, "a non-empty string or an integer")),
        },
        Kind::Number => integer(node.text(), limits.id_size).map_err(|cause| match cause {
            NotInteger::TooLong => too_long(node.at(), what, limits),
            NotInteger::Fraction => {
                let found = node.describe();
                let remedy = "to use it as text, put it in quotes, or in string() in an expression";
                ParseError::invalid(
                    node,
                    format!("{what} is {found}, which is no integer; {remedy}"),
                )
            }
        }),
        _ => Err(expected(node, what, "a non-empty string or an integer")),
    }
}

/// A count, given as a number or as a string of digits.
pub fn whole_number(node: Node<'_>) -> Option<u32> {
    match node.kind() {
        Kind::Number => integer(node.text(), 10).ok()?.parse().ok(),
        _ => node.string()?.parse().ok(),
    }
}

/// A duration, an instant or a cursor.
pub fn time<T: FromStr<Err = String>>(node: Node<'_>, what: &str) -> Result<T, ParseError> {
    // Parsing nothing gives the type's own account of what it expects.
    (node.string().unwrap_or_default().parse()).map_err(|cause| {
        ParseError::invalid(node, format!("{what} is {}: {cause}", node.describe()))
    })
}

pub fn is_control(byte: &u8) -> bool {
    byte.is_ascii_control() && !byte.is_ascii_whitespace()
}

/// The bytes as text, unless they are binary data that merely happens to be UTF-8.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|_| !bytes.iter().any(is_control))
}

pub fn boolean(node: Node<'_>, what: &str) -> Result<bool, ParseError> {
    node.text().parse().map_err(|_| expected(node, what, "true or false"))
}

/// A value is a string, an integer or a boolean. One that is `null` is passed over if `skips_null`.
pub fn labels(node: Node<'_>, skips_null: bool) -> Result<Labels, ParseError> {
    if node.kind() != Kind::Object {
        return Err(expected(node, "labels", r#"an object such as {"customer": "77"}"#));
    }
    let given = node.members().filter(|(_, value)| !(skips_null && value.is_null()));
    let read = |(name, value): (Node<'_>, Node<'_>)| {
        let name = Text::new(name.string().unwrap_or_default());
        let what = format!("the label {}", quote(&name));
        Ok((
            name,
            value.scalar_text().ok_or_else(|| expected(value, what, "a string or a number"))?,
        ))
    };
    let labels = given.take(MAX_LABELS + 1).map(read).collect::<Result<_, ParseError>>()?;
    Labels::new(labels).map_err(|refusal| ParseError::new(refusal.code, node.at(), refusal.message))
}

pub fn array<'a>(node: Node<'a>, what: &str) -> Result<impl Iterator<Item = Node<'a>>, ParseError> {
    match node.kind() {
        Kind::Array => Ok(node.items()),
        _ => Err(expected(node, what, "an array")),
    }
}

pub fn expected(node: Node<'_>, what: impl Display, expected: &str) -> ParseError {
    ParseError::invalid(node, format!("{what} must be {expected}, not {}", node.describe()))
}

pub fn too_long(at: usize, what: impl Display, limits: &Limits) -> ParseError {
    let message = format!(
        "{what} is longer than max_id_size, which is {} bytes; shorten it, or raise the setting",
        limits.id_size
    );
    ParseError::new(Code::LimitExceeded, at, message)
}
