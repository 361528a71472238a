//! What an `activity_id` stands for, and the one function that changes it.
//!
//! [`Entry::apply`] is given time a millisecond at a time, in order, and knows nothing of how the input
//! arrived. A millisecond is one step because its inputs compete: an event of `cancel_on` beats an
//! amendment or an approval with the same timestamp, although it comes after them.

#[cfg(test)]
mod tests;

use super::{
    Action, Activity, Effect, Head, KeyedEvent, Labels, Lacking, Moment, Rank, Rules, TimedCommand,
    TriggerResult,
};
use crate::base::wording::quote;
use crate::base::{Code, Digest, Millis, Refusal, Timestamp};

/// Of the cancels that found no registration, this many are kept: the earliest, and the latest.
const EARLY_CANCELS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Entry {
    #[default]
    Free,
    /// Cancels and amendments that found no registration, in order. There is at least one.
    Early(Vec<TimedCommand>),
    Activity(Box<Activity>),
}

/// The input of one millisecond.
#[derive(Clone, Copy)]
pub struct Tick<'a> {
    pub time: Timestamp,
    /// In order.
    pub commands: &'a [TimedCommand],
    /// In order. These are the tick's own, and the others that its commands may look back to.
    pub events: &'a [KeyedEvent],
    /// The time of the last of those that has had its turn already.
    pub last_applied: Timestamp,
}

impl<'a> Tick<'a> {
    /// The events with a time in `times`.
    pub(super) fn between(&self, times: std::ops::Range<Timestamp>) -> &'a [KeyedEvent] {
        let [from, to] = [times.start, times.end]
            .map(|time| self.events.partition_point(|one| one.event.time < time));
        self.events.get(from..to).unwrap_or_default()
    }

    fn own_events(&self) -> &'a [KeyedEvent] {
        self.between(self.time..self.time + Millis(1))
    }

    /// Those after the tick that have had their turn. Only a late command finds any.
    pub(super) fn overtaking_events(&self) -> impl Iterator<Item = &'a KeyedEvent> {
        let later = self.between(self.time + Millis(1)..self.last_applied + Millis(1));
        later.iter().filter(|one| one.is_applied)
    }
}

impl Entry {
    /// After an error the entry is of no use, so apply to a copy if its activity is not whole.
    pub fn apply(
        &mut self,
        tick: Tick,
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Lacking> {
        let mut step = TickInHand { entry: self, tick, rules, effects };
        let of_rank = |rank| tick.commands.iter().filter(move |command| command.rank() == rank);
        for cancel in of_rank(Rank::Cancel) {
            step.cancel(cancel)?;
        }
        if let Some(activity) = step.entry.waiting() {
            let unapplied = tick.own_events().iter().filter(|one| !one.is_applied);
            activity.take_all(unapplied, 0, rules, step.effects);
        }
        // The round that waits may end within this millisecond, before the event that starts the next.
        let mut next_rounds = Vec::new();
        for registration in of_rank(Rank::Registration) {
            if registration.round().is_some() && next_rounds.is_empty() {
                step.end_before_amendments()?;
            }
            match registration.round() {
                Some(_) if step.entry.is_waiting() => next_rounds.push(registration),
                _ => step.register(registration)?,
            }
        }
        step.amend_all(of_rank(Rank::Amendment))?;
        step.fire_timers()?;
        for registration in next_rounds {
            step.register(registration)?;
            step.fire_timers()?;
        }
        debug_assert!(self.due(rules).is_none_or(|due| due > tick.time), "a timer was left behind");
        Ok(())
    }

    /// The next time at which something happens to it without input.
    pub fn due(&self, rules: &Rules) -> Option<Timestamp> {
        match self {
            Self::Free => None,
            Self::Early(commands) => commands.iter().map(|one| lapses_at(one, rules)).min(),
            Self::Activity(activity) => activity.head.due(),
        }
    }

    pub fn activity(&self) -> Option<&Activity> {
        if let Self::Activity(activity) = self { Some(activity) } else { None }
    }

    pub fn waiting(&mut self) -> Option<&mut Activity> {
        match self {
            Self::Activity(activity) if !activity.head.is_closed() => Some(activity),
            _ => None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.activity().is_some_and(|activity| !activity.head.is_closed())
    }

    pub fn early_commands(&self) -> &[TimedCommand] {
        if let Self::Early(commands) = self { commands } else { &[] }
    }

    /// The activity that has the id at `time`. One that has ended keeps it for the history period.
    pub fn holder(&self, time: Timestamp, rules: &Rules) -> Option<&Activity> {
        let is_history = |end: Moment| end.time + rules.history < time;
        self.activity().filter(|activity| !activity.head.end().is_some_and(is_history))
    }

    /// The digest of the registration that has the id at `time`.
    pub fn claim(&self, time: Timestamp, rules: &Rules) -> Option<Digest> {
        Some(self.holder(time, rules)?.head.digest)
    }

    /// Frees the id, and returns the commands that waited for a registration.
    pub(super) fn vacate(&mut self) -> Result<Vec<TimedCommand>, Lacking> {
        // The store counts its bytes, and the marks that share large data, and so must see every part go.
        if let Some(activity) = self.activity() {
            activity.require_whole()?;
        }
        Ok(if let Self::Early(commands) = std::mem::take(self) { commands } else { Vec::new() })
    }
}

/// The last time at which a registration still gets a command that came before it.
fn lapses_at(early: &TimedCommand, rules: &Rules) -> Timestamp {
    early.time + if early.rank() == Rank::Cancel { rules.history } else { rules.tolerance }
}

/// One tick being applied.
struct TickInHand<'a, 't> {
    entry: &'a mut Entry,
    tick: Tick<'t>,
    rules: &'a Rules,
    effects: &'a mut Vec<Effect>,
}

impl TickInHand<'_, '_> {
    fn cancel(&mut self, cancel: &TimedCommand) -> Result<(), Lacking> {
        let Action::Cancel { reason, labels } = &cancel.action else { return Ok(()) };
        // One by label reaches many ids, and is counted where it is read.
        if labels.is_empty() {
            self.count(cancel, TriggerResult::Applied);
            if self.entry.holder(cancel.time, self.rules).is_none() {
                return self.keep_early(cancel);
            }
        }
        if let Some(activity) = self.entry.waiting().filter(|one| concerns(cancel, labels, one)) {
            activity.head.cancel(cancel.time, reason.as_ref());
            activity.end_if_due(self.tick.time, self.effects)?;
        }
        Ok(())
    }

    fn register(&mut self, command: &TimedCommand) -> Result<(), Lacking> {
        let (digest, new) = match &command.action {
            Action::Register(activity) => (activity.head.digest, Ok(activity)),
            Action::Unfit(unfit) => (unfit.digest, Err(&unfit.refusal)),
            _ => return Ok(()),
        };
        let holder = self.entry.holder(command.time, self.rules).map(|holder| &holder.head);
        // After a migration, the record that started an activity may be read again. Its subscriptions
        // are the activity's own, and must stay.
        let is_own = |head: &Head| {
            (head.registration, head.registered_at) == (command.place(), command.time)
        };
        if holder.is_some_and(|holder| is_own(holder) && !holder.is_closed()) {
            return Ok(());
        }
        let last_end = holder.and_then(|holder| holder.end());
        let follows_last_round = command.round().zip(last_end).is_some_and(|(new, end)| new > end);
        match (holder.filter(|_| !follows_last_round), new) {
            (Some(holder), _) if holder.digest != digest && command.firing.is_none() => {
                self.refuse(command, Refusal::conflict(self.rules.history));
            }
            (Some(_), _) => {
                self.release(command);
                self.count(command, TriggerResult::Ignored);
            }
            (None, Err(refusal)) => {
                self.refuse(command, refusal.clone());
                self.count(command, TriggerResult::Refused);
            }
            (None, Ok(new)) => {
                let mut activity = new.clone();
                activity.head.follow(last_end);
                self.start(activity, command)?;
                self.count(command, TriggerResult::Started);
            }
        }
        Ok(())
    }

    fn start(&mut self, mut activity: Box<Activity>, own: &TimedCommand) -> Result<(), Lacking> {
        let (tick, early) = (self.tick, self.entry.vacate()?);
        // A cancel or an amendment is only for the round that waits at its time.
        let (early, unwanted) =
            if activity.head.rearms() { (vec![], early) } else { (early, vec![]) };
        unwanted.iter().for_each(|command| self.lapse(command));
        // Within a millisecond, a cancel by label follows a registration only in its own partition.
        let is_behind = |other: &&TimedCommand| {
            own.firing.is_none()
                && other.source.partition == own.source.partition
                && other.source.offset > own.source.offset
        };
        let cancels = tick.commands.iter().take_while(|other| other.rank() == Rank::Cancel);
        for command in early.iter().chain(cancels.filter(is_behind)) {
            if let Action::Cancel { reason, labels } = &command.action
                && activity.head.labels.include(labels)
            {
                activity.head.cancel(command.time, reason.as_ref());
            }
        }
        activity.look_back(tick, self.rules, self.effects);
        *self.entry = Entry::Activity(activity);
        let mut amendments = early.iter().filter(|one| one.rank() == Rank::Amendment).peekable();
        if amendments.peek().is_some() {
            self.end_before_amendments()?;
        }
        amendments.try_for_each(|amendment| self.amend(amendment).map(drop))
    }

    /// All of them take effect before the activity is judged, or a `seal` could overtake an `add`.
    fn amend_all<'c>(
        &mut self,
        amendments: impl Iterator<Item = &'c TimedCommand>,
    ) -> Result<(), Lacking> {
        for (place, amendment) in amendments.enumerate() {
            if place == 0 {
                self.end_before_amendments()?;
            }
            let result = self.amend(amendment)?;
            self.count(amendment, result);
        }
        Ok(())
    }

    fn end_before_amendments(&mut self) -> Result<(), Lacking> {
        let Some(activity) = self.entry.waiting() else { return Ok(()) };
        if activity.ends_before_amendments(self.tick.time)? {
            activity.end_if_due(self.tick.time, self.effects)?;
        }
        Ok(())
    }

    fn amend(&mut self, command: &TimedCommand) -> Result<TriggerResult, Lacking> {
        let Action::Amend(amend) = &command.action else { return Ok(TriggerResult::Applied) };
        let is_held = self.entry.holder(command.time, self.rules).is_some();
        let (Entry::Activity(activity), true) = (&mut *self.entry, is_held) else {
            return self.keep_early(command).map(|()| TriggerResult::Applied);
        };
        // After a migration, one that is in the log may be read again.
        let logged = activity.logged(&amend.id).find(|record| record.place == command.place());
        let is_in_force =
            logged.is_some_and(|own| own.result.is_ok()) && !activity.head.is_closed();
        let result = if is_in_force {
            Ok(())
        } else if logged.is_some() || activity.has_applied(&amend.id) {
            self.release(command);
            Ok(())
        } else if command.time + self.rules.tolerance < activity.head.registered_at {
            Err(not_found(&amend.activity_id))
        } else if activity.head.is_closed() {
            Err(Refusal::already_completed())
        } else {
            activity.amend(amend, command.place(), self.tick, self.rules, self.effects)
        };
        let refused = result.map_err(|refusal| self.refuse(command, refusal));
        Ok(refused.map_or(TriggerResult::Refused, |()| TriggerResult::Applied))
    }

    fn keep_early(&mut self, command: &TimedCommand) -> Result<(), Lacking> {
        let mut early = self.entry.vacate()?;
        let cancels = || early.iter().zip(0..).filter(|(one, _)| one.rank() == Rank::Cancel);
        if command.rank() == Rank::Cancel
            && let Some((_, latest)) = cancels().nth(EARLY_CANCELS - 1)
        {
            early.remove(latest);
        }
        early.insert(early.partition_point(|one| one.order() < command.order()), command.clone());
        *self.entry = Entry::Early(early);
        Ok(())
    }

    fn fire_timers(&mut self) -> Result<(), Lacking> {
        let (time, rules) = (self.tick.time, self.rules);
        match self.entry {
            Entry::Activity(activity) => activity.pass(time, self.effects)?,
            Entry::Early(early) => {
                let lapsed =
                    Vec::from_iter(early.extract_if(.., |one| lapses_at(one, rules) <= time));
                if early.is_empty() {
                    *self.entry = Entry::Free;
                }
                lapsed.iter().for_each(|command| self.lapse(command));
            }
            Entry::Free => {}
        }
        Ok(())
    }

    /// No registration has come for an early command.
    fn lapse(&mut self, command: &TimedCommand) {
        if let Action::Amend(amend) = &command.action {
            self.refuse(command, not_found(&amend.activity_id));
        }
    }

    fn refuse(&mut self, command: &TimedCommand, refusal: Refusal) {
        self.release(command);
        self.effects.push(Effect::Refused(Box::new(command.refused(refusal))));
    }

    fn release(&mut self, command: &TimedCommand) {
        let keys = Vec::from_iter(command.keys().into_iter().cloned());
        self.effects.extend((!keys.is_empty()).then(|| Effect::Released(command.place(), keys)));
    }

    fn count(&mut self, command: &TimedCommand, result: TriggerResult) {
        let trigger = command.firing.as_ref().map(|firing| firing.trigger.clone());
        self.effects.extend(trigger.map(|trigger| Effect::Triggered(trigger, result)));
    }
}

/// Whether a cancel is for the activity that waits. One that is read late may be from before it.
fn concerns(cancel: &TimedCommand, labels: &Labels, Activity { head, .. }: &Activity) -> bool {
    let takes_early_cancels = labels.is_empty() && !head.rearms();
    head.labels.include(labels) && (head.registered_at < cancel.time || takes_early_cancels)
}

fn not_found(activity_id: &str) -> Refusal {
    let message = format!(
        "no activity had the id {} at the amendment's time; check the id, and register it first",
        quote(activity_id)
    );
    Refusal::new(Code::NotFound, message)
}
