//! Which fetched records may be applied now. This decides no outcome; it bounds what Redis holds.
//!
//! - An event waits until commands are pushed up to its time, less the tolerance. A backlog of
//!   events is then not held for registrations that are unread.
//! - An old command waits until events, timers and sweeps are within a window of its time, so that
//!   a backlog needs about as much memory as the same traffic did live.
//! - With triggers, an event also waits like a command, since it may give one.
//! - The partition that is furthest behind may always apply a few records. Without that, the
//!   rules above could wait for each other.

use crate::base::{Millis, Partition, Timestamp};
use crate::rules::{Frontier, Rules};
use crate::service::state::{Config, FrontierTracker, Pressure};
use crate::store::{Queue, StoreStatus};

/// Commands stop waiting for a frontier that has stood still for this long, as it does over a topic
/// that cannot be read.
const STALLED_AFTER: Millis = Millis::seconds(30);

/// The limits of one step.
pub struct Gate {
    /// Records up to this time pass.
    through: Timestamp,
    /// So do those from this time on.
    from: Timestamp,
    /// A partition whose own frontier is before this may apply a few more.
    pub lagging_before: Timestamp,
    /// Memory is what holds records back.
    pub lacks_memory: bool,
}

impl Gate {
    pub const OPEN: Self = Self::through(Timestamp::MAX, Timestamp::MIN);

    const fn through(through: Timestamp, lagging_before: Timestamp) -> Self {
        Self { through, from: Timestamp::MAX, lagging_before, lacks_memory: false }
    }

    /// A record from the future is not waited for. One without a timestamp may have its time in its
    /// content, and so is held back like a new one.
    pub fn admits(&self, time: Option<Timestamp>, now: Timestamp) -> bool {
        let time = time.map_or(now, |time| time.min(now));
        time <= self.through || time >= self.from
    }

    /// The times are the frontiers of the commands that are applied, and of those that are pushed.
    pub fn for_events(
        (applied, pushed): (Timestamp, Timestamp),
        pressure: Pressure,
        rules: &Rules,
    ) -> Self {
        if pressure.pauses_events() {
            // These are too old for any registration to look back to, and so are not held.
            let through = rules.outside_window(applied);
            return Self { lacks_memory: true, ..Self::through(through, Timestamp::MIN) };
        }
        Self::through(applied.max(pushed) + rules.tolerance, applied)
    }

    /// For events, if there are triggers. Held events then expire only as the other events are read.
    pub fn for_triggers(tracker: &FrontierTracker, pressure: Pressure, config: &Config) -> Self {
        let (Frontier { all, .. }, rules) = (tracker.frontier, &config.rules);
        let own = |partition: &Partition| partition.topic == config.commands_topic;
        let commands = tracker.least(own);
        // Each new round looks at all the events of its keys that are read, so those must be few.
        let has_rounds = config.triggers.iter().any(|trigger| trigger.rearm);
        let limit = all + lead(pressure.is_tight() || has_rounds, rules);
        if pressure.pauses_events() {
            // The partition that is furthest behind may let those of the others expire.
            let lagging =
                if pressure.is_above_maxmemory() { Timestamp::MIN } else { all + Millis(1) };
            return Self {
                lacks_memory: true,
                ..Self::through(Timestamp::MIN, lagging.min(commands))
            };
        }
        Self::through(limit.min(commands + rules.tolerance), limit.min(commands))
    }
}

/// How far input may be read ahead of the rest.
fn lead(is_short: bool, rules: &Rules) -> Millis {
    let window = if is_short { 0 } else { rules.event_window.0 };
    Millis(window + 3 * rules.tolerance.0)
}

/// Makes the gates for commands.
#[derive(Default)]
pub struct CommandThrottle {
    /// How far everything else had got, and since when it has been there.
    progress: Option<(Timestamp, Timestamp)>,
}

impl CommandThrottle {
    pub fn gate(
        &mut self,
        frontier: Frontier,
        status: &StoreStatus,
        pressure: Pressure,
        rules: &Rules,
        now: Timestamp,
    ) -> Gate {
        if pressure.pauses_commands() {
            return Gate { lacks_memory: true, ..Gate::through(Timestamp::MIN, Timestamp::MIN) };
        } else if pressure.pauses_events() && pressure.refuses_registrations() {
            // Held events expire only as commands are read, so these must not wait for events.
            return Gate::OPEN;
        }
        let close = Millis(3 * rules.tolerance.0);
        let live_from = now - rules.event_window - close;
        let full = pressure.refuses_registrations();
        let swept = frontier.all - overdue_by(status, frontier, rules, full);
        let (_, since) = match self.progress {
            Some(progress) if progress.0 >= swept => progress,
            _ => *self.progress.insert((swept, now)),
        };
        let stalled = now.since(since) > STALLED_AFTER;

        let through = if stalled { frontier.all } else { swept } + lead(pressure.is_tight(), rules);
        let gate = Gate::through(through, through + Millis(1));
        match (full, stalled) {
            // Refuse nothing while input that is unread could still make room for it.
            (true, _) => Gate { lacks_memory: stalled, ..gate },
            (false, true) => Gate::OPEN,
            (false, false) => Gate { from: live_from, ..gate },
        }
    }
}

/// How long ago the oldest work in any queue fell due. What has just ended is in no queue by time yet, and
/// counts only if the store `is_full`.
fn overdue_by(status: &StoreStatus, frontier: Frontier, rules: &Rules, is_full: bool) -> Millis {
    let read = rules.read_through(frontier.all);
    let held = rules.outside_window(frontier.commands).min(read);
    let due = [
        (Queue::Timers, read),
        (Queue::History, read),
        (Queue::Held, held),
        (Queue::Removals, held),
        (Queue::Ids, rules.outside_window(frontier.all)),
        (Queue::Leftovers, if is_full { read } else { Timestamp::MIN }),
    ];
    let overdue = due
        .into_iter()
        .filter_map(|(queue, through)| Some(through.since(status.first_due(queue)?)));
    overdue.fold(Millis(0), Ord::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_without_a_timestamp_waits_like_a_new_one() {
        let gate = Gate::through(Timestamp(100), Timestamp::MIN);
        assert_eq!([100, 101].map(|now| gate.admits(None, Timestamp(now))), [true, false]);
    }
}
