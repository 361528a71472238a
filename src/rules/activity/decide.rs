//! How a waiting activity ends, and the notices that it sends before that.

use crate::base::{Millis, Text, Timestamp};
use crate::rules::condition::{Evaluation, prune};
use crate::rules::{
    Activity, Cancellation, Effect, Head, Lacking, Member, MessageKind, Moment, Outcome, State,
};

impl Head {
    /// The next time at which it sends a notice or ends, if no more input comes.
    pub(in crate::rules) fn due(&self) -> Option<Timestamp> {
        let deadline = Some(self.until()).filter(|&until| until < Timestamp::MAX);
        let times = [self.ends_at, deadline, self.next_notice()];
        times.into_iter().flatten().min().filter(|_| !self.is_closed())
    }

    /// When the next reminder or `deadline-passed` notice is due.
    fn next_notice(&self) -> Option<Timestamp> {
        let deadline = self.deadline.as_ref()?;
        match deadline.reminders.first() {
            Some(reminder) => Some(deadline.at - reminder.before),
            None => (!deadline.complete && !deadline.noticed).then_some(deadline.at),
        }
    }

    /// Records a cancel command with the timestamp `time`.
    pub fn cancel(&mut self, time: Timestamp, reason: Option<&Text>) {
        // One that came first beats even the events that a lookback finds.
        let time = if time <= self.registered_at { Timestamp::MIN } else { time };
        self.keep_if_earliest(Cancellation { time, reason: reason.cloned(), slot: None });
    }

    pub(in crate::rules) fn keep_if_earliest(&mut self, cancellation: Cancellation) {
        // At one time, a command comes before an event of `cancel_on`.
        let order = |one: &Cancellation| (one.time, one.slot.is_some());
        self.may_end_at(cancellation.time);
        if self.cancellation.as_ref().is_none_or(|known| order(&cancellation) < order(known)) {
            self.cancellation = Some(cancellation);
        }
    }

    pub(in crate::rules) fn may_end_at(&mut self, time: Timestamp) {
        self.ends_at = Some(self.ends_at.map_or(time, |known| known.min(time)));
    }

    /// Whether a flat activity has the marks that satisfy it.
    pub(in crate::rules) fn has_enough_marks(&self) -> bool {
        !self.is_tree && self.marked >= self.need && !self.is_open()
    }

    /// When its `top` is first met, as far as the marks show.
    pub(in crate::rules) fn top_met<'a>(
        &self,
        evaluation: Evaluation<'a>,
        top: &Member,
    ) -> Option<Moment<'a>> {
        let earliest = self.amendments.as_ref().map_or(Timestamp::MIN, |all| all.applied_at);
        let met = evaluation.first_met_from(top, Moment::before(self.since()), earliest);
        met.filter(|_| !self.is_open())
    }

    /// Tells a new round where the one before it ended. No lookback, not even an amendment's, goes past that.
    pub(in crate::rules) fn follow(&mut self, last_end: Option<Moment>) {
        if let Some(triggered) = self.triggered.as_mut().filter(|own| own.rearms) {
            triggered.after = last_end.map(Moment::to_owned);
        }
    }

    /// Once it has closed, the last moment at which a registration is still one for this activity.
    pub fn end(&self) -> Option<Moment<'_>> {
        let State::Closed { decided_at, .. } = self.state else { return None };
        let exact = self.triggered.as_ref().and_then(|triggered| triggered.end.as_ref());
        Some(exact.map_or(Moment::after(decided_at.max(self.registered_at)), |end| end.borrowed()))
    }
}

impl Activity {
    /// Works out when it ends if no more input comes. Call it after any change at `time`.
    pub fn review(&mut self, time: Timestamp) {
        let commanded = self.head.cancellation.as_ref().map(|cancellation| cancellation.time);
        if self.head.is_tree {
            let met = [self.satisfied(), self.cancel_on_met()].map(|met| Some(met?.time));
            self.head.ends_at = met.into_iter().chain([commanded]).flatten().min();
        } else {
            // Its other pages may not be loaded, so the exact time is found only as it ends.
            let satisfied = self.head.ends_at.map_or(time, |known| known.min(time));
            let satisfied = self.head.has_enough_marks().then_some(satisfied);
            self.head.ends_at = satisfied.into_iter().chain(commanded).min();
        }
    }

    fn satisfied(&self) -> Option<Moment<'_>> {
        let head = &self.head;
        let may_be = head.is_tree || head.has_enough_marks();
        let met = may_be.then(|| head.top_met(self.evaluation(), &self.condition().top))?;
        met.filter(|met| met.time <= head.until() || met.time == head.since())
    }

    fn cancel_on_met(&self) -> Option<Moment<'_>> {
        let start = Moment::before(self.head.since());
        let may_be = self.head.is_tree || self.head.has_cancel_on();
        may_be.then(|| self.evaluation().first_met(&self.condition().cancel_on, start))?
    }

    /// Its earliest end up to `time`: the outcome, and the moment that decides it.
    fn ending(&self, time: Timestamp) -> Result<Option<(Outcome, Moment<'_>)>, Lacking> {
        let (head, until) = (&self.head, self.head.until());
        if head.ends_at.is_none_or(|at| at > time) && until > time {
            return Ok(None);
        }
        self.require_whole()?;
        let command = head.cancellation.as_ref().filter(|cancellation| cancellation.slot.is_none());
        let command = command.map(|command| Moment::before(command.time));
        let cancelled = command.into_iter().chain(self.cancel_on_met()).min();
        let ends = [
            (Outcome::Cancelled, cancelled.filter(|at| at.time <= until)),
            (Outcome::Satisfied, self.satisfied()),
            (Outcome::Deadline, Some(Moment::after(until))),
        ];
        // Of those with one time, the first in that list wins. An empty `all` holds from the start.
        let key = |&(outcome, at): &(Outcome, Moment)| match outcome {
            Outcome::Satisfied => at.time.min(until),
            _ => at.time,
        };
        let ends = ends.into_iter().filter_map(|(outcome, at)| Some((outcome, at?)));
        Ok(ends.min_by_key(key).filter(|end| key(end) <= time))
    }

    /// Whether it ends before the amendments of `time` have their turn.
    pub(in crate::rules) fn ends_before_amendments(
        &self,
        time: Timestamp,
    ) -> Result<bool, Lacking> {
        // Amendments that waited for the registration are judged together with those of its millisecond.
        let has_begun = self.head.amendments.as_ref().is_some_and(|all| all.applied_at == time);
        Ok(self.ending(time)?.is_some_and(|(outcome, at)| {
            let was_met_before = at <= Moment::before(time) && !has_begun;
            outcome == Outcome::Cancelled || was_met_before || self.head.until() < time
        }))
    }

    /// Ends it, if it has an end up to `time`.
    pub(in crate::rules) fn end_if_due(
        &mut self,
        time: Timestamp,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Lacking> {
        let Some((outcome, at)) = self.ending(time)? else { return Ok(()) };
        let head = &self.head;
        let is_by_command = head.cancellation.as_ref().is_some_and(|cancellation| {
            cancellation.slot.is_none() && cancellation.time == at.time
        });
        let end = at.max(head.start());
        let (decided_at, end) = (at.time, head.triggered.is_some().then(|| end.to_owned()));
        let marked = match outcome {
            Outcome::Satisfied => head.need,
            Outcome::Cancelled => self.members_met(Moment::before(decided_at)),
            Outcome::Deadline => self.members_met(at),
        };
        let head = &mut self.head;
        if outcome == Outcome::Cancelled && !is_by_command {
            let slot = Some(head.total);
            head.cancellation = Some(Cancellation { time: decided_at, reason: None, slot });
        }
        head.triggered.iter_mut().for_each(|triggered| triggered.end.clone_from(&end));
        head.state = State::Closed { outcome, decided_at, forget_at: None };
        (head.marked, head.ends_at) = (marked, None);
        // Only a lookback, or a late input, leaves this unsent until the end.
        if head.next_notice().is_some_and(|due| due < decided_at)
            && head.deadline.as_ref().is_some_and(|deadline| deadline.reminders.is_empty())
        {
            effects.push(Effect::Message(MessageKind::DeadlinePassed, Box::new(self.clone())));
        }
        effects.push(Effect::Message(MessageKind::Completion, Box::new(self.clone())));
        Ok(())
    }

    /// How many of the top's members were met at the moment `end`.
    pub(in crate::rules) fn members_met(&self, end: Moment) -> u32 {
        let start = Moment::before(self.head.since());
        self.evaluation().status(&self.condition().top, start, end).met_members().len() as u32
    }

    /// Lets the millisecond `time` go by, once it has had its input.
    pub(in crate::rules) fn pass(
        &mut self,
        time: Timestamp,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Lacking> {
        if !self.head.is_closed() {
            self.end_if_due(time, effects)?;
        }
        if self.head.is_closed() {
            return Ok(());
        }
        if self.head.ends_at.is_some_and(|at| at <= time) {
            // A flat activity's estimate was too early, as when a late event is not its last.
            self.head.ends_at = self.ending(Timestamp::MAX - Millis(1))?.map(|(_, at)| at.time);
        }
        while self.head.next_notice().is_some_and(|due| due <= time) {
            self.require_whole()?;
            let Some(deadline) = &mut self.head.deadline else { break };
            deadline.noticed = deadline.reminders.is_empty();
            let kind = match deadline.noticed {
                true => MessageKind::DeadlinePassed,
                false => MessageKind::Reminder(deadline.reminders.remove(0)),
            };
            effects.push(Effect::Message(kind, Box::new(self.clone())));
        }
        self.head.applied_through = self.head.applied_through.max(time);
        self.prune(time);
        Ok(())
    }

    /// Drops the marks of a tree that cannot matter after `time`.
    pub(in crate::rules) fn prune(&mut self, time: Timestamp) {
        // A message must still find the marks that it is about.
        let settled = self.head.due().map_or(time, |due| time.min(due - Millis(1)));
        let (timers, since) = (self.evaluation().timers, self.head.since());
        if let Some(condition) = &self.condition
            && self.slots.iter().any(|slot| slot.marks.len() > 1)
            && prune(&mut self.slots, condition, timers, (since, settled))
        {
            self.head.data_size = self.slots.iter().map(|slot| slot.data_size()).sum();
        }
    }
}
