//! The state of one activity, and how a registration creates it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use foldhash::{HashSet, HashSetExt};
use serde::{Deserialize, Serialize};

use super::wording::{quote, sentence};
use super::{
    Code, DeadlineSpec, Digest, Due, EventKey, Json, MAX_FILTERS, Millis, Need, Occurrence,
    Refusal, Register, RegistrationId, RegistrationWarning, RegistrationWarnings, Reminder, Rules,
    Since, Source, Template, Text, Timestamp, WaitRecord, Waits, vet_filter,
};

/// Slots are loaded a page at a time, so that a mark costs the same in any size of activity.
pub const PAGE: u32 = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    pub head: Head,
    pub context: Option<Json>,
    /// The distinct filters of its slots. They are loaded with the context.
    pub filters: Vec<Text>,
    /// The pages that are loaded, by number. Slots before `head.total` are the wait records;
    /// the rest are those of `cancel_on`.
    pub pages: BTreeMap<u32, Vec<Slot>>,
}

/// All that is needed to tell whether an activity calls for a decision.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub state: State,
    pub registration: RegistrationId,
    pub registered_at: Timestamp,
    pub digest: Digest,
    pub definition: Option<Text>,
    /// How long before `registered_at` events start to count; negative for a later `since`.
    pub lookback: Millis,
    pub need: u32,
    pub total: u32,
    pub slots: u32,
    /// How many wait records have a mark.
    pub marked: u32,
    /// Once `marked` reaches `need`, the activity was satisfied at or before this time.
    pub satisfied_by: Option<Timestamp>,
    /// The earliest cancellation that counts.
    pub cancellation: Option<Cancellation>,
    pub deadline: Option<Deadline>,
    /// Bytes of event data in the marks.
    pub data_size: u64,
    /// The registration ran more than once, so a slow run may subscribe after the close.
    pub repeated: bool,
    /// Some slot has a filter.
    pub filtered: bool,
    pub trace: Option<Trace>,
    /// Where Kafka has its completion, once the head is all that is kept of the activity.
    pub completion: Option<Box<Source>>,
    pub warnings: RegistrationWarnings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// Held events are still being looked up, so nothing may be decided.
    Opening,
    Open,
    Closed {
        outcome: Outcome,
        /// The time of the record or deadline that decided.
        decided_at: Timestamp,
        /// When the history period starts.
        closed_at: Timestamp,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    Satisfied,
    Deadline,
    Cancelled,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Satisfied => "satisfied",
            Self::Deadline => "deadline",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub key: EventKey,
    /// Its place in [`Activity::filters`].
    pub filter: Option<u16>,
    /// The earliest event known to count.
    pub mark: Option<Occurrence>,
    /// Nobody else waited on its key when it was marked. No outcome depends on this.
    pub alone: bool,
    /// The earliest event that would have been the mark, had the filter not failed on it.
    pub error: Option<Box<FilterError>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilterError {
    pub time: Timestamp,
    pub source: Source,
    pub message: String,
}

impl FilterError {
    /// That of its event.
    pub fn order(&self) -> (Timestamp, &Source) {
        (self.time, &self.source)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cancellation {
    /// [`Timestamp::MIN`] for a command that came before the registration.
    pub time: Timestamp,
    pub reason: Option<Text>,
    /// The slot of `cancel_on` whose event cancelled, if it was not a command.
    pub slot: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadline {
    pub at: Timestamp,
    pub complete: bool,
    /// Those not yet sent, the earliest first.
    pub reminders: Vec<Reminder>,
    /// The `deadline-passed` notice has been sent.
    pub noticed: bool,
}

/// The W3C trace context of a registration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub parent: Text,
    pub state: Option<Text>,
}

impl Activity {
    /// Creates the activity for a registration made `at`, whose template gave `waits`.
    pub fn new(
        register: &Register,
        waits: &Waits,
        registration: RegistrationId,
        at: Timestamp,
        rules: &Rules,
    ) -> Result<Self, Refusal> {
        let mut filters = Vec::new();
        let mut slots = distinct(&waits.records, &mut filters)?;
        let total = slots.len();
        slots.extend(distinct(&register.cancel_on, &mut filters)?);
        if slots.len() > rules.limits.wait_records {
            return Err(Refusal::new(
                Code::LimitExceeded,
                format!(
                    "the activity has {} wait records, and max_wait_records is {}; split it, \
                     or raise the setting",
                    slots.len(),
                    rules.limits.wait_records
                ),
            ));
        }
        let mut head = Head {
            state: State::Opening,
            registration,
            registered_at: at,
            digest: register.digest,
            definition: match &register.template {
                Template::Definition { name, .. } => Some(name.clone()),
                Template::Inline(_) => None,
            },
            lookback: lookback(register.since, at, rules)?,
            need: needed(waits.need, total as u32)?,
            total: total as u32,
            slots: slots.len() as u32,
            marked: 0,
            satisfied_by: None,
            cancellation: None,
            deadline: register.deadline.as_ref().map(|spec| deadline(spec, &waits.reminders, at)),
            data_size: 0,
            repeated: false,
            filtered: !filters.is_empty(),
            trace: None,
            completion: None,
            warnings: RegistrationWarnings::default(),
        };
        head.warnings = warnings(register, &head, &slots);
        let mut slots = slots.into_iter();
        let pages = (0..head.pages())
            .map(|page| (page, slots.by_ref().take(PAGE as usize).collect()))
            .collect();
        Ok(Self { head, context: register.context.clone(), filters, pages })
    }

    /// Refuses a filter that could never do what it says, and warns of one that may not.
    pub fn vet_filters(&mut self) -> Result<(), Refusal> {
        for source in &self.filters {
            let warnings = vet_filter(source, self.context.as_deref()).map_err(|cause| {
                let message = format!("where {} cannot work: {}", quote(source), sentence(&cause));
                Refusal::new(Code::Invalid, message)
            })?;
            self.head.warnings.add_all(warnings);
        }
        Ok(())
    }

    /// An activity of which nothing else is loaded.
    pub fn of_head(head: Head) -> Self {
        Self { head, context: None, filters: Vec::new(), pages: BTreeMap::new() }
    }

    /// The loaded slots, with their numbers.
    pub fn slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        self.pages.iter().flat_map(|(page, slots)| (page * PAGE..).zip(slots))
    }

    pub fn slot(&self, slot: u32) -> Option<&Slot> {
        self.pages.get(&(slot / PAGE))?.get((slot % PAGE) as usize)
    }

    pub fn slot_mut(&mut self, slot: u32) -> Option<&mut Slot> {
        self.pages.get_mut(&(slot / PAGE))?.get_mut((slot % PAGE) as usize)
    }

    pub fn filter(&self, slot: &Slot) -> Option<&str> {
        Some(self.filters.get(usize::from(slot.filter?))?)
    }

    pub fn is_whole(&self) -> bool {
        self.pages.len() == self.head.pages() as usize
    }
}

impl Head {
    pub fn since(&self) -> Timestamp {
        self.registered_at - self.lookback
    }

    /// The time of the last event or cancel that counts.
    pub fn until(&self) -> Timestamp {
        self.deadline.as_ref().filter(|d| d.complete).map_or(Timestamp::MAX, |d| d.at)
    }

    pub fn pages(&self) -> u32 {
        self.slots.div_ceil(PAGE)
    }

    pub fn is_closed(&self) -> bool {
        self.closed_at().is_some()
    }

    pub fn closed_at(&self) -> Option<Timestamp> {
        match self.state {
            State::Closed { closed_at, .. } => Some(closed_at),
            State::Opening | State::Open => None,
        }
    }
}

/// The slots for `records`, whose filters it adds to `filters`.
fn distinct(records: &[WaitRecord], filters: &mut Vec<Text>) -> Result<Vec<Slot>, Refusal> {
    let mut seen = HashSet::with_capacity(records.len());
    let mut slots = Vec::with_capacity(records.len());
    for entry in records.chunk_by(|a, b| a.filter == b.filter) {
        let filter = entry[0].filter.as_deref().map(|source| {
            filters.iter().position(|known| known == source).unwrap_or_else(|| {
                filters.push(source.into());
                filters.len() - 1
            }) as u16
        });
        if filters.len() > MAX_FILTERS {
            return Err(Refusal::new(
                Code::LimitExceeded,
                format!(
                    "the activity has more than {MAX_FILTERS} different `where` filters; move what \
                     differs between them into the context"
                ),
            ));
        }
        let new = entry.iter().filter(|record| seen.insert((&record.key, filter)));
        slots.extend(new.map(|record| Slot {
            key: record.key.clone(),
            filter,
            mark: None,
            alone: false,
            error: None,
        }));
    }
    Ok(slots)
}

fn warnings(register: &Register, head: &Head, slots: &[Slot]) -> RegistrationWarnings {
    use RegistrationWarning::*;
    // A definition's lists come from data, where an empty one or a repeat is no mistake.
    let listed = match &register.template {
        Template::Inline(waits) => Some(waits.records.len()),
        Template::Definition { .. } => None,
    };
    let (waits, cancels) = slots.split_at(head.total as usize);
    let cancels: HashSet<_> = cancels.iter().map(|slot| (&slot.key, slot.filter)).collect();
    let cancels_too = |slot: &Slot| {
        [None, slot.filter].iter().any(|&filter| cancels.contains(&(&slot.key, filter)))
    };
    let is_skipped = |(spec, deadline): (&DeadlineSpec, &Deadline)| {
        spec.reminders.iter().any(|&before| deadline.at - before <= head.registered_at)
    };
    let mut warnings = RegistrationWarnings::default();
    for (warning, applies) in [
        (NoEvents, listed == Some(0) && (head.deadline.is_some() || !cancels.is_empty())),
        (RepeatedRecord, listed > Some(waits.len())),
        (AlsoCancels, !cancels.is_empty() && waits.iter().any(cancels_too)),
        (NoTime, head.until() < head.since() && !waits.is_empty()),
        (
            SkippedReminder,
            register.deadline.as_ref().zip(head.deadline.as_ref()).is_some_and(is_skipped),
        ),
    ] {
        if applies {
            warnings.insert(warning);
        }
    }
    warnings
}

fn needed(need: Need, total: u32) -> Result<u32, Refusal> {
    let count = match need {
        Need::All => total,
        Need::Any => 1,
        Need::Quorum(count) => count,
    };
    if count > total {
        return Err(Refusal::new(
            Code::Invalid,
            format!(
                "the activity needs {count} of {total} distinct wait records, which can never \
                 be met; add events, or need \"all\" to complete at once on an empty list"
            ),
        ));
    }
    Ok(count)
}

fn lookback(since: Option<Since>, at: Timestamp, rules: &Rules) -> Result<Millis, Refusal> {
    let lookback = match since {
        None => rules.default_lookback,
        Some(Since::Lookback(span)) => span,
        Some(Since::Instant(instant)) => at.since(instant),
    };
    if lookback > rules.event_window {
        return Err(Refusal::new(
            Code::LimitExceeded,
            format!(
                "the registration reaches back {lookback}, and events are held only for the \
                 event_window of {}; use a shorter lookback or a later since, or raise the setting",
                rules.event_window
            ),
        ));
    }
    Ok(lookback)
}

fn deadline(spec: &DeadlineSpec, defined: &[Reminder], registered_at: Timestamp) -> Deadline {
    let at = match spec.due {
        Due::After(span) => registered_at + span,
        Due::At(instant) => instant,
    };
    let given = spec.reminders.iter().map(|&before| Reminder { before, id: None });
    let mut reminders: Vec<_> = defined.iter().cloned().chain(given).collect();
    reminders.retain(|reminder| at - reminder.before > registered_at);
    reminders.sort_by_key(|reminder| at - reminder.before);
    reminders.dedup_by_key(|reminder| reminder.before);
    Deadline { at, complete: spec.complete, reminders, noticed: false }
}
