//! The `[[triggers]]` tables of the settings file.

use serde::Deserialize;
use toml::Value;

use super::sources::strings;
use super::table;
use crate::base::Text;
use crate::base::wording::{quote, sentence};
use crate::expr::{MAX_FILTER_SIZE, vet_filter, vet_value};
use crate::rules::MAX_TRIGGERS;
use crate::wire::sources::Only;
use crate::wire::{Trigger, TriggerVerb};

const MAX_NAME_SIZE: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TriggerTable {
    name: String,
    #[serde(deserialize_with = "strings")]
    on: Vec<String>,
    #[serde(rename = "where")]
    filter: Option<String>,
    register: Option<String>,
    amend: Option<String>,
    cancel: Option<String>,
    rearm: bool,
}

pub fn read(value: &Value) -> Result<Vec<Trigger>, String> {
    let tables = value.as_array().ok_or("begin each trigger with [[triggers]], in two brackets")?;
    if tables.len() > MAX_TRIGGERS {
        return Err(format!("there are {} triggers, and may be {MAX_TRIGGERS}", tables.len()));
    }
    let mut triggers = Vec::new();
    for (number, table) in (1..).zip(tables) {
        let name = table.get("name").and_then(Value::as_str);
        let name = name.map(|name| format!(" ({})", quote(name))).unwrap_or_default();
        let trigger = table::read(table).and_then(|table| trigger(table, &triggers));
        triggers.push(trigger.map_err(|why| format!("trigger {number}{name}: {why}"))?);
    }
    Ok(triggers)
}

fn trigger(table: TriggerTable, earlier: &[Trigger]) -> Result<Trigger, String> {
    let name = table.name.trim();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if !(1..=MAX_NAME_SIZE).contains(&name.len()) || !name.chars().all(is_plain) {
        return Err(format!(
            "give it a name of up to {MAX_NAME_SIZE} ASCII letters, digits, dots, - and _"
        ));
    } else if earlier.iter().any(|other| other.name == name) {
        return Err("an earlier trigger has that name; give each its own".to_owned());
    } else if table.on.is_empty() {
        return Err(r#"add on = "Class/Type", the events that it responds to"#.to_owned());
    }
    let given = TriggerVerb::ALL.into_iter().zip([table.register, table.amend, table.cancel]);
    let given = Vec::from_iter(given.filter_map(|(verb, source)| Some((verb, source?))));
    let [(verb, source)] = &given[..] else {
        return Err("give it exactly one of register, amend and cancel".to_owned());
    };
    if table.rearm && *verb != TriggerVerb::Register {
        return Err("rearm goes with register; remove it".to_owned());
    }
    let filter = table.filter.map(|source| expression("where", &source, |s| vet_filter(s, None)));
    Ok(Trigger {
        name: name.into(),
        on: Only::of_setting("on", &table.on)?,
        filter: filter.transpose()?,
        verb: *verb,
        expression: expression(verb.as_str(), source, |s| vet_value(s, None, false, false))?,
        rearm: table.rearm,
    })
}

fn expression<T>(
    key: &str,
    source: &str,
    vet: impl Fn(&str) -> Result<T, String>,
) -> Result<Text, String> {
    // A file's line endings must not change what the journal takes for the settings.
    let source = source.trim().replace("\r\n", "\n");
    if source.len() > MAX_FILTER_SIZE {
        let size = source.len();
        return Err(format!("{key} has {size} bytes; shorten it to {MAX_FILTER_SIZE}"));
    }
    vet(&source).map_err(|cause| format!("{key} cannot work: {}", sentence(&cause)))?;
    Ok(source.into())
}
