//! Putting input in its place. Any input may come twice, and is recognised by its source.

use smallvec::{SmallVec, smallvec};

use super::{Lookup, Timeline};
use crate::base::{Code, EventKey, Occurrence, Offsets, Refusal, Timestamp};
use crate::expr::KeyEvents;
use crate::rules::{Action, KeyedEvent, Patience, Repeat, Rules, Sifted, TimedCommand, is_before};

/// A registration with more wait records than this is large, and this many of those may be pending.
const LARGE: u32 = 1000;
const MOST_LARGE: usize = 2;

impl Timeline {
    /// Makes a registration unfit if it is not worth keeping whole, so that it subscribes to nothing. The
    /// timeline has had all its input up to the time `through`.
    pub fn screen(&self, command: &mut TimedCommand, through: Timestamp, rules: &Rules) {
        if self.is_sure_to_be_held(command, through, rules) {
            // Only input that is late by the whole history period could make this refusal count.
            command.make_unfit(Refusal::conflict(rules.history));
        } else {
            self.shed_if_crowded(command, rules);
        }
    }

    /// Whether a registration will find that another has its id, whatever is still unread.
    fn is_sure_to_be_held(
        &self,
        command: &TimedCommand,
        through: Timestamp,
        rules: &Rules,
    ) -> bool {
        let is_plain = |one: &TimedCommand| one.activity().is_some() && one.round().is_none();
        let will_start = |one: &TimedCommand| {
            is_plain(one) && one.firing.is_none() && one.order() < command.order()
        };
        let has_holder = match self.entry.activity() {
            Some(_) => self.entry.holder(command.time, rules).is_some(),
            None => self.commands.iter().any(will_start),
        };
        let earliest_end = || {
            let lookups = self.lookups.iter().map(|lookup| lookup.from);
            let inputs = self.inputs().map(|(time, _)| time).chain(lookups);
            inputs.chain(self.entry.due(rules)).fold(through, Ord::min)
        };
        has_holder && is_plain(command) && command.time <= earliest_end() + rules.history
    }

    /// A large registration is unfit if others came shortly before it. It would find the id taken, unless
    /// their events all turn out to be repeats. That chance is not worth the memory of a hundred activities.
    fn shed_if_crowded(&self, command: &mut TimedCommand, rules: &Rules) {
        let is_large = |one: &TimedCommand| {
            one.activity().is_some_and(|new| new.head.slots > LARGE && !new.head.rearms())
        };
        let is_ahead = |one: &&TimedCommand| {
            one.order() < command.order() && one.time + rules.history >= command.time
        };
        if is_large(command)
            && self.commands.iter().filter(is_ahead).filter(|one| is_large(one)).count()
                >= MOST_LARGE
        {
            let message = format!(
                "it came within a tolerance of {MOST_LARGE} other registrations of its id, each with more than \
                 {LARGE} wait records; send it again"
            );
            command.make_unfit(Refusal::new(Code::LimitExceeded, message));
        }
    }

    /// False if it is here already, or void. Otherwise its keys are to be subscribed to.
    pub fn receive_command(&mut self, command: TimedCommand) -> Option<&TimedCommand> {
        let place = match self.commands.last() {
            Some(last) if last.order() >= command.order() => {
                self.commands.binary_search_by(|one| one.order().cmp(&command.order())).err()?
            }
            _ => self.commands.len(),
        };
        if self.repeats.iter().any(|repeat| repeat.is_of_command(&command)) {
            return None;
        }
        self.commands.insert(place, command);
        self.commands.get(place)
    }

    /// Takes in those of a key's events that may matter. Call [`Self::tidy`] after the last.
    ///
    /// Held events come with the offsets that the shard has `received`. One before those has been
    /// delivered already if the activity waits on its key, and so is not late.
    pub fn receive_events(
        &mut self,
        events: &KeyEvents,
        received: Option<&Offsets>,
        rules: &Rules,
    ) -> Sifted {
        let (key, all) = (events.key(), events.occurrences());
        let is_void = |event: &Occurrence| self.repeats.iter().any(|r| r.is_of_event(key, event));
        if !self.repeats.is_empty() && all.iter().any(is_void) {
            let others = Vec::from_iter(all.iter().filter(|event| !is_void(event)).cloned());
            return self.receive_events(&KeyEvents::new(key, &others), received, rules);
        }
        let mut keep: SmallVec<[bool; 16]> = smallvec![false; all.len()];
        let sifted = self.sift(events, &mut keep, rules);
        for (event, _) in all.iter().zip(keep).filter(|(_, is_kept)| *is_kept) {
            let is_applied = received.is_some_and(|received| is_before(&event.source, received))
                && self.entry.activity().is_some_and(|one| one.head.has_passed(event.time));
            self.events.push(KeyedEvent { key: key.clone(), event: event.clone(), is_applied });
        }
        sifted
    }

    fn sift(&self, events: &KeyEvents, keep: &mut [bool], rules: &Rules) -> Sifted {
        let (key, mut all) = (events.key(), Sifted::default());
        let mut add = |Sifted { wants_more, cost }| {
            all = Sifted { wants_more: all.wants_more || wants_more, cost: all.cost + cost };
        };
        self.waiting_activity().into_iter().for_each(|one| add(one.sift(events, keep, rules)));
        for command in self.open_commands() {
            // Where a round or an added member starts is known only when it is its turn.
            let is_unsure = match &command.action {
                Action::Register(round) if round.head.rearms() => {
                    !round.slots.with_key(key).is_empty()
                }
                Action::Register(activity) => {
                    add(activity.sift(events, keep, rules));
                    false
                }
                Action::Amend(amend) => amend.adds_key(key),
                Action::Cancel { .. } | Action::Unfit(_) => false,
            };
            if let Some(reach) = command.reach(rules).filter(|_| is_unsure) {
                let first = events.occurrences().partition_point(|event| event.time < reach);
                keep[first..].fill(true);
                add(Sifted { wants_more: true, cost: 0 });
                if first == 0 {
                    break;
                }
            }
        }
        all
    }

    /// Takes out a repeat, and returns the commands that its triggers gave.
    pub fn receive_repeat(&mut self, repeat: Repeat) -> Vec<TimedCommand> {
        let before = self.events.len();
        self.events.retain(|one| !repeat.is_of_event(&one.key, &one.event));
        if self.events.len() < before {
            // Later events may have been sifted out in its favour.
            self.look_up(&repeat.key, repeat.time);
        }
        let void = Vec::from_iter(self.commands.extract_if(.., |one| repeat.is_of_command(one)));
        if !self.repeats.contains(&repeat) {
            self.repeats.push(repeat);
        }
        void
    }

    /// Notes that the held events of `key` must be looked through, from the time `from`.
    pub fn look_up(&mut self, key: &EventKey, from: Timestamp) {
        match self.lookups.iter_mut().find(|lookup| lookup.key == *key) {
            Some(known) if known.from < from => {}
            Some(known) => (known.from, known.after) = (from, Vec::new()),
            None => self.lookups.push(Lookup { key: key.clone(), from, after: Vec::new() }),
        }
    }

    /// Notes how far the held events of `key` have been looked through, or that they all have.
    pub fn move_lookup(&mut self, key: &EventKey, to: Option<(Timestamp, Vec<u8>)>) {
        self.lookups.retain(|lookup| lookup.key != *key);
        self.lookups.extend(to.map(|(from, after)| Lookup { key: key.clone(), from, after }));
    }

    /// Sorts the events that were received, and drops the copies.
    pub fn tidy(&mut self, rules: &Rules) {
        self.sort_events();
        let (mut slots, mut may_thin) = (0, true);
        for activity in self.candidates() {
            slots += activity.head.slots as usize;
            may_thin &= activity.is_whole() && activity.patience() < Patience::Tolerance;
        }
        // Each delivery was sifted alone, so a hot key leaves an event of each.
        if may_thin && self.events.len() > 16 + 2 * slots {
            self.thin(rules);
        }
    }

    pub fn sort_events(&mut self) {
        if !self.events.is_sorted_by(|a, b| a.event.order() < b.event.order()) {
            self.events.sort_by(|a, b| a.identity().cmp(&b.identity()));
            self.events.dedup_by(|copy, first| copy.identity() == first.identity());
        }
    }

    fn thin(&mut self, rules: &Rules) {
        let mut by_key = std::mem::take(&mut self.events);
        by_key.sort_by(|a, b| a.key.cmp(&b.key));
        for own in by_key.chunk_by(|a, b| a.key == b.key) {
            let sorted = Vec::from_iter(own.iter().map(|one| one.event.clone()));
            let mut keep = Vec::from_iter(own.iter().map(|one| one.is_applied));
            self.sift(&KeyEvents::new(&own[0].key, &sorted), &mut keep, rules);
            let kept = own.iter().zip(keep).filter(|(_, is_kept)| *is_kept);
            self.events.extend(kept.map(|(one, _)| one.clone()));
        }
        self.sort_events();
    }
}
