//! All the arithmetic on time: what has been read for certain, and how long an end must wait.
//!
//! A record reaches Kafka within the tolerance of its timestamp. The *frontier* is an instant at which
//! all that Kafka held has been read, so every record up to one tolerance before it has been read too.

use super::{Activity, Rules};
use crate::base::{Millis, Offsets, Source, Timestamp};

/// Instants at which all that Kafka held has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frontier {
    /// Over the partitions that can give commands.
    pub commands: Timestamp,
    /// Over all partitions; never after `commands`.
    pub all: Timestamp,
}

impl Frontier {
    pub const UNKNOWN: Self = Self { commands: Timestamp::MIN, all: Timestamp::MIN };
}

impl Rules {
    /// The latest time up to which every record has been read.
    pub fn read_through(&self, frontier: Timestamp) -> Timestamp {
        frontier - self.tolerance - Millis(1)
    }

    /// The time of the latest event that is more than a window before anything unread.
    pub fn outside_window(&self, frontier: Timestamp) -> Timestamp {
        self.read_through(frontier) - self.event_window
    }
}

/// How long an activity's end waits, the soonest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Patience {
    /// Until every command from before its inputs is read. It needs all its members, so an unread
    /// event cannot change its outcome.
    Commands,
    /// Until every record from before its inputs is read.
    Records,
    /// Until the frontier has passed it by the tolerance.
    Tolerance,
}

impl Activity {
    pub fn patience(&self) -> Patience {
        let head = &self.head;
        match &self.condition {
            _ if head.is_exact || head.rearms() => Patience::Tolerance,
            None if head.needs_all && !head.has_cancel_on() => Patience::Commands,
            None => Patience::Records,
            Some(condition) if condition.only_accumulates() => Patience::Commands,
            Some(_) => Patience::Tolerance,
        }
    }
}

/// For which inputs some set of partitions has nothing unread that came before them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assurance {
    /// Those up to this time.
    pub through: Timestamp,
    /// And the records before these offsets. Each was in Kafka before the partitions' ends were
    /// sampled, and those ends have been reached.
    pub confirmed: Offsets,
}

impl Assurance {
    pub const NONE: Self = Self { through: Timestamp::MIN, confirmed: Offsets::new() };

    fn covers(&self, time: Timestamp, source: &Source) -> bool {
        time <= self.through || is_before(source, &self.confirmed)
    }
}

/// All that a shard's owner knows of what is still unread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certainty {
    pub all: Assurance,
    pub commands: Assurance,
    /// Over the partitions that are not stalled, and going by their timestamps without the tolerance.
    /// No promise rests on it. It keeps a backlog's partitions in step, and lets one bad topic harm no other.
    pub flowing: Assurance,
}

impl Certainty {
    pub const NONE: Self =
        Self { all: Assurance::NONE, commands: Assurance::NONE, flowing: Assurance::NONE };

    /// There is no more input up to `time`.
    pub fn through(time: Timestamp) -> Self {
        let all = Assurance { through: time, ..Assurance::NONE };
        Self { commands: all.clone(), flowing: all.clone(), all }
    }

    /// Whether an end with this patience may rest on the input with this time and source.
    pub fn allows(&self, patience: Patience, time: Timestamp, source: &Source) -> bool {
        match patience {
            Patience::Commands => {
                self.commands.covers(time, source) && self.flowing.covers(time, source)
            }
            Patience::Records => self.all.covers(time, source),
            Patience::Tolerance => time <= self.all.through,
        }
    }

    /// The time up to which it allows any input.
    pub fn allows_through(&self, patience: Patience) -> Timestamp {
        match patience {
            Patience::Commands => self.commands.through.min(self.flowing.through),
            Patience::Records | Patience::Tolerance => self.all.through,
        }
    }
}

/// Whether the record at `source` is among those before `offsets`.
pub fn is_before(source: &Source, offsets: &Offsets) -> bool {
    offsets.get(&source.partition).is_some_and(|&next| source.offset < next)
}
