//! The state of one activity, and how a registration creates it.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::wording::{quote, sentence};
use crate::base::{Code, Digest, EventKey, Json, Millis, Refusal, Source, Text, Timestamp};
use crate::expr::{vet_filter, vet_value};
use crate::rules::condition::{Layout, check_size, tallies};
use crate::rules::{
    AmendmentLog, AmendmentProgress, CommandPlace, Condition, DeadlineSpec, Due, Firing, Labels,
    LoadedParts, LoopCursor, Member, Moment, Need, Register, RegistrationId, RegistrationWarnings,
    Reminder, Rules, Since, Slot, Slots, Tally, Template, Triggered, Waits,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    pub head: Head,
    pub context: Option<Json>,
    /// The distinct filters of its slots. They are loaded with the context.
    pub filters: Vec<Text>,
    /// Absent if it is flat: one list of plain wait records, and perhaps another in `cancel_on`. It
    /// is loaded with the context.
    pub condition: Option<Box<Condition>>,
    /// Those before `head.total` are the wait records. Then come those of quiet periods and of
    /// `cancel_on`, and last those that amendments have added.
    pub slots: Slots,
    pub log: AmendmentLog,
    /// The time of each event that it has taken and may have dropped since, by its
    /// [`event_hash`](crate::rules::event_hash).
    pub ids: BTreeMap<u64, Timestamp>,
    /// Absent unless it was read from several fields of the store.
    pub parts: Option<Box<LoadedParts>>,
}

/// All that is needed to tell whether an activity calls for a decision.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub state: State,
    pub registration: RegistrationId,
    pub registered_at: Timestamp,
    pub digest: Digest,
    pub definition: Option<Text>,
    /// Absent without a definition, and for an activity of format 1.
    pub definition_version: Option<[u8; 6]>,
    /// How long before `registered_at` events start to count; negative for a later `since`.
    pub lookback: Millis,
    /// Of the top's members.
    pub need: u32,
    /// `need` follows the members that are added and removed.
    pub needs_all: bool,
    /// The wait records that were registered.
    pub total: u32,
    pub slots: u32,
    /// How many of the top's members are met. A tree has this only once it has ended, and in a view.
    pub marked: u32,
    /// When it is satisfied or cancelled if no more input comes. A flat activity may have been so earlier.
    pub ends_at: Option<Timestamp>,
    /// The last millisecond that it has had input for.
    pub applied_through: Timestamp,
    /// How many amendments and event ids it remembers.
    pub remembered: u32,
    /// The earliest cancellation. It counts unless it is after the deadline.
    pub cancellation: Option<Cancellation>,
    pub deadline: Option<Deadline>,
    /// Bytes of event data in the marks.
    pub data_size: u64,
    /// It was registered as `exact`, and so waits for the tolerance in any form.
    pub is_exact: bool,
    /// Some slot has a filter or the activity is not flat, so any event of a key may matter.
    pub filtered: bool,
    pub trace: Option<Trace>,
    /// Where Kafka has its completion, once the head is all that is kept of the activity.
    pub completion: Option<Box<Source>>,
    pub warnings: RegistrationWarnings,
    /// It has a condition, and so is not flat.
    pub is_tree: bool,
    pub labels: Labels,
    /// Present if it was registered as open, or has had an amendment.
    pub amendments: Option<Box<AmendmentProgress>>,
    /// Present if a trigger started it.
    pub triggered: Option<Box<Triggered>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Waiting,
    Closed {
        outcome: Outcome,
        /// The time of the record or deadline that decided.
        decided_at: Timestamp,
        /// When its history period is over. Its timeline sets this as it settles the end.
        forget_at: Option<Timestamp>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    Satisfied,
    Deadline,
    Cancelled,
}

impl Outcome {
    pub const ALL: [Self; 3] = [Self::Satisfied, Self::Deadline, Self::Cancelled];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Satisfied => "satisfied",
            Self::Deadline => "deadline",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cancellation {
    /// [`Timestamp::MIN`] for a command that came before the registration.
    pub time: Timestamp,
    pub reason: Option<Text>,
    /// A slot of `cancel_on`, if it was not a command that cancelled.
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
        let Layout { slots, filters, members, total, condition, has_repeats } =
            Layout::new(register, waits)?;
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
        let head = Head {
            state: State::Waiting,
            registration,
            registered_at: at,
            digest: register.digest,
            definition: register.definition().cloned(),
            definition_version: None,
            lookback: if register.cursor.is_some() {
                Millis(0)
            } else {
                lookback(register.since, at, rules, "registration")?
            },
            need: waits.need.of(members),
            needs_all: waits.need == Need::All,
            total,
            slots: slots.len() as u32,
            marked: 0,
            ends_at: None,
            applied_through: Timestamp::MIN,
            remembered: 0,
            cancellation: None,
            deadline: register.deadline.as_ref().map(|spec| deadline(spec, &waits.reminders, at)),
            data_size: 0,
            is_exact: register.exact,
            filtered: !filters.is_empty() || condition.is_some(),
            trace: None,
            completion: None,
            warnings: RegistrationWarnings::default(),
            is_tree: condition.is_some(),
            labels: register.labels.clone(),
            amendments: (register.open)
                .then(|| Box::new(AmendmentProgress::new(slots.len() as u32, members, true))),
            triggered: None,
        };
        let (context, slots) = (register.context.clone(), slots.into());
        let mut activity = Self { context, filters, condition, slots, ..Self::of_head(head) };
        if let Some(cursor) = &register.cursor {
            activity.head.lookback = at.since(activity.resume(cursor, rules)?);
        }
        activity.check_time_for_quiet(register.cursor.as_ref())?;
        activity.head.warnings = warnings(register, &activity, has_repeats);
        Ok(activity)
    }

    fn check_time_for_quiet(&self, cursor: Option<&LoopCursor>) -> Result<(), Refusal> {
        let shortest =
            self.condition.as_ref().map_or(Millis(0), |condition| condition.top.shortest());
        let start = cursor.map_or(Timestamp::MIN, LoopCursor::ended).max(self.head.since());
        if shortest > Millis(0) && start + shortest > self.head.until() {
            let message = format!(
                "the quiet periods of events take at least {shortest}, so the activity can never be \
                 satisfied before its deadline; shorten them, or give a later deadline"
            );
            return Err(Refusal::new(Code::Invalid, message));
        }
        Ok(())
    }

    /// Refuses an expression that could never do what it says.
    pub fn vet_filters(&self) -> Result<(), Refusal> {
        let members = self.condition.iter().flat_map(|condition| condition.members());
        vet_expressions(&self.filters, members, self.context.as_deref())
    }

    /// An activity of which nothing else is loaded.
    pub fn of_head(head: Head) -> Self {
        let (filters, slots, log, ids) = Default::default();
        Self { head, context: None, filters, condition: None, slots, log, ids, parts: None }
    }

    /// Call it on a new activity. A round is kept as a tree, because the next round depends on just
    /// when this one ends.
    pub fn set_trigger(
        &mut self,
        (firing, item): (Firing, u16),
        rearms: bool,
        rules: &Rules,
    ) -> Result<(), Refusal> {
        if rearms && self.head.lookback > rules.history {
            let message = format!(
                "a round may not look back further than the history of {}, for which the round before \
                 is remembered; shorten the lookback, or raise the setting",
                rules.history
            );
            return Err(Refusal::new(Code::LimitExceeded, message));
        }
        if rearms && self.condition.is_none() {
            let condition = self.condition().into_owned();
            check_size(&condition)?;
            self.condition = Some(Box::new(condition));
            (self.head.is_tree, self.head.filtered) = (true, true);
        }
        let triggered = Triggered { firing, item, rearms, after: None, end: None };
        self.head.triggered = Some(Box::new(triggered));
        Ok(())
    }

    pub fn condition(&self) -> Cow<'_, Condition> {
        let head = &self.head;
        let need = if head.needs_all { Need::All } else { Need::Quorum(head.need) };
        let flat = || Cow::Owned(Condition::flat(need, head.total, head.first_added()..head.slots));
        self.condition.as_deref().map_or_else(flat, Cow::Borrowed)
    }

    pub fn slot(&self, number: u32) -> Option<&Slot> {
        self.slots.get(number)
    }

    /// The distinct keys of some loaded slots.
    pub fn keys_of(&self, slots: Range<u32>) -> Vec<&EventKey> {
        let mut keys = Vec::from_iter(slots.filter_map(|number| Some(&self.slot(number)?.key)));
        // Otherwise they are the distinct records of one list.
        if self.head.filtered || self.head.has_cancel_on() {
            keys.sort_unstable();
            keys.dedup();
        }
        keys
    }

    /// Each key of an activity that is whole, with the command that subscribed to it.
    pub fn subscriptions(&self) -> Vec<(CommandPlace, &EventKey)> {
        let registered = (self.head.registration, 0..self.head.first_added());
        let added = self.log.values().map(|record| (record.place, record.slots.clone()));
        let own = |(place, slots)| self.keys_of(slots).into_iter().map(move |key| (place, key));
        [registered].into_iter().chain(added).flat_map(own).collect()
    }

    pub fn filter(&self, slot: &Slot) -> Option<&str> {
        Some(self.filters.get(usize::from(slot.filter?))?)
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

    pub fn first_added(&self) -> u32 {
        self.amendments.as_ref().map_or(self.slots, |progress| progress.first_added)
    }

    /// Whether a flat activity has slots for `cancel_on`.
    pub fn has_cancel_on(&self) -> bool {
        self.first_added() > self.total
    }

    pub fn rearms(&self) -> bool {
        self.triggered.as_ref().is_some_and(|triggered| triggered.rearms)
    }

    /// The moment of the event that started it, or else of its registration.
    pub fn start(&self) -> Moment<'_> {
        match &self.triggered {
            Some(own) => Moment::at(self.registered_at, &own.firing.source, own.item),
            None => Moment::before(self.registered_at),
        }
    }

    /// Whether it waits to be sealed.
    pub fn is_open(&self) -> bool {
        self.amendments.as_ref().is_some_and(|progress| progress.is_open)
    }

    /// The time of the amendment that gave it its deadline, if one did.
    pub fn deadline_set_at(&self) -> Option<Timestamp> {
        self.amendments.as_ref()?.deadline_set_at
    }

    pub fn is_closed(&self) -> bool {
        self.state != State::Waiting
    }
}

pub(in crate::rules) fn vet_expressions<'a>(
    filters: &[Text],
    members: impl IntoIterator<Item = &'a Member>,
    context: Option<&str>,
) -> Result<(), Refusal> {
    let vet = |field: &str, source: &str, vetted: Result<(), String>| {
        vetted.map_err(|cause| {
            let message = format!("{field} {} cannot work: {}", quote(source), sentence(&cause));
            Refusal::new(Code::Invalid, message)
        })
    };
    filters.iter().try_for_each(|source| vet("where", source, vet_filter(source, context)))?;
    for tally in tallies(members) {
        let is_sum = matches!(tally, Tally::Sum { .. });
        let fields = if is_sum { ["sum", "at_least"] } else { ["distinct", ""] };
        for (field, source) in fields.into_iter().zip(tally.expressions()) {
            let Some(source) = source else { continue };
            vet(field, source, vet_value(source, context, is_sum, tally.count() > 1))?;
        }
    }
    Ok(())
}

fn warnings(register: &Register, activity: &Activity, has_repeats: bool) -> RegistrationWarnings {
    use crate::rules::RegistrationWarning::*;
    // A definition's lists come from data, where an empty one or a repeat is no mistake.
    let listed = match &register.template {
        Template::Inline(waits) => Some(waits.records.len() + waits.nested.len()),
        Template::Definition { .. } => None,
    };
    let (head, slots) = (&activity.head, || activity.slots.iter());
    let cancels = slots().skip(head.total as usize).map(|slot| (&slot.key, slot.filter));
    let cancels: HashSet<_> = cancels.collect();
    let cancels_too = |slot: &Slot| {
        [None, slot.filter].iter().any(|&filter| cancels.contains(&(&slot.key, filter)))
    };
    let is_skipped = |(spec, deadline): (&DeadlineSpec, &Deadline)| {
        spec.reminders.iter().any(|&before| deadline.at - before <= head.registered_at)
    };
    let mut warnings = RegistrationWarnings::default();
    for (warning, applies) in [
        (
            NoEvents,
            listed == Some(0) && !register.open && (head.deadline.is_some() || !cancels.is_empty()),
        ),
        (RepeatedRecord, listed.is_some() && has_repeats),
        (
            AlsoCancels,
            !head.is_tree
                && !cancels.is_empty()
                && slots().take(head.total as usize).any(cancels_too),
        ),
        (NoTime, head.until() < head.since() && head.total > 0),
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

pub(in crate::rules) fn lookback(
    since: Option<Since>,
    at: Timestamp,
    rules: &Rules,
    command: &str,
) -> Result<Millis, Refusal> {
    let lookback = match since {
        None => rules.default_lookback,
        Some(Since::Lookback(span)) => span,
        Some(Since::Instant(instant)) => at.since(instant),
    };
    if lookback > rules.event_window {
        return Err(Refusal::new(
            Code::LimitExceeded,
            format!(
                "the {command} reaches back {lookback}, and events are held only for the \
                 event_window of {}; use a shorter lookback or a later since, or raise the setting",
                rules.event_window
            ),
        ));
    }
    Ok(lookback)
}

pub(in crate::rules) fn deadline(
    spec: &DeadlineSpec,
    defined: &[Reminder],
    set_at: Timestamp,
) -> Deadline {
    let at = match spec.due {
        Due::After(span) => set_at + span,
        Due::At(instant) => instant,
    };
    let given = spec.reminders.iter().map(|&before| Reminder { before, id: None });
    let mut reminders: Vec<_> = defined.iter().cloned().chain(given).collect();
    reminders.retain(|reminder| at - reminder.before > set_at);
    reminders.sort_by_key(|reminder| at - reminder.before);
    reminders.dedup_by_key(|reminder| reminder.before);
    Deadline { at, complete: spec.complete, reminders, noticed: false }
}
