//! Reads a TOML table with serde, and words its errors for the person who wrote the file.
//!
//! An error names keys and kinds of value, since a value may be a secret. A message that begins
//! with "it" gets its key as the subject: "it is an empty list" becomes "topics is an empty list".

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
use toml::Value;
use toml::de::ValueDeserializer;

use crate::base::wording::{quote, suggestion};
use crate::settings::values::command;

pub fn read<T: DeserializeOwned>(table: &Value) -> Result<T, String> {
    // Through its text, because deserializing from a `Value` turns each date into a string.
    let text = table.as_table().map(|_| table.to_string());
    let text = text.ok_or_else(|| expected("it", "a table", table.type_str()))?;
    let parsed = ValueDeserializer::parse(&text).map_err(|error| error.message().to_owned())?;
    serde_path_to_error::deserialize(parsed)
        .map_err(|error| reword(&error.path().to_string(), error.inner().message()))
}

fn reword(key: &str, message: &str) -> String {
    let (found, wanted) = message.rsplit_once(", expected ").unwrap_or_default();
    if found.starts_with("unknown field") {
        let known: Vec<_> = wanted.split('`').skip(1).step_by(2).collect();
        let remedy = if command().get_arguments().any(|arg| arg.get_id() == key) {
            "; move that setting above the first [[sources]] or [[triggers]]".to_owned()
        } else {
            suggestion(key, &known).unwrap_or(format!("; the keys are {}", known.join(", ")))
        };
        format!("the key {} is unknown here{remedy}", quote(key))
    } else if let Some(found) = found.strip_prefix("invalid type: ") {
        // The first word is the kind of value, and the value itself follows.
        let kind = match found.split(' ').next().unwrap_or_default() {
            "floating" => "float",
            "sequence" => "array",
            "map" => "table or date",
            kind => kind,
        };
        expected(key, &wanted.replace("a boolean", "true or false"), kind)
    } else {
        message.strip_prefix("it ").map_or(format!("{key}: {message}"), |is| format!("{key} {is}"))
    }
}

pub fn expected(key: &str, wanted: &str, found: &str) -> String {
    format!("{key} must be {wanted}, not a TOML {found}")
}

/// Reads a key that takes one value, or a list of at least one.
pub fn one_or_many<'de, D: Deserializer<'de>, T>(
    input: D,
    read: impl Fn(&Value) -> Result<T, String>,
) -> Result<Vec<T>, D::Error> {
    let value = Value::deserialize(input)?;
    match value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
        [] => Err(Error::custom("it is an empty list; add to it, or leave it out")),
        items => items.iter().map(|item| read(item).map_err(Error::custom)).collect(),
    }
}
