//! An event wait as a template, and filling it with a registration's WDOs.

use serde::{Deserialize, Serialize};

use super::reference::Reference;
use super::wdos::{Value, Wdos};
use crate::base::{EventKey, Millis, Refusal, Text};
use crate::rules::{Limits, Need, Reminder, Waits};
use crate::wire::check_listed;

/// Its serialized bytes identify a version, so it holds nothing about the file's layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// The file's stem if the file has one event wait, else `stem:id`.
    pub name: Text,
    /// `stem:id`, where the name is the stem alone.
    pub(super) alias: Option<Text>,
    pub(super) wait_on_all: bool,
    pub(super) events: Vec<EventTemplate>,
    pub(super) reminders: Vec<ReminderTemplate>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct EventTemplate {
    pub event_class: Text,
    pub event_type: Text,
    pub match_key: Reference,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ReminderTemplate {
    pub id: Option<Text>,
    pub before: Seconds,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Seconds {
    Fixed(u32),
    Mapped(Reference),
}

impl Definition {
    /// Every name that it answers to, `name` first.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        std::iter::once(&self.name).chain(&self.alias)
    }

    pub fn need(&self) -> Need {
        if self.wait_on_all { Need::All } else { Need::Any }
    }

    /// The class and type of each event, and where its match key comes from.
    pub fn describe_events(&self) -> impl Iterator<Item = (&Text, &Text, String)> {
        self.events.iter().map(|e| (&e.event_class, &e.event_type, e.match_key.to_string()))
    }

    /// The id of each reminder, and how long before the deadline it is due.
    pub fn describe_reminders(&self) -> impl Iterator<Item = (Option<&Text>, String)> {
        self.reminders.iter().map(|reminder| {
            let before = match &reminder.before {
                Seconds::Fixed(seconds) => Millis::seconds((*seconds).into()).to_string(),
                Seconds::Mapped(reference) => format!("{reference} seconds"),
            };
            (reminder.id.as_ref(), before)
        })
    }

    /// What a registration with these `wdos`, a JSON object, waits for.
    pub fn resolve(&self, wdos: &str, limits: &Limits) -> Result<Waits, Refusal> {
        let mut wdos = Wdos::new(wdos)?;
        let mut records = Vec::with_capacity(self.events.len());
        for EventTemplate { event_class, event_type, match_key } in &self.events {
            wdos.for_each(match_key, |value: Value<'_>| {
                check_listed(records.len() + 1, limits)?;
                let key = value.match_key(limits)?;
                records.push(EventKey::new(event_class.clone(), event_type.clone(), key).into());
                Ok(())
            })?;
        }
        let mut reminders = Vec::with_capacity(self.reminders.len());
        for ReminderTemplate { id, before } in &self.reminders {
            let mut add = |seconds: u32| {
                reminders
                    .push(Reminder { before: Millis::seconds(seconds.into()), id: id.clone() });
            };
            match before {
                Seconds::Fixed(seconds) => add(*seconds),
                Seconds::Mapped(reference) => wdos.for_each(reference, |value| {
                    value.whole_number("a reminder's seconds").map(&mut add)
                })?,
            }
        }
        Ok(Waits { need: self.need(), records, nested: Vec::new(), reminders })
    }
}
