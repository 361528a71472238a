//! Makes events out of any JSON, by rules from the settings.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

use super::fields::{self, absent, label};
use super::options::ReadOptions;
use super::select::{Selected, Selector, View};
use super::{Only, Parts, Pointer};
use crate::base::{Code, Event, EventKey, Text};
use crate::wire::ParseError;
use crate::wire::json::{self, Kind};

/// The most items of one record, and the most events that they may give.
const MOST_ITEMS: usize = 10_000;
/// Each item may read and copy its record's key and headers. This bounds them, counted once for each.
const MOST_SHARED_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// Keys and values may be in the envelope of Kafka Connect's JSON converter.
    pub kafka_connect: bool,
    /// Where the array is whose items the rules read, each as if it were the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each: Option<Pointer>,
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

    /// Whether it may read this member of the value.
    pub(super) fn reads_member(&self, name: &str) -> bool {
        match &self.each {
            Some(each) => each.may_reach(name),
            None => self.selectors().any(|one| one.reads_member(name)),
        }
    }

    pub(super) fn read(
        &self,
        record: Parts<'_>,
        options: ReadOptions<'_>,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        match &self.each {
            _ if record.value.is_none() => Ok(()),
            Some(each) => self.read_items(each, record, options, events),
            None => self.read_one(&View::new(record, options.around), options, events),
        }
    }

    fn read_items(
        &self,
        each: &Pointer,
        record: Parts<'_>,
        options: ReadOptions<'_>,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        let view = || View::new(record, options.around);
        let found = view().value().map(|value| each.find(value));
        let no_array = |what: &str| {
            let message = format!(
                "each is to read an array at {each}, and there is {what}; correct the record or the source"
            );
            ParseError::new(Code::Invalid, 0, message)
        };
        let array = match &found {
            Ok(Some(text)) => json::parse(text.as_bytes()).and_then(|node| match node.kind() {
                Kind::Array => Ok(node),
                _ => Err(no_array(&node.describe())),
            }),
            Ok(None) if self.rules.iter().all(|rule| rule.optional) => return Ok(()),
            Ok(None) => Err(no_array("nothing")),
            Err(error) => Err(error.clone()),
        };
        let array = match array {
            Ok(array) => array,
            Err(error) => {
                // Its headers or its key may show that no rule is meant for it.
                let unread = view().with_value(Err(error.clone()));
                let is_foreign = self
                    .rules
                    .iter()
                    .all(|rule| rule.applies(&unread, &OnceCell::new(), options) == Ok(false));
                return if is_foreign { Ok(()) } else { Err(error) };
            }
        };
        let headers = record
            .headers
            .iter()
            .map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len));
        let shared = record.key.map_or(0, <[u8]>::len) + headers.sum::<usize>();
        let most = MOST_ITEMS.min(MOST_SHARED_BYTES / shared.max(1));
        let (before, mut first_error) = (events.len(), None);
        for (number, item) in (1..).zip(array.items()) {
            if !item.is_null()
                && let Err(mut error) = self.read_one(&view().with_value(Ok(item)), options, events)
            {
                error.refusal.message.insert_str(0, &format!("item {number}: "));
                first_error.get_or_insert(ParseError { at: 0, ..error });
            }
            if number.max(events.len() - before) > most {
                events.truncate(before);
                let message = format!(
                    "the record has more than {most} items, or they give more events than \
                     that; send fewer in each record"
                );
                return Err(ParseError::new(Code::LimitExceeded, 0, message));
            }
        }
        first_error.map_or(Ok(()), Err)
    }

    fn read_one<'a>(
        &'a self,
        record: &View<'a>,
        options: ReadOptions<'_>,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        let (before, mut first_error) = (events.len(), None);
        for (number, rule) in (1..).zip(&self.rules) {
            match rule.apply(record, options) {
                // An occurrence is known by its key and its place, so there can be only one.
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

/// An event's class and type, as far as they can be read.
type SelectedNames<'a> = [Result<Selected<'a>, ParseError>; 2];

impl Rule {
    fn names<'a>(&'a self, record: &View<'a>) -> SelectedNames<'a> {
        [&self.event_class, &self.event_type].map(|field| record.select(field))
    }

    /// Whether the record passes `only` and `when`. If that needs the `names`, they are kept there.
    fn applies<'a>(
        &'a self,
        record: &View<'a>,
        names: &OnceCell<SelectedNames<'a>>,
        options: ReadOptions<'_>,
    ) -> Result<bool, ParseError> {
        let names = || names.get_or_init(|| self.names(record));
        if options.only.is_some_and(|only| is_unwanted(names(), only)) {
            return Ok(false);
        }
        for condition in &self.when {
            if !condition.holds(record)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn apply<'a>(
        &'a self,
        record: &View<'a>,
        options: ReadOptions<'_>,
    ) -> Result<Option<Event>, ParseError> {
        let names = OnceCell::new();
        if !self.applies(record, &names, options)? {
            return Ok(None);
        }
        let [class, kind] = names.into_inner().unwrap_or_else(|| self.names(record));
        let rest = [&self.match_key, &self.id, &self.raised_by, &self.data];
        let [key, id, raised_by, data] = rest.map(|field| record.select(field));
        let limits = options.limits;
        let all = [&class, &kind, &key, &id, &raised_by, &data];
        let is_lacking =
            |field: &&Result<Selected, _>| field.as_ref().is_ok_and(Selected::is_unset);
        if all.iter().any(|field| matches!(field, Ok(Selected::Unlisted)))
            || (self.optional && all[..3].iter().any(is_lacking))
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
        Ok(Some(Event { key, origin: None, id, raised_by, data, time, item: 0 }))
    }
}

/// Whether the class or the type, as far as it can be read, shows the record to be something else.
fn is_unwanted(names: &SelectedNames<'_>, only: &Only) -> bool {
    let [class, kind] = names.each_ref().map(|name| name.as_ref().ok().map(Selected::text));
    class == Some(None)
        || kind == Some(None)
        || !only.admits(class.flatten().as_deref(), kind.flatten().as_deref())
}
