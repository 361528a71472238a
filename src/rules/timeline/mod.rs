//! All that is known of one `activity_id`: its settled entry, and the input that is still pending.
//!
//! Input arrives in any order. It waits here, sorted, for as long as an unread record might come before
//! it, and is then *settled*: given to [`Entry::apply`] for good. A view or a prompt end applies the
//! pending input to a copy.
//!
//! | file | job |
//! |---|---|
//! | `receive` | putting input in its place |
//! | `advance` | settling it, and finding when to look again |

mod advance;
mod receive;
#[cfg(test)]
mod tests;

pub use advance::{Advanced, Awaited, EntryView, Timer};
use serde::{Deserialize, Serialize};

use super::{Activity, CommandPlace, Entry, KeyedEvent, Labels, Repeat, Rules, TimedCommand};
use crate::base::{EventKey, Timestamp};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    pub entry: Entry,
    /// In order, and so are the events.
    pub commands: Vec<TimedCommand>,
    pub events: Vec<KeyedEvent>,
    /// These stay until their time is settled, since news of a repeat can come before the repeat.
    pub repeats: Vec<Repeat>,
    /// Nothing is settled while there are any.
    pub lookups: Vec<Lookup>,
}

/// A key whose held events are still to be looked through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookup {
    pub key: EventKey,
    pub from: Timestamp,
    /// Where the store is to go on among the events with that time. It is empty at first.
    pub after: Vec<u8>,
}

impl Timeline {
    pub fn is_empty(&self) -> bool {
        self.entry == Entry::Free && !self.has_pending()
    }

    pub fn has_pending(&self) -> bool {
        !(self.commands.is_empty()
            && self.events.is_empty()
            && self.repeats.is_empty()
            && self.lookups.is_empty())
    }

    /// The commands that have not had their effect, in order of time.
    pub fn open_commands(&self) -> impl Iterator<Item = &TimedCommand> {
        self.entry.early_commands().iter().chain(&self.commands)
    }

    pub fn waiting_activity(&self) -> Option<&Activity> {
        self.entry.activity().filter(|activity| !activity.head.is_closed())
    }

    /// The activity that waits, and those that pending registrations would start.
    pub fn candidates(&self) -> impl Iterator<Item = &Activity> {
        let pending = self.commands.iter().filter_map(TimedCommand::activity);
        self.waiting_activity().into_iter().chain(pending)
    }

    /// Whether it is to be listed and counted as waiting.
    pub fn is_or_will_be_waiting(&self, rules: &Rules) -> bool {
        let may_start = |command: &TimedCommand| {
            let is_free = || self.entry.holder(command.time, rules).is_none();
            command.activity().is_some() && (command.round().is_some() || is_free())
        };
        self.entry.is_waiting() || self.commands.iter().any(may_start)
    }

    /// The labels under which a listing or a cancel must find it.
    pub fn labels(&self) -> impl Iterator<Item = &Labels> {
        let ended = self.entry.activity().filter(|activity| activity.head.is_closed());
        ended.into_iter().chain(self.candidates()).map(|activity| &activity.head.labels)
    }

    /// Each key that it waits on or may come to, with the command that subscribed. Its activity
    /// must be whole.
    pub fn subscriptions(&self) -> Vec<(CommandPlace, &EventKey)> {
        let mut all = self.waiting_activity().map(Activity::subscriptions).unwrap_or_default();
        for command in self.open_commands() {
            let place = command.place();
            all.extend(command.keys().into_iter().map(|key| (place, key)));
        }
        all
    }
}
