//! One entry between its read and its write.

use std::collections::BTreeMap;

use super::codec::{self, Stored};
use super::format::Symbols;
use super::shared::{Shares, large_data};
use super::swap::{Effects, PendingWrite};
use super::{Bytes, CachedEntry, Change, Listed, Shard, Write};
use crate::domain::{Entry, Frontier, Head, Messages, Part, Progress, Rules, Timestamp};

/// One entry as it was read or guessed.
pub struct ReadEntry {
    pub change: usize,
    pub shard: Shard,
    pub field: Bytes,
    pub before: CachedEntry,
    /// It was not read, so only a write can show that it was right.
    pub guessed: bool,
}

pub struct Draft {
    pub read: ReadEntry,
    version: [u8; 8],
    pub stored: Stored,
    /// The hour in which the waiting activity that was read was registered.
    was_waiting: Option<i64>,
    was_listed: Option<Listed>,
    was_labelled: Vec<Bytes>,
    /// The parts that were loaded, as they were read.
    pub parts: BTreeMap<Part, Bytes>,
    /// Begins with a share less for each mark that was loaded.
    pub shares: Shares,
    messages: Messages,
    /// From [`Change::frontier`].
    own_frontier: Option<Timestamp>,
    /// The read is of no use, and is to be made again.
    pub again: bool,
}

impl Draft {
    pub fn new(read: ReadEntry, version: [u8; 8], stored: Stored) -> Self {
        Self {
            read,
            version,
            was_waiting: stored.waiting_since(),
            was_listed: Listed::of(&stored.entry),
            was_labelled: Listed::under_labels(&stored.entry),
            stored,
            parts: BTreeMap::new(),
            shares: Shares::default(),
            messages: Messages::default(),
            own_frontier: None,
            again: false,
        }
    }

    /// A closed activity changes no more, so only its log is ever needed.
    pub fn lacks(&self, part: Part) -> bool {
        self.stored.activity().is_some_and(|activity| match part {
            Part::Log(_) => activity.lacks(part),
            _ if activity.head.is_closed() => false,
            Part::Context => !self.parts.contains_key(&part),
            Part::Page(_) | Part::Pending => activity.lacks(part),
        })
    }

    /// The head of a waiting activity that has labels.
    pub fn labelled(&mut self) -> Option<(Shard, &mut Head)> {
        let Entry::Activity(activity) = &mut self.stored.entry else { return None };
        let head = &mut activity.head;
        (!head.labels.is_empty() && !head.is_closed() && !self.again)
            .then_some((self.read.shard, head))
    }

    pub fn apply(&mut self, change: &mut impl Change) {
        let identity = |stored: &Stored| {
            stored.activity().map(|a| (a.head.registration, a.head.registered_at))
        };
        let before = identity(&self.stored);
        change.apply(&mut self.stored.entry);
        self.messages.refusals = change.take_refusals();
        self.own_frontier = change.frontier();
        let outgrown =
            !self.stored.parted && self.stored.activity().is_some_and(Stored::needs_parts);
        if outgrown || identity(&self.stored) != before {
            // All of its parts are still to be written.
            self.stored.parted = self.stored.activity().is_some_and(Stored::needs_parts);
            self.parts.clear();
            self.parts.extend(self.stored.parted.then_some((Part::Context, Bytes::new())));
        }
    }

    /// How far this entry may go, when all may go as far as `progress`.
    pub fn progress(&self, progress: Progress) -> Progress {
        let Frontier { commands, all } = progress.frontier;
        let own = self.own_frontier.unwrap_or(Timestamp::MIN);
        Progress {
            frontier: Frontier { commands: commands.max(own), all: all.max(own) },
            ..progress
        }
    }

    pub fn decide(&mut self, progress: Progress, rules: &Rules) {
        let progress = self.progress(progress);
        match &mut self.stored.entry {
            Entry::Activity(activity) => activity.advance(progress, rules, &mut self.messages),
            entry if self.stored.timer.is_some() => {
                entry.expire(progress, rules, &mut self.messages)
            }
            _ => {}
        }
    }

    /// What to write, if anything changed.
    pub fn finish(
        &mut self,
        progress: Progress,
        rules: &Rules,
        symbols: &Symbols,
    ) -> Option<PendingWrite> {
        let timer = self.stored.entry.timer(progress, rules);
        let moved = std::mem::replace(&mut self.stored.timer, timer) != timer;
        let encode = |bytes: &mut Bytes| self.stored.encode(bytes, symbols);
        let write = codec::versioned(std::mem::take(&mut self.read.field), self.version, encode);
        let (mut parts, mut shares) = (Vec::new(), Shares::default());
        if let Some(activity) = self.stored.activity().filter(|_| self.stored.parted) {
            shares = std::mem::take(&mut self.shares);
            shares.add(1, large_data(activity));
            let context = self.parts.contains_key(&Part::Context).then_some(Part::Context);
            for part in context.into_iter().chain(activity.loaded_parts()) {
                let value = part.encode(activity, symbols);
                if self.parts.get(&part) != Some(&value) {
                    parts.push(Write {
                        field: part.field(&activity.head),
                        expect: Write::ANY,
                        value,
                    });
                }
            }
        }
        let is_same = write.body() == self.read.before.value.get(8..).unwrap_or_default();
        if is_same && parts.is_empty() && self.messages.is_empty() {
            return None;
        }
        let effects = Effects {
            parts,
            shares,
            timer: moved.then_some(timer),
            weight: self.stored.weight_of_parts(),
            messages: std::mem::take(&mut self.messages),
            waiting: [self.was_waiting, self.stored.waiting_since()],
            listed: [self.was_listed, Listed::of(&self.stored.entry)],
            labelled: [
                std::mem::take(&mut self.was_labelled),
                Listed::under_labels(&self.stored.entry),
            ],
        };
        let effects = (!effects.is_empty()).then(|| Box::new(effects));
        Some(PendingWrite {
            change: self.read.change,
            as_of: self.read.before.as_of,
            write,
            effects,
        })
    }
}
