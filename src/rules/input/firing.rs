//! A trigger's response to an event, and what an activity keeps of it.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::base::{Partition, Source, Text};
use crate::rules::OwnedMoment;

/// A trigger's number must fit in a byte.
pub const MAX_TRIGGERS: usize = 256;

/// One trigger's response to one event. This is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firing {
    pub source: Source,
    /// The event's place among those of its record.
    pub event: u16,
    /// The trigger's place in the settings.
    pub number: u8,
    pub trigger: Text,
}

/// This is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Triggered {
    pub firing: Firing,
    /// The [`item`](crate::base::Occurrence::item) of its event.
    pub item: u16,
    pub rearms: bool,
    /// The end of the round before, if that was remembered.
    pub after: Option<OwnedMoment>,
    /// Present once it has closed.
    pub end: Option<OwnedMoment>,
}

impl Firing {
    /// The number for an event partition in a command's place. It is negative, and so never that of a partition of the commands topic.
    pub fn partition_number(partition: &Partition) -> i32 {
        xxh3_64_with_seed(partition.topic.as_bytes(), partition.number as u64) as i32 | i32::MIN
    }
}

/// Firings of one trigger for one record. Its text is the trigger's name, and then which events of
/// the record they are, as in `review#2,5`, unless that is only the first.
pub struct Firings {
    pub trigger: Text,
    pub events: Vec<u16>,
}

impl Firings {
    /// Text of any other form stands for no firing.
    pub fn parse(text: &[u8]) -> Self {
        let text = str::from_utf8(text).unwrap_or("#");
        let (trigger, numbers) = text.split_once('#').unwrap_or((text, "1"));
        let events = numbers.split(',').map(|number| number.parse::<u16>().ok()?.checked_sub(1));
        Self { trigger: trigger.into(), events: events.collect::<Option<_>>().unwrap_or_default() }
    }

    pub fn contains(&self, firing: &Firing) -> bool {
        self.trigger == firing.trigger && self.events.contains(&firing.event)
    }
}

impl From<&Firing> for Firings {
    fn from(firing: &Firing) -> Self {
        Self { trigger: firing.trigger.clone(), events: vec![firing.event] }
    }
}

impl fmt::Display for Firings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = self.events.iter().map(|&event| (u32::from(event) + 1).to_string());
        match self.events[..] {
            [0] => f.write_str(&self.trigger),
            _ => write!(f, "{}#{}", self.trigger, Vec::from_iter(numbers).join(",")),
        }
    }
}

impl fmt::Display for Firing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Firings::from(self).fmt(f)
    }
}
