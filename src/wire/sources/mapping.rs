//! Makes events out of any JSON, by rules from the settings.

use serde::{Deserialize, Serialize};

use super::fields::{self, absent, label};
use super::options::ReadOptions;
use super::select::{Selected, Selector, View};
use super::{Only, Parts};
use crate::domain::{Code, Event, EventKey, Text};
use crate::wire::{ParseError, json};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// Keys and values may be in the envelope of Kafka Connect's JSON converter.
    pub kafka_connect: bool,
    pub rules: Vec<Rule>,
}

/// Makes at most one event of a record. Each field lists alternatives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub event_class: Vec<Selector>,
    pub event_type: Vec<Selector>,
    pub match_key: Vec<Selector>,
    pub id: Vec<Selector>,
    pub raised_by: Vec<Selector>,
    pub data: Vec<Selector>,
    /// If empty, the record's timestamp applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub time: Vec<Selector>,
    /// All must hold.
    pub when: Vec<RuleCondition>,
    /// A record that lacks the class, type or match key is skipped, and is no error.
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleCondition {
    pub selector: Selector,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Exists(bool),
    Equals(Vec<Text>),
    NotEquals(Vec<Text>),
}

impl RuleCondition {
    fn holds<'a>(&'a self, record: &View<'a>) -> Result<bool, ParseError> {
        let selected = record.select(std::slice::from_ref(&self.selector))?;
        let is_among = |values: &[Text]| selected.text().is_some_and(|text| values.contains(&text));
        Ok(match &self.test {
            Test::Exists(wanted) => matches!(selected, Selected::Found(..)) == *wanted,
            Test::Equals(values) => is_among(values),
            Test::NotEquals(values) => !is_among(values),
        })
    }
}

impl Mapping {
    pub(super) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.rules.iter().flat_map(|rule| {
            let Rule { event_class, event_type, match_key, id, raised_by, data, time, .. } = rule;
            let fields = [event_class, event_type, match_key, id, raised_by, data, time];
            fields.into_iter().flatten().chain(rule.when.iter().map(|one| &one.selector))
        })
    }

    pub(super) fn read(
        &self,
        record: Parts<'_>,
        options: ReadOptions<'_>,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        if record.value.is_none() {
            return Ok(());
        }
        let (record, before) = (View::new(record, self.kafka_connect), events.len());
        let mut first_error = None;
        for (number, rule) in (1..).zip(&self.rules) {
            match rule.apply(&record, options) {
                // An occurrence is known by its key and its record, so there can be only one.
                Ok(Some(event)) if events[before..].iter().all(|e| e.key != event.key) => {
                    events.push(event);
                }
                Ok(_) => {}
                Err(mut error) => {
                    if error.refusal.code != Code::Malformed {
                        let cause = &error.refusal.message;
                        error.refusal.message = format!("event {number} of the mapping: {cause}");
                        error.at = 0;
                    }
                    first_error.get_or_insert(error);
                }
            }
        }
        first_error.map_or(Ok(()), Err)
    }
}

impl Rule {
    fn apply<'a>(
        &'a self,
        record: &View<'a>,
        options: ReadOptions<'_>,
    ) -> Result<Option<Event>, ParseError> {
        let ReadOptions { only, limits, .. } = options;
        let names = [&self.event_class, &self.event_type].map(|field| record.select(field));
        if only.is_some_and(|only| is_unwanted(&names, only)) {
            return Ok(None);
        }
        for condition in &self.when {
            if !condition.holds(record)? {
                return Ok(None);
            }
        }
        let [class, kind] = names;
        let rest = [&self.match_key, &self.id, &self.raised_by, &self.data];
        let [key, id, raised_by, data] = rest.map(|field| record.select(field));
        let all = [&class, &kind, &key, &id, &raised_by, &data];
        if all.iter().any(|field| matches!(field, Ok(Selected::Unlisted)))
            || (self.optional && all[..3].iter().any(|field| matches!(field, Ok(Selected::Absent))))
        {
            return Ok(None);
        }

        let needed = |name: &str, selected, alternatives: &[Selector]| {
            let remedy = "correct the record or the mapping, or set optional = true";
            label(name, selected, limits)?.ok_or_else(|| absent(name, alternatives, remedy))
        };
        let key = EventKey {
            event_class: needed("event_class", class?, &self.event_class)?,
            event_type: needed("event_type", kind?, &self.event_type)?,
            match_key: needed("match_key", key?, &self.match_key)?,
        };
        let data = match data? {
            Selected::Found(found, _) => {
                let node = json::parse(found.as_bytes())?;
                node.check_nesting(limits)?;
                Some(node.minified())
            }
            _ => None,
        };
        let (id, raised_by) = (label("id", id?, limits)?, label("raised_by", raised_by?, limits)?);
        let time = fields::time(record, &self.time, "correct the record or the mapping")?;
        for (name, alternatives) in [
            ("event_class", &self.event_class),
            ("event_type", &self.event_type),
            ("match_key", &self.match_key),
            ("id", &self.id),
        ] {
            options.warn(|| fields::unused(name, record, alternatives));
        }
        Ok(Some(Event { key, origin: None, id, raised_by, data, time }))
    }
}

/// Whether the class or the type, as far as it can be read, shows the record to be something else.
fn is_unwanted(names: &[Result<Selected<'_>, ParseError>; 2], only: &Only) -> bool {
    let [class, kind] = names.each_ref().map(|name| name.as_ref().ok().map(Selected::text));
    class == Some(None)
        || kind == Some(None)
        || !only.admits(class.flatten().as_deref(), kind.flatten().as_deref())
}
