//! The `[[sources]]` tables of the settings file.

use toml::Value;

use super::mapping;
use super::table::{Fields, list, text};
use crate::settings::parsers::kafka_name;
use crate::wire::sources::{Decoder, Format, Mapping, Only, Sources, TopicPattern};
use crate::wire::wording::{quote, suggestion};

const KEYS: [&str; 6] = ["topics", "pattern", "format", "only", "kafka_connect", "events"];
const FORMATS: [&str; 3] = ["auto", "cloudevents", "mapping"];

pub fn read(value: &Value) -> Result<Sources, String> {
    let tables = value.as_array().ok_or("begin each source with [[sources]], in two brackets")?;
    let mut sources = Sources::default();
    for (number, table) in (1..).zip(tables) {
        let topics = table.get("topics").or(table.get("pattern")).map(list);
        let first = topics.and_then(|topics| topics.first()?.as_str());
        let name = first.map(|first| format!(" ({})", quote(first))).unwrap_or_default();
        add(table, &mut sources).map_err(|why| format!("source {number}{name}: {why}"))?;
    }
    Ok(sources)
}

fn add(table: &Value, sources: &mut Sources) -> Result<(), String> {
    let fields = Fields::new(table, &KEYS)?;
    let decoder = Decoder { format: format(&fields)?, only: only(&fields)? };
    match (fields.texts("topics")?, fields.get("pattern")) {
        (Some(topics), None) => {
            for topic in topics {
                let name = kafka_name(topic).map_err(|remedy| {
                    format!("{} is no topic's name; {remedy}, or give a pattern", quote(topic))
                })?;
                if sources.named.iter().any(|(known, _)| *known == name) {
                    return Err(format!("the topic {name} is named twice; keep it in one source"));
                }
                sources.named.push((name, decoder.clone()));
            }
        }
        (None, Some(given)) => sources.patterns.push((pattern(text("pattern", given)?)?, decoder)),
        (None, None) => return Err(r#"add topics = ["…"] or pattern = '…'"#.to_owned()),
        (Some(_), Some(_)) => return Err("it has both topics and pattern; keep one".to_owned()),
    }
    Ok(())
}

fn pattern(given: &str) -> Result<TopicPattern, String> {
    TopicPattern::try_from(given.to_owned()).map_err(|why| why.replacen("it", "pattern", 1))
}

fn only(fields: &Fields<'_>) -> Result<Option<Only>, String> {
    let parse =
        |entries: Vec<&str>| Only::try_from(Vec::from_iter(entries.into_iter().map(str::to_owned)));
    fields.texts("only")?.map(parse).transpose()
}

fn format(fields: &Fields<'_>) -> Result<Format, String> {
    let name = fields.get("format").map_or(Ok("auto"), |value| text("format", value))?.trim();
    let format = match name {
        "auto" => Format::Auto,
        "cloudevents" => Format::CloudEvents,
        "mapping" => {
            let rules = mapping::rules(fields.get("events").map(list).unwrap_or_default())?;
            let kafka_connect = fields.flag("kafka_connect")?.unwrap_or(false);
            return Ok(Format::Mapping(Mapping { kafka_connect, rules }));
        }
        _ => {
            let remedy = suggestion(name, FORMATS)
                .unwrap_or_else(|| format!("; the formats are {}", FORMATS.join(", ")));
            return Err(format!("the format {} is unknown{remedy}", quote(name)));
        }
    };
    match ["events", "kafka_connect"].into_iter().find(|key| fields.get(key).is_some()) {
        Some(key) => Err(format!(r#"{key} belongs to a mapping; set format = "mapping""#)),
        None => Ok(format),
    }
}

#[cfg(test)]
mod tests;
