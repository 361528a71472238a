//! The `[[sources]]` tables of the settings file.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};
use toml::Value;

use super::table::{self, expected, one_or_many};
use super::{mapping, schema};
use crate::base::wording::{quote, suggestion_or_list};
use crate::settings::parsers::kafka_name;
use crate::wire::sources::{
    Decoder, Format, KeyFormat, Mapping, Only, Place, Pointer, Selector, SignatureScheme,
    SignatureSetting, Sources, TopicPattern,
};

const FORMATS: [&str; 3] = ["auto", "cloudevents", "mapping"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SourceTable {
    #[serde(deserialize_with = "strings")]
    topics: Vec<String>,
    pattern: Option<TopicPattern>,
    format: Option<String>,
    #[serde(deserialize_with = "strings")]
    only: Vec<String>,
    #[serde(deserialize_with = "mapping::in_record")]
    match_key: Vec<Selector>,
    #[serde(deserialize_with = "mapping::in_record")]
    time: Vec<Selector>,
    schema: Option<PathBuf>,
    message: Option<String>,
    key_format: Option<String>,
    signature: Option<Value>,
    kafka_connect: Option<bool>,
    each: Option<Pointer>,
    #[serde(deserialize_with = "tables")]
    events: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SignatureTable {
    scheme: Option<String>,
    secret_file: Option<PathBuf>,
}

pub fn strings<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    one_or_many(input, |item| {
        item.as_str().map(str::to_owned).ok_or_else(|| expected("it", "a string", item.type_str()))
    })
}

/// They are read later, so that an error can give its table's number.
fn tables<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Value>, D::Error> {
    one_or_many(input, |table| Ok(table.clone()))
}

/// Paths are relative to the settings `file`.
pub fn read(value: &Value, file: &Path) -> Result<Sources, String> {
    let tables = value.as_array().ok_or("begin each source with [[sources]], in two brackets")?;
    let mut sources = Sources::default();
    for (number, table) in (1..).zip(tables) {
        let topics = table.get("topics").or(table.get("pattern"));
        let first = topics.and_then(|topics| topics.get(0).unwrap_or(topics).as_str());
        let name = first.map(|first| format!(" ({})", quote(first))).unwrap_or_default();
        let added = table::read(table).and_then(|source| add(source, file, &mut sources));
        added.map_err(|why| format!("source {number}{name}: {why}"))?;
    }
    Ok(sources)
}

fn add(source: SourceTable, file: &Path, sources: &mut Sources) -> Result<(), String> {
    let format = format(&source)?;
    let only = (!source.only.is_empty()).then(|| Only::of_setting("only", &source.only));
    let directory = file.with_file_name("");
    let schema = match (source.schema, source.message) {
        (Some(path), message) => Some(schema::read(&directory, &path, message)?),
        (None, Some(_)) => return Err("message needs a schema; add the .proto file".to_owned()),
        (None, None) => None,
    };
    let key_format = |name: String| choice("key_format", &name, KeyFormat::ALL, KeyFormat::as_str);
    let signed = |table| signature(&table, &directory).map_err(|why| format!("signature: {why}"));
    let decoder = Decoder {
        format,
        only: only.transpose()?,
        match_key: source.match_key,
        time: source.time,
        schema,
        key_format: source.key_format.map(key_format).transpose()?,
        signature: source.signature.map(signed).transpose()?,
    };
    match (source.pattern, source.topics.is_empty()) {
        (None, true) => return Err(r#"add topics = ["…"] or pattern = '…'"#.to_owned()),
        (Some(_), false) => return Err("it has both topics and pattern; keep one".to_owned()),
        (pattern, _) => sources.patterns.extend(pattern.map(|pattern| (pattern, decoder.clone()))),
    }
    for topic in &source.topics {
        let name = kafka_name(topic).map_err(|remedy| {
            format!("{} is no topic's name; {remedy}, or give a pattern", quote(topic))
        })?;
        if sources.named.iter().any(|(known, _)| *known == name) {
            return Err(format!("the topic {name} is named twice; keep it in one source"));
        }
        sources.named.push((name, decoder.clone()));
    }
    Ok(())
}

/// The one of `all` that has the name `given`, which is the value of `key`.
fn choice<T: Copy, const N: usize>(
    key: &str,
    given: &str,
    all: [T; N],
    name: fn(T) -> &'static str,
) -> Result<T, String> {
    let (given, names) = (given.trim(), all.map(name));
    all.into_iter().find(|&one| name(one) == given).ok_or_else(|| {
        let remedy = suggestion_or_list(given, &names);
        format!("the {key} {} is unknown{remedy}", quote(given))
    })
}

fn signature(table: &Value, directory: &Path) -> Result<SignatureSetting, String> {
    let SignatureTable { scheme: Some(scheme), secret_file: Some(path) } = table::read(table)?
    else {
        return Err(r#"write it like { scheme = "github", secret_file = "…" }"#.to_owned());
    };
    let scheme = choice("scheme", &scheme, SignatureScheme::ALL, SignatureScheme::as_str)?;
    Ok(SignatureSetting { scheme, secret_file: directory.join(path) })
}

fn format(source: &SourceTable) -> Result<Format, String> {
    let misplaced = |key| Err(format!(r#"{key} belongs to a mapping; set format = "mapping""#));
    let of_event = |key| Err(format!("in a mapping, move {key} into each [[sources.events]]"));
    let is_computed = |selector: &Selector| matches!(selector.place, Place::Computed(_));
    match choice("format", source.format.as_deref().unwrap_or("auto"), FORMATS, |name| name)? {
        "mapping" if !source.match_key.is_empty() => of_event("match_key"),
        "mapping" if !source.time.is_empty() => of_event("time"),
        "mapping" => Ok(Format::Mapping(Mapping {
            kafka_connect: source.kafka_connect.unwrap_or(false),
            each: source.each.clone(),
            rules: mapping::rules(&source.events)?,
        })),
        _ if source.match_key.iter().chain(&source.time).any(is_computed) => misplaced("cel"),
        _ if !source.events.is_empty() => misplaced("events"),
        _ if source.kafka_connect.is_some() => misplaced("kafka_connect"),
        _ if source.each.is_some() => misplaced("each"),
        "cloudevents" => Ok(Format::CloudEvents),
        _ => Ok(Format::Auto),
    }
}

#[cfg(test)]
mod tests;
