//! When an activity may be decided, and what the decision is.
//!
//! Marks arrive in any order, so a mark alone proves nothing about what came first. The frontier
//! does: a record reaches Kafka within the tolerance of its timestamp, so once the frontier is
//! within the tolerance of a mark, nothing more than twice the tolerance older is unread.

#[cfg(test)]
mod tests;

use super::{Activity, Head, MessageKind, Millis, Outcome, Rules, State, Timestamp};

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
        let notice = self.deadline.as_ref().and_then(|deadline| match deadline.reminders.first() {
            Some(reminder) => Some(passes(deadline.at - reminder.before, rules)),
            None if deadline.complete || deadline.noticed => None,
            None => Some(passes(deadline.at, rules)),
        });
        notice.into_iter().chain(self.closes(progress, rules)).min()
    }

    /// Whether [`Activity::decide`] may have something to do.
    pub fn is_decidable(&self, progress: Progress, rules: &Rules) -> bool {
        self.state == State::Open
            && (self.is_plainly_satisfied(progress, rules)
                || self.timer(progress, rules).is_some_and(|due| due <= progress.frontier.all))
    }

    /// The frontier at which the outcome is certain.
    fn closes(&self, progress: Progress, rules: &Rules) -> Option<Timestamp> {
        let satisfied =
            self.satisfied().map(|time| progress.settles(time.max(self.registered_at), rules));
        let cancelled = self.cancellation.as_ref().map(|cancellation| match cancellation.time {
            Timestamp::MIN => Timestamp::MIN,
            time => progress.settles(time.max(self.registered_at), rules),
        });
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
                && self.cancellation.as_ref().is_none_or(|cancellation| cancellation.time > time)
                && !self.owes_deadline_notice(time)
                && progress.frontier.commands
                    >= progress.settles(time.max(self.registered_at), rules)
        })
    }

    /// A time by which the condition held, if it does.
    fn satisfied(&self) -> Option<Timestamp> {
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
        self.find_time_of_satisfaction();
        let head = &mut self.head;
        if head.is_plainly_satisfied(progress, rules)
            || head.closes(progress, rules).is_some_and(|due| due <= progress.frontier.all)
        {
            close(head, progress)
        } else {
            notify(head, progress.frontier.all, rules)
        }
    }

    fn find_time_of_satisfaction(&mut self) {
        let waits = self.slots().take(self.head.total as usize);
        let mut times: Vec<_> =
            waits.filter_map(|(_, slot)| Some(slot.mark.as_ref()?.time)).collect();
        if (1..=times.len()).contains(&(self.head.need as usize)) {
            let (_, last_needed, _) = times.select_nth_unstable(self.head.need as usize - 1);
            self.head.satisfied_by = Some(*last_needed);
        }
    }
}

fn close(head: &mut Head, Progress { frontier, now }: Progress) -> Vec<MessageKind> {
    // Nothing after a completing deadline is ever marked, so the deadline is the last resort.
    let (outcome, decided_at) = match (head.satisfied(), &head.cancellation) {
        (Some(time), Some(cancellation)) if time < cancellation.time => (Outcome::Satisfied, time),
        (_, Some(cancellation)) => (Outcome::Cancelled, cancellation.time),
        (Some(time), None) => (Outcome::Satisfied, time),
        (None, None) => (Outcome::Deadline, head.until()),
    };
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
