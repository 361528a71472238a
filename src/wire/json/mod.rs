//! A view of JSON text that borrows it, never rounds a number, and knows where each value is.
//!
//! `serde_json` validates a document once. Everything else here walks text that is known to be
//! valid, without recursion.

mod number;
mod tokens;

use std::borrow::Cow;

use serde_json::value::RawValue;

pub use number::{NotInteger, integer};
pub use tokens::Tokens;

use super::ParseError;
use crate::base::wording::{cut, quote};
use crate::base::{Code, Json, Text};
use crate::rules::Limits;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// One valid JSON value, with no white space around it.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    text: &'a str,
    at: usize,
}

/// Validates a document, which may start with a byte order mark.
pub fn parse(bytes: &[u8]) -> Result<Node<'_>, ParseError> {
    let whole = str::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        let message = format!("not UTF-8 at byte {at}; write the message as JSON in UTF-8");
        ParseError::new(Code::Malformed, at, message)
    })?;
    let body = whole.strip_prefix(BYTE_ORDER_MARK).unwrap_or(whole);
    match serde_json::from_str::<&RawValue>(body) {
        Ok(raw) => Ok(Node { text: raw.get(), at: whole.len() - body.trim_ascii_start().len() }),
        Err(error) => Err(malformed(body, whole.len() - body.len(), &error)),
    }
}

fn malformed(body: &str, start: usize, error: &serde_json::Error) -> ParseError {
    let lines_before = body.split_inclusive('\n').take(error.line().saturating_sub(1));
    let in_body = if error.is_eof() {
        body.trim_ascii_end().len()
    } else {
        lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1)
    };
    let in_body = body.floor_char_boundary(in_body);
    let cause = error.to_string();
    let cause = cause.split(" at line ").next().unwrap_or_default();
    let found = match body[in_body..].lines().next() {
        Some(rest) if !error.is_eof() => format!(" at {}", quote(rest)),
        _ => String::new(),
    };
    let (before, after) = body.split_at(in_body);
    let remedy = if after.starts_with(['}', ']']) && before.trim_end().ends_with(',') {
        "remove the comma before it"
    } else if after.starts_with(['/', '#']) {
        "remove the comment"
    } else if after.starts_with(['\'', '“', '”', '„']) {
        "use straight double quotes"
    } else {
        "write each message as one JSON object"
    };
    let message = format!("not JSON: {cause}{found}; {remedy}");
    ParseError::new(Code::Malformed, start + in_body, message)
}

impl<'a> Node<'a> {
    /// The value as it was written.
    pub fn text(self) -> &'a str {
        self.text
    }

    /// The byte offset in the document.
    pub fn at(self) -> usize {
        self.at
    }

    pub fn kind(self) -> Kind {
        match self.text.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    pub fn is_null(self) -> bool {
        self.kind() == Kind::Null
    }

    /// The text of a string. One with half of a surrogate pair has none.
    pub fn string(self) -> Option<Cow<'a, str>> {
        unescape(self.text)
    }

    /// A scalar as text to compare: a string's own, an integer's digits, or else as written.
    pub fn scalar_text(self) -> Option<Text> {
        // A number with an exponent may stand for far more digits than it has.
        const DIGITS: usize = 4096;
        match self.kind() {
            Kind::String => self.string().map(Text::from),
            Kind::Number => Some(integer(self.text, DIGITS).unwrap_or_else(|_| self.text.into())),
            Kind::Boolean => Some(self.text.into()),
            Kind::Null | Kind::Array | Kind::Object => None,
        }
    }

    /// The items of an array; none for a scalar.
    pub fn items(self) -> impl Iterator<Item = Node<'a>> {
        let mut tokens = Tokens::new(self.text);
        tokens.next();
        std::iter::from_fn(move || {
            let span = tokens.value()?;
            Some(Node { at: self.at + span.start, text: &self.text[span] })
        })
    }

    /// The names and values of an object, in order and with any repeats.
    pub fn members(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> {
        let mut items = self.items();
        std::iter::from_fn(move || Some((items.next()?, items.next()?)))
    }

    /// The first member with this name, if it is an object.
    pub fn member(self, wanted: &str) -> Option<Node<'a>> {
        let mut members = (self.kind() == Kind::Object).then(|| self.members())?;
        Some(members.find(|(name, _)| name.string().is_some_and(|name| name == wanted))?.1)
    }

    /// The same value without white space between its tokens.
    pub fn minified(self) -> Json {
        if !self.text.bytes().any(|byte| byte <= b' ') {
            return self.text.into();
        }
        let mut json = Json::with_capacity(self.text.len());
        Tokens::new(self.text).for_each(|token| json.push_str(token));
        json
    }

    pub fn check_nesting(self, limits: &Limits) -> Result<(), ParseError> {
        // Counting brackets is much cheaper than tokenizing, and clears nearly every message.
        let brackets = || memchr::memchr2_iter(b'[', b'{', self.text.as_bytes()).count();
        if self.text.len() <= 2 * limits.nesting || brackets() <= limits.nesting {
            return Ok(());
        }
        let mut tokens = Tokens::new(self.text);
        let mut depth = 0;
        while let Some(token) = tokens.next() {
            match token {
                "[" | "{" if depth == limits.nesting => {
                    let message = format!(
                        "the JSON is nested deeper than max_nesting, which is {depth}; flatten \
                         it, or raise the setting"
                    );
                    let at = self.at + tokens.position() - 1;
                    return Err(ParseError::new(Code::LimitExceeded, at, message));
                }
                "[" | "{" => depth += 1,
                "]" | "}" => depth -= 1,
                _ => {}
            }
        }
        Ok(())
    }

    /// What was found, for a message that says what was expected.
    pub fn describe(self) -> String {
        match self.kind() {
            Kind::Null | Kind::Boolean => self.text.to_owned(),
            Kind::Number => format!("the number {}", cut(self.text)),
            Kind::String => match self.string() {
                Some(text) if text.is_empty() => "an empty string".to_owned(),
                Some(text) => format!("the string {}", quote(&text)),
                None => "a string with half of a surrogate pair".to_owned(),
            },
            Kind::Array => "an array".to_owned(),
            Kind::Object => "an object".to_owned(),
        }
    }
}

/// Errors that point at a value.
impl ParseError {
    pub(super) fn invalid(node: Node<'_>, message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, node.at(), message)
    }

    pub(super) fn past_limit(node: Node<'_>, message: impl Into<String>) -> Self {
        Self::new(Code::LimitExceeded, node.at(), message)
    }
}

/// The text of a valid token, if it is a string of whole characters.
pub(super) fn unescape(token: &str) -> Option<Cow<'_, str>> {
    let inner = token.strip_prefix('"')?.strip_suffix('"')?;
    if inner.bytes().any(|byte| byte == b'\\') {
        serde_json::from_str(token).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

#[cfg(test)]
mod tests;
