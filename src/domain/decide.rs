//! When an activity may be decided, and what the decision is.
//!
//! Marks arrive in any order, so a mark alone proves nothing about what came first. The frontier
//! does: a record reaches Kafka within the tolerance of its timestamp, so once the frontier is
//! within the tolerance of a mark, nothing more than twice the tolerance older is unread.

#[cfg(test)]
mod tests;

use super::condition::{Member, prune};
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

/// The frontier at which everything with a timestamp up to `time` has been read.
fn passes(time: Timestamp, rules: &Rules) -> Timestamp {
    time + rules.tolerance + Millis(1)
}

impl Head {
    /// The frontier at which the activity needs another look even if no record concerns it.
    pub fn timer(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        if self.state != State::Open {
            return None;
        }
        let notice = self.next_notice().map(|due| passes(due, rules));
        notice.into_iter().chain(self.closes(progress, rules)).min()
    }

    /// When the next reminder or `deadline-passed` notice is due.
    fn next_notice(&self) -> Option<Timestamp> {
        let deadline = self.deadline.as_ref()?;
        match deadline.reminders.first() {
            Some(reminder) => Some(deadline.at - reminder.before),
            None => (!deadline.complete && !deadline.noticed).then_some(deadline.at),
        }
    }

    /// Whether [`Activity::decide`] may have something to do.
    pub fn is_decidable(&self, progress: Progress, rules: &Rules) -> bool {
        self.state == State::Open
            && (self.is_plainly_satisfied(progress, rules)
                || self.timer(progress, rules).is_some_and(|due| due <= progress.frontier.all))
    }

    /// The frontier at which the outcome is certain.
    fn closes(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        // In a tree an unread event can undo a member or change the order of steps, so all must be read.
        let certain = |time: Timestamp| match self.tree {
            Some(_) => passes(time, rules).max(progress.settles(self.registered_at, rules)),
            None => progress.settles(time.max(self.registered_at), rules),
        };
        let satisfied = self.satisfied().map(certain);
        let commanded = self.cancellation.as_ref().map(|cancellation| cancellation.time);
        let cancels = commanded.into_iter().chain(self.tree.and_then(|tree| tree.cancels_at));
        let cancelled =
            cancels.min().map(|time| if time == Timestamp::MIN { time } else { certain(time) });
        // A deadline that was past at registration still yields to a cancel that came before.
        let expired = self.deadline.as_ref().filter(|deadline| deadline.complete).map(|deadline| {
            passes(deadline.at, rules).max(progress.settles(self.registered_at, rules))
        });
        [satisfied, cancelled, expired].into_iter().flatten().min()
    }

    /// With every record marked and no rival, unread events cannot change the outcome. Only an
    /// unread cancel command can.
    fn is_plainly_satisfied(&self, progress: Progress, rules: &Rules) -> bool {
        self.satisfied().is_some_and(|time| {
            self.need == self.slots
                && self.tree.is_none()
                && self.cancellation.as_ref().is_none_or(|cancellation| cancellation.time > time)
                && !self.owes_deadline_notice(time)
                && progress.frontier.commands
                    >= progress.settles(time.max(self.registered_at), rules)
        })
    }

    /// A time by which the condition held, if it does.
    fn satisfied(&self) -> Option<Timestamp> {
        if self.tree.is_some() {
            return self.satisfied_by;
        }
        // An empty `all` holds from the start, second only to a cancel that came before it.
        (self.marked >= self.need).then(|| self.satisfied_by.unwrap_or(Timestamp::MIN + Millis(1)))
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
        // The head of a flat activity has only a bound on that time.
        if self.head.tree.is_none() && (1..=self.head.marked).contains(&self.head.need) {
            self.head.satisfied_by = self.first_met(&self.condition().top);
        }
        let head = &mut self.head;
        if head.is_plainly_satisfied(progress, rules)
            || head.closes(progress, rules).is_some_and(|due| due <= progress.frontier.all)
        {
            close(head, progress)
        } else {
            notify(head, progress.frontier.all, rules)
        }
    }

    /// When the top or `cancel_on` is first met, as far as the marks show.
    fn first_met(&self, root: &Member) -> Option<Timestamp> {
        let met = self.evaluation().first_met(root, Moment::before(self.head.since()))?;
        Some(met.time).filter(|&time| time <= self.head.until())
    }

    /// Brings the head of a tree up to date with its marks, and drops those that `progress` shows
    /// to be of no more use. Call it after marking, while every page is loaded.
    pub fn settle(&mut self, progress: Progress, rules: &Rules) {
        let (Some(mut tree), Some(condition)) = (self.head.tree, &self.condition) else { return };
        if self.head.is_closed() || !self.is_whole() {
            return;
        }
        let (since, read) = (self.head.since(), rules.read_through(progress.frontier.all));
        let [satisfied, cancelled] =
            [&condition.top, &condition.cancel_on].map(|root| self.first_met(root));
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
        let ends =
            [satisfied, cancelled, commanded].into_iter().flatten().map(|time| time - Millis(1));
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
    /// The latest time up to which every record has been read.
    pub fn read_through(&self, frontier: Timestamp) -> Timestamp {
        frontier - self.tolerance - Millis(1)
    }
}

fn close(head: &mut Head, Progress { frontier, now }: Progress) -> Vec<MessageKind> {
    if let Some(time) = head.tree.and_then(|tree| tree.cancels_at) {
        head.keep_if_earliest(Cancellation { time, reason: None, slot: Some(head.total) });
    }
    // Nothing after a completing deadline is ever marked, so the deadline is the last resort.
    let (outcome, decided_at) = match (head.satisfied(), &head.cancellation) {
        (Some(time), Some(cancellation)) if time < cancellation.time => (Outcome::Satisfied, time),
        (_, Some(cancellation)) => (Outcome::Cancelled, cancellation.time),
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
    let Some(deadline) = &mut head.deadline else {
        return Vec::new();
    };
    let at = deadline.at;
    let due = deadline.reminders.partition_point(|r| passes(at - r.before, rules) <= frontier);
    let mut messages =
        Vec::from_iter(deadline.reminders.drain(..due).next_back().map(MessageKind::Reminder));
    if !deadline.noticed && passes(at, rules) <= frontier && !deadline.complete {
        deadline.noticed = true;
        messages.push(MessageKind::DeadlinePassed);
    }
    messages
}
