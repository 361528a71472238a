//! When an activity may be decided, and what the decision is.
//!
//! Marks arrive in any order, so a mark alone proves nothing about what came first. The frontier
//! does: a record reaches Kafka within the tolerance of its timestamp, so once the frontier is
//! within the tolerance of a mark, nothing more than twice the tolerance older is unread.

#[cfg(test)]
mod tests;

use super::condition::{Evaluation, Member, prune};
use super::slot::Moment;
use super::{Activity, Cancellation, Head, MessageKind, Millis, Outcome, Rules, State, Timestamp};

/// Instants up to which all that Kafka held has been applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frontier {
    pub commands: Timestamp,
    /// Over commands and events; never after `commands`.
    pub all: Timestamp,
}

impl Frontier {
    pub const UNKNOWN: Self = Self { commands: Timestamp::MIN, all: Timestamp::MIN };
}

/// All that a decision knows of time.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub frontier: Frontier,
    pub now: Timestamp,
}

impl Progress {
    /// The frontier at which a record with the timestamp `time` is known to be in order. A record from
    /// the future is not waited for.
    fn settles(&self, time: Timestamp, rules: &Rules) -> Timestamp {
        time.min(self.now) - rules.tolerance
    }
}

/// What the frontier allows an open activity to do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NextStep {
    /// [`Activity::decide`] may have a message to send.
    Decide,
    Amend,
}

impl Head {
    /// The frontier at which the activity needs another look even if no record concerns it.
    pub fn timer(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        if self.state != State::Open {
            return None;
        }
        self.reports(progress, rules).into_iter().chain(self.amends(progress, rules)).min()
    }

    /// The frontier at which it has a notice or its completion to send.
    fn reports(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        let notice = self.next_notice().filter(|&due| self.precedes_amendment(due));
        notice.map(|due| rules.passes(due)).into_iter().chain(self.closes(progress, rules)).min()
    }

    /// The frontier at which the next amendment is applied. One that seems too late waits until that
    /// is certain, or no longer seems so.
    fn amends(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        let (time, has_subscribed) = self.amendments.as_ref()?.next?;
        let is_in_time = self.closes(progress, rules).is_none();
        (has_subscribed && is_in_time).then(|| progress.settles(time, rules))
    }

    /// An amendment comes before an event or a deadline with its timestamp.
    fn precedes_amendment(&self, time: Timestamp) -> bool {
        self.next_amendment().is_none_or(|next| time < next)
    }

    pub(super) fn can_amend(&self, progress: Progress, rules: &Rules) -> bool {
        self.amends(progress, rules).is_some_and(|due| due <= progress.frontier.all)
    }

    /// Call it after each chance to decide. A flat activity may take either of two close events as the
    /// first, so only older ones matter to it.
    pub(super) fn note_unread_lookback(&mut self, progress: Progress, rules: &Rules) {
        let is_behind = progress.frontier.all < progress.settles(self.registered_at, rules);
        self.may_lack_marks |= self.state == State::Open
            && self.lookback > Millis(0)
            && (self.tree.is_some() || is_behind);
    }

    /// When the next reminder or `deadline-passed` notice is due.
    fn next_notice(&self) -> Option<Timestamp> {
        let deadline = self.deadline.as_ref()?;
        match deadline.reminders.first() {
            Some(reminder) => Some(deadline.at - reminder.before),
            None => (!deadline.complete && !deadline.noticed).then_some(deadline.at),
        }
    }

    /// Whether [`Activity::advance`] may have something to do.
    pub fn is_decidable(&self, progress: Progress, rules: &Rules) -> bool {
        self.next_step(progress, rules).is_some()
    }

    pub(super) fn next_step(&self, progress: Progress, rules: &Rules) -> Option<NextStep> {
        if self.state != State::Open {
            return None;
        }
        let has_news = self.is_plainly_satisfied(progress, rules)
            || self.reports(progress, rules).is_some_and(|due| due <= progress.frontier.all);
        if has_news {
            return Some(NextStep::Decide);
        }
        self.can_amend(progress, rules).then_some(NextStep::Amend)
    }

    /// The frontier at which the outcome is certain.
    fn closes(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        // In a tree an unread event can undo a member or change the order of steps, so all must be read.
        // An added record has its own subscription, so one event may reach it before `cancel_on`.
        let is_exact =
            self.tree.is_some() || (self.total + 1..self.slots).contains(&self.first_added());
        let registered = match self.may_lack_marks {
            true => rules.passes(self.registered_at),
            false => progress.settles(self.registered_at, rules),
        };
        let certain = |time: Timestamp| match is_exact {
            true => rules.passes(time).max(registered),
            false => progress.settles(time, rules).max(registered),
        };
        let satisfied = self.satisfied().filter(|&time| self.precedes_amendment(time)).map(certain);
        let cancelled = self.cancelled().filter(|&time| self.precedes_amendment(time - Millis(1)));
        let cancelled =
            cancelled.map(|time| if time == Timestamp::MIN { time } else { certain(time) });
        // A deadline that was past at registration still yields to a cancel that came before.
        let deadline =
            self.deadline.as_ref().filter(|d| d.complete && self.precedes_amendment(d.at));
        let expired = deadline.map(|deadline| rules.passes(deadline.at).max(registered));
        [satisfied, cancelled, expired].into_iter().flatten().min()
    }

    /// With every record marked and no rival, unread events cannot change the outcome. Only an
    /// unread cancel command can.
    fn is_plainly_satisfied(&self, progress: Progress, rules: &Rules) -> bool {
        self.satisfied().is_some_and(|time| {
            self.need == self.slots
                && self.tree.is_none()
                && self.amendments.is_none()
                && self.cancellation.as_ref().is_none_or(|cancellation| cancellation.time > time)
                && !self.owes_deadline_notice(time)
                && progress.frontier.commands
                    >= progress.settles(time.max(self.registered_at), rules)
        })
    }

    /// Whether a flat activity has the marks that satisfy it, in time or not.
    pub(super) fn has_enough_marks(&self) -> bool {
        self.tree.is_none() && self.marked >= self.need && !self.is_open()
    }

    /// A time by which the condition held, if it does by the deadline.
    fn satisfied(&self) -> Option<Timestamp> {
        let time = match self.satisfied_by {
            _ if self.tree.is_none() && !self.has_enough_marks() => None,
            // An empty `all` holds from the start, second only to a cancel that came before it.
            None if self.tree.is_none() && self.need == 0 => Some(Timestamp::MIN + Millis(1)),
            time => time,
        };
        time.filter(|&time| time <= self.until())
    }

    /// When its `top` is first met, as far as the marks show.
    pub(super) fn top_met<'a>(
        &self,
        evaluation: Evaluation<'a>,
        top: &Member,
    ) -> Option<Moment<'a>> {
        let earliest = self.amendments.as_ref().map_or(Timestamp::MIN, |all| all.applied_at);
        evaluation
            .first_met_from(top, Moment::before(self.since()), earliest)
            .filter(|_| !self.is_open())
    }

    /// When it is cancelled, if that is by the deadline.
    fn cancelled(&self) -> Option<Timestamp> {
        let commanded = self.cancellation.as_ref().map(|cancellation| cancellation.time);
        let times = commanded.into_iter().chain(self.tree.and_then(|tree| tree.cancels_at));
        times.min().filter(|&time| time <= self.until())
    }

    fn owes_deadline_notice(&self, by: Timestamp) -> bool {
        self.deadline.as_ref().is_some_and(|d| !d.complete && !d.noticed && d.at < by)
    }
}

impl Activity {
    /// Closes the activity or sends its notices, as far as `progress` allows, and returns the
    /// messages that this calls for. Every page must be loaded.
    pub fn decide(&mut self, progress: Progress, rules: &Rules) -> Vec<MessageKind> {
        debug_assert!(self.is_whole());
        if self.head.state != State::Open {
            return Vec::new();
        }
        if self.head.has_enough_marks() {
            self.find_when_satisfied();
        }
        let head = &mut self.head;
        if !head.is_plainly_satisfied(progress, rules)
            && head.closes(progress, rules).is_none_or(|due| due > progress.frontier.all)
        {
            return notify(head, progress.frontier.all, rules);
        }
        let messages = close(head, progress);
        if let State::Closed { outcome: Outcome::Deadline, decided_at, .. } = head.state {
            // Some of its marks may have come too late.
            let (start, end) = (Moment::before(head.since()), Moment::after(decided_at));
            let marked =
                self.evaluation().status(&self.condition().top, start, end).met_members().len();
            self.head.marked = marked as u32;
        }
        if self.head.triggered.is_some() {
            self.record_end();
        }
        messages
    }

    /// The head of a flat activity has only an estimate of that time.
    pub(super) fn find_when_satisfied(&mut self) {
        if self.head.slots > 0 && (self.head.need > 0 || self.head.satisfied_by.is_some()) {
            self.head.satisfied_by =
                self.head.top_met(self.evaluation(), &self.condition().top).map(|met| met.time);
        }
    }

    /// Brings the head of a tree up to date with its marks, and drops those that `progress` shows
    /// to be of no more use. Call it after marking, while every page is loaded.
    pub fn settle(&mut self, progress: Progress, rules: &Rules) {
        let (Some(mut tree), Some(condition)) = (self.head.tree, &self.condition) else { return };
        if self.head.is_closed() || !self.is_whole() {
            return;
        }
        let (since, read) = (self.head.since(), rules.read_through(progress.frontier.all));
        let cancel = self.evaluation().first_met(&condition.cancel_on, Moment::before(since));
        let [satisfied, cancelled] = [self.head.top_met(self.evaluation(), &condition.top), cancel]
            .map(|met| Some(met?.time).filter(|&time| time <= self.head.until()));
        let mut evaluation = self.evaluation();
        let timers = evaluation.timers;
        // Nothing looks at the activity when a quiet period inside it ends, so those are not counted.
        evaluation.timers.1 = Timestamp::MIN;
        let top =
            evaluation.status(&condition.top, Moment::before(since), Moment::after(Timestamp::MAX));
        let marked = top.met_members().len() as u32;
        self.head.marked = marked;
        (self.head.satisfied_by, tree.cancels_at) = (satisfied, cancelled);

        // A message must still find the marks that it is about, and held events must all be marked.
        let commanded = self.head.cancellation.as_ref().map(|cancellation| cancellation.time);
        let ends = [satisfied, cancelled, commanded, self.head.next_amendment()];
        let ends = ends.into_iter().flatten().map(|time| time - Millis(1));
        let settled =
            ends.chain(self.head.next_notice()).fold(read.min(self.head.until()), Ord::min);
        if self.head.state == State::Open
            && prune(&mut self.pages, condition, timers, (since, settled))
        {
            tree.settled = tree.settled.max(settled);
            self.head.data_size = self.slots().map(|(_, slot)| slot.data_size()).sum();
        }
        self.head.tree = Some(tree);
    }
}

impl Rules {
    /// The frontier at which everything with a timestamp up to `time` has been read.
    pub fn passes(&self, time: Timestamp) -> Timestamp {
        time + self.tolerance + Millis(1)
    }

    /// The latest time up to which every record has been read.
    pub fn read_through(&self, frontier: Timestamp) -> Timestamp {
        frontier - self.tolerance - Millis(1)
    }
}

fn close(head: &mut Head, Progress { frontier, now }: Progress) -> Vec<MessageKind> {
    if let Some(time) = head.tree.and_then(|tree| tree.cancels_at) {
        head.keep_if_earliest(Cancellation { time, reason: None, slot: Some(head.total) });
    }
    let (outcome, decided_at) = match (head.satisfied(), head.cancelled()) {
        (Some(time), Some(cancelled)) if time < cancelled => (Outcome::Satisfied, time),
        (_, Some(cancelled)) => (Outcome::Cancelled, cancelled),
        (Some(time), None) => (Outcome::Satisfied, time),
        (None, None) => (Outcome::Deadline, head.until()),
    };
    if outcome == Outcome::Satisfied {
        head.marked = head.marked.max(head.need);
    }
    // In a backlog, the history period counts from where reading has got to.
    let closed_at = now.min(frontier.all).max(decided_at).max(head.registered_at);
    head.state = State::Closed { outcome, decided_at, closed_at };
    if head.owes_deadline_notice(decided_at) {
        vec![MessageKind::DeadlinePassed, MessageKind::Completion]
    } else {
        vec![MessageKind::Completion]
    }
}

fn notify(head: &mut Head, frontier: Timestamp, rules: &Rules) -> Vec<MessageKind> {
    let before_amendment = head.next_amendment().map(|next| rules.passes(next - Millis(1)));
    let frontier = before_amendment.map_or(frontier, |limit| limit.min(frontier));
    let Some(deadline) = &mut head.deadline else {
        return Vec::new();
    };
    let at = deadline.at;
    let due = deadline.reminders.partition_point(|r| rules.passes(at - r.before) <= frontier);
    let mut messages =
        Vec::from_iter(deadline.reminders.drain(..due).next_back().map(MessageKind::Reminder));
    if !deadline.noticed && rules.passes(at) <= frontier && !deadline.complete {
        deadline.noticed = true;
        messages.push(MessageKind::DeadlinePassed);
    }
    messages
}
