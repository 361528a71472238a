//! Whether any message could have the fields that a step expects.
//!
//! `expect-nothing` with a misspelt field or value would pass whatever happened, and so would
//! `expect` with a misspelt field that is to be absent. The messages' JSON Schemas have the fields.

use std::sync::LazyLock;

use schemars::SchemaGenerator;
use serde_json::Value;

use crate::base::Code;
use crate::base::wording::{quote, suggestion_or_list};
use crate::rules::Outcome;
use crate::wire::outgoing::{CommandRefused, MESSAGE_TYPES, ReportBody};

pub struct Expectable {
    messages: [Value; 2],
    definitions: Value,
}

/// The values that the field at `path` can have, if they are few.
fn choices(path: &str) -> Vec<&'static str> {
    match path {
        "type" => MESSAGE_TYPES.into(),
        "outcome" => Outcome::ALL.map(Outcome::as_str).into(),
        "error" => {
            let of_amendments = [Code::AlreadyCompleted, Code::NotFound];
            Code::ALL.into_iter().chain(of_amendments).map(Code::as_str).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a value of this schema can match `expected`, going by its kind.
fn admits(schema: &Value, expected: &Value) -> bool {
    let kinds: &[&str] = match expected {
        Value::Null => return true,
        Value::Bool(_) => &["boolean"],
        Value::Number(_) => &["integer", "number", "string"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    let own =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    own.iter().any(|own| kinds.iter().any(|kind| own == kind))
}

impl Expectable {
    pub fn get() -> &'static Self {
        static ALL: LazyLock<Expectable> = LazyLock::new(|| {
            let mut generator = SchemaGenerator::default();
            let messages = [
                generator.subschema_for::<ReportBody>(),
                generator.subschema_for::<CommandRefused>(),
            ];
            let definitions = generator.take_definitions(true).into();
            Expectable { messages: messages.map(Value::from), definitions }
        });
        &ALL
    }

    pub fn vet(&self, expected: &Value) -> Result<(), String> {
        self.vet_part("", expected, self.messages.iter().collect())
    }

    /// Replaces references and unions by what they stand for.
    fn alternatives<'s>(&'s self, mut todo: Vec<&'s Value>) -> Vec<&'s Value> {
        let mut all = Vec::new();
        while let Some(schema) = todo.pop() {
            let name = schema["$ref"].as_str().map(|name| name.trim_start_matches("#/$defs/"));
            let (before, branches) = (todo.len(), schema["anyOf"].as_array().into_iter().flatten());
            todo.extend(branches.chain(name.map(|name| &self.definitions[name])));
            // A struct with a flattened field has members of its own beside those.
            if todo.len() == before || schema.get("properties").is_some() {
                all.push(schema);
            }
        }
        all
    }

    /// `schemas` are those that the part at `path` has in any message.
    fn vet_part(&self, path: &str, expected: &Value, schemas: Vec<&Value>) -> Result<(), String> {
        let mut schemas = self.alternatives(schemas);
        let is_users_own = |schema: &&Value| schema.get("type").is_none();
        if schemas.iter().any(is_users_own) {
            return Ok(());
        }
        schemas.retain(|schema| admits(schema, expected));
        let choices = choices(path);
        match expected {
            _ if schemas.is_empty() => {
                Err(format!("{path} can never be {expected}, as it has another kind of value"))
            }
            Value::Array(items) => items.iter().enumerate().try_for_each(|(place, item)| {
                let inner = schemas.iter().map(|schema| &schema["items"]);
                self.vet_part(&format!("{path}[{place}]"), item, inner.collect())
            }),
            Value::Object(fields) => fields
                .iter()
                .try_for_each(|(name, value)| self.vet_field(path, name, value, &schemas)),
            Value::String(text) if !choices.is_empty() && !choices.contains(&text.as_str()) => {
                Err(format!(
                    "{path} can never be {}{}",
                    quote(text),
                    suggestion_or_list(text, &choices)
                ))
            }
            _ => Ok(()),
        }
    }

    fn vet_field(
        &self,
        outer: &str,
        name: &str,
        value: &Value,
        schemas: &[&Value],
    ) -> Result<(), String> {
        let path = if outer.is_empty() { name.to_owned() } else { format!("{outer}.{name}") };
        let own = schemas.iter().filter_map(|schema| {
            schema["properties"].get(name).or(schema.get("additionalProperties"))
        });
        let own = Vec::from_iter(own);
        if own.is_empty() {
            let fields = schemas.iter().filter_map(|schema| schema["properties"].as_object());
            let mut known = Vec::from_iter(fields.flat_map(|all| all.keys().map(String::as_str)));
            known.sort_unstable();
            known.dedup();
            return Err(format!(
                "no message has the field {}{}",
                quote(&path),
                suggestion_or_list(name, &known)
            ));
        }
        self.vet_part(&path, value, own)
    }
}
