//! Reads a TOML table. Errors name keys and kinds of value, since a value may be a secret.

use toml::{Table, Value};

use crate::settings::values::command;
use crate::wire::wording::{quote, suggestion};

pub struct Fields<'a>(&'a Table);

impl<'a> Fields<'a> {
    /// Refuses a key that is not one of `known`.
    pub fn new(value: &'a Value, known: &[&str]) -> Result<Self, String> {
        let table = value.as_table().ok_or_else(|| expected("it", "a table", value))?;
        let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) else {
            return Ok(Self(table));
        };
        let remedy = if command().get_arguments().any(|arg| arg.get_id() == key) {
            "; move that setting above the first [[sources]]".to_owned()
        } else {
            suggestion(key, known).unwrap_or_else(|| format!("; the keys are {}", known.join(", ")))
        };
        Err(format!("the key {} is unknown here{remedy}", quote(key)))
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.0.get(key)
    }

    /// The one of `keys` that is given, where they exclude each other.
    pub fn one_of<'k>(&self, keys: &[&'k str]) -> Result<Option<(&'k str, &'a Value)>, String> {
        let mut given = keys.iter().filter_map(|&key| Some((key, self.get(key)?)));
        match (given.next(), given.next()) {
            (Some((a, _)), Some((b, _))) => Err(format!("it has both {a} and {b}; keep one")),
            (first, _) => Ok(first),
        }
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        let flag =
            |value: &Value| value.as_bool().ok_or_else(|| expected(key, "true or false", value));
        self.get(key).map(flag).transpose()
    }

    /// One string, or a list of at least one.
    pub fn texts(&self, key: &str) -> Result<Option<Vec<&'a str>>, String> {
        let texts = |value| filled(key, value)?.iter().map(|item| text(key, item)).collect();
        self.get(key).map(texts).transpose()
    }
}

/// The items of an array. Any other value is a list of one.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Like [`list`], but refuses an empty one.
pub fn filled<'a>(key: &str, value: &'a Value) -> Result<&'a [Value], String> {
    match list(value) {
        [] => Err(format!("{key} is an empty list; add to it, or leave it out")),
        items => Ok(items),
    }
}

pub fn text<'a>(key: &str, value: &'a Value) -> Result<&'a str, String> {
    value.as_str().ok_or_else(|| expected(key, "a string", value))
}

pub fn expected(key: &str, expected: &str, found: &Value) -> String {
    format!("{key} must be {expected}, not a TOML {}", found.type_str())
}
