//! Recording an event on the slots of an activity.
//!
//! Events come in order, so a mark is nearly always a slot's last. One that broke the tolerance is put
//! in its place by time all the same, and counts as far as the slot still has the marks around it.

#[cfg(test)]
mod tests;

use std::slice;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cursor::key_hash;
use super::reading::EventReader;
use crate::base::{Data, EventKey, Millis, Occurrence, Text, Timestamp};
use crate::expr::KeyEvents;
use crate::rules::condition::SlotRole;
use crate::rules::condition::tally::{unrepeated, verdict};
use crate::rules::{
    Activity, Cancellation, Effect, FilterError, KeyedEvent, MAX_COUNT, Mark, Membership, Moment,
    Reading, Rules, Slot, Tick,
};

/// An activity remembers no more event ids once it remembers this many, with its amendments.
pub const MAX_REMEMBERED_IDS: u32 = 100_000;

/// What an activity remembers of an event that has an `id`.
pub fn event_hash(key: &EventKey, event: &Occurrence) -> Option<u64> {
    let id = xxh3_64_with_seed(event.id.as_ref()?.as_bytes(), event.origin.into());
    Some(id ^ u64::from_le_bytes(key_hash(key)))
}

impl Activity {
    /// Gives a new activity the events from its `since` up to and with those of the tick.
    pub(in crate::rules) fn look_back(
        &mut self,
        tick: Tick,
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) {
        let since = self.head.since();
        let from = self
            .head
            .last_round_end()
            .map_or(Timestamp::MIN, |end| end.time)
            .max(since - rules.tolerance);
        self.review(since.min(tick.time));
        let earlier = tick.between(from..tick.time + Millis(1));
        for together in earlier.chunk_by(|a, b| a.event.time == b.event.time) {
            let time = together[0].event.time;
            if self.head.ends_at.is_some_and(|end| end < time) {
                return;
            }
            self.take_all(together, 0, rules, effects);
            // An amendment with the tick's time is still to come.
            self.prune(time.min(tick.time - Millis(1)));
        }
        self.take_all(tick.overtaking_events(), 0, rules, effects);
    }

    /// Marks the slots from the number `first` on with these events, which are in order.
    pub(in crate::rules) fn take_all<'e>(
        &mut self,
        events: impl IntoIterator<Item = &'e KeyedEvent>,
        first: u32,
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) {
        let mut changed_at = None;
        for KeyedEvent { key, event, .. } in events {
            if self.take(key, event, first, rules, effects) {
                changed_at = Some(event.time);
            }
        }
        changed_at.into_iter().for_each(|time| self.review(time));
    }

    /// Returns whether any slot was marked.
    fn take(
        &mut self,
        key: &EventKey,
        event: &Occurrence,
        first: u32,
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) -> bool {
        let numbers = self.slots.with_key(key);
        let is_of_last_round = self.head.last_round_end() >= Some(Moment::of(event));
        if numbers.is_empty()
            || is_of_last_round
            || event.time > self.head.until()
            || self.has_counted_id(key, event, &numbers)
        {
            return false;
        }
        let Self { head, slots, filters, context, condition, ids, .. } = self;
        let (events, roles) =
            (KeyEvents::new(key, slice::from_ref(event)), SlotRole::all(condition));
        let cursor = condition.as_ref().and_then(|condition| condition.cursor.as_ref());
        if cursor.is_some_and(|cursor| !cursor.admits(key)(event)) {
            return false;
        }
        let mut is_changed = false;
        for number in numbers.into_iter().filter(|&number| number >= first) {
            let (slot, role) = (slots.get_mut(number).expect("it is listed"), roles.of(number));
            let is_present = Membership::of(&slot.membership).is_present()
                && event.time < roles.excused_at(slot);
            if !is_present || slot.last_needed(role).is_some_and(|last| last <= Moment::of(event)) {
                continue;
            }
            let filter = slot.filter.map(|place| Text::as_str(&filters[usize::from(place)]));
            let mut reader = EventReader::new(filter, role, context.as_deref(), &events);
            let gap = slot.since().unwrap_or(head.since()).since(event.time);
            if gap > Millis(0) {
                let may_miss = gap < rules.tolerance && cursor.is_none() && !head.rearms();
                if may_miss && slot.marks.is_empty() && reader.read(0).is_some() {
                    effects.push(Effect::NearMiss(event.source.clone(), gap));
                }
                continue;
            }
            let was_met = slot.is_met();
            let mut keeper = MarkKeeper { slot, role, data_size: &mut head.data_size };
            let kept =
                reader.read(0).map_or(Ok(false), |reading| keeper.keep(event, reading, rules));
            if let Some(message) = reader.error().map(|(_, why)| why).or(kept.clone().err()) {
                effects.push(Effect::FilterFailed(event.source.clone()));
                keeper.keep_error(event, message);
            }
            if kept != Ok(true) {
                continue;
            }
            is_changed = true;
            // The other slots keep their marks, and with them the ids.
            if role.first_few().is_none()
                && head.remembered < MAX_REMEMBERED_IDS
                && let Some(hash) = event_hash(key, event)
            {
                head.remembered += u32::from(ids.insert(hash, event.time).is_none());
            }
            // A flat activity keeps count as it goes, so that its other pages need not be loaded.
            if !head.is_tree && (head.total..head.first_added()).contains(&number) {
                let time = event.time;
                head.keep_if_earliest(Cancellation { time, reason: None, slot: Some(number) });
            } else if !head.is_tree {
                head.marked += u32::from(!was_met);
            }
        }
        is_changed
    }

    /// Whether it has taken another event with this one's `id`. Repeats within the event window
    /// never get here, so the other has another time.
    fn has_counted_id(&self, key: &EventKey, event: &Occurrence, numbers: &[u32]) -> bool {
        let Some(hash) = event_hash(key, event) else { return false };
        let marks = numbers.iter().filter_map(|&number| self.slot(number)).flat_map(|s| &s.marks);
        let alike = |other: &&Occurrence| other.id == event.id && other.origin == event.origin;
        let marked = marks.map(|mark| &mark.event).filter(alike).map(|other| other.time);
        marked.chain(self.ids.get(&hash).copied()).any(|time| time != event.time)
    }
}

/// Adds a mark to one slot.
struct MarkKeeper<'a> {
    slot: &'a mut Slot,
    role: SlotRole<'a>,
    /// Of the whole activity.
    data_size: &'a mut u64,
}

impl MarkKeeper<'_> {
    /// Returns whether the event is new, or why there is no room for it.
    fn keep(
        &mut self,
        event: &Occurrence,
        mut reading: Reading,
        rules: &Rules,
    ) -> Result<bool, String> {
        if let Reading::Verdict { passes, value } = reading {
            let later = &self.slot.marks[self.slot.marks_through(Moment::of(event))..];
            if later.iter().any(|mark| verdict(mark).1 == value) {
                return Ok(false);
            }
            self.make_room_for_verdict(passes, value)?;
        }
        let marks = &self.slot.marks;
        let first = marks.partition_point(|mark| mark.moment() < Moment::of(event));
        let mut place = self.slot.marks_through(Moment::of(event));
        // One record can have several events.
        let is_it = |mark: &Mark| mark.event.id == event.id && mark.reading.is_like(&reading);
        if marks[first..place].iter().any(is_it) {
            return Ok(false);
        }
        if let (SlotRole::Quiet(length), Reading::Run { from }) = (self.role, &mut reading) {
            let is_close = |&before: &usize| marks[before].event.time + length >= event.time;
            if let Some(before) = place.checked_sub(1).filter(is_close) {
                *from = marks[before].run_start();
                self.remove(before);
                place = before;
            }
            let after = self.slot.marks.get_mut(place);
            if let Some(after) = after.filter(|mark| mark.run_start() <= event.time + length) {
                after.reading = Reading::Run { from: after.run_start().min(*from) };
                return Ok(true);
            }
        }
        // An event that fails `where` is never reported.
        let needs_data = !matches!(reading, Reading::Verdict { passes: false, .. });
        self.slot.marks.insert(place, Mark { event: event.clone(), reading });
        *self.data_size += event.data.size() as u64;
        if let Some(count) = self.role.first_few().filter(|_| self.slot.marks.len() > 1) {
            let counted = Vec::from_iter(unrepeated(&self.slot.marks).take(count));
            let is_surplus = |place: &usize| counted.binary_search(place).is_err();
            (0..self.slot.marks.len()).rev().filter(is_surplus).for_each(|one| self.remove(one));
            let Ok(kept) = counted.binary_search(&place) else { return Ok(false) };
            place = kept;
        }
        let (size, limits) = (event.data.size(), &rules.limits);
        let fits =
            size <= limits.event_data_size && *self.data_size <= limits.activity_data_size as u64;
        if size > 0 && !(needs_data && fits) {
            self.slot.marks[place].event.data = Data::Omitted;
            *self.data_size -= size as u64;
        }
        Ok(true)
    }

    /// A value that last failed `where` counts as little as one that was never seen, so it gives way.
    fn make_room_for_verdict(
        &mut self,
        passes: bool,
        value: crate::base::Digest,
    ) -> Result<(), String> {
        let marks = &self.slot.marks;
        if marks.len() < MAX_COUNT as usize || marks.iter().any(|mark| verdict(mark).1 == value) {
            return Ok(());
        }
        match marks.iter().position(|mark| !verdict(mark).0) {
            Some(failed) => {
                let gone = verdict(&marks[failed]).1;
                let own = Vec::from_iter((0..=failed).filter(|&at| verdict(&marks[at]).1 == gone));
                own.into_iter().rev().for_each(|place| self.remove(place));
                Ok(())
            }
            None if passes => Err(format!("latest keeps at most {MAX_COUNT} distinct values")),
            None => Ok(()),
        }
    }

    fn remove(&mut self, place: usize) {
        *self.data_size -= self.slot.marks.remove(place).event.data.size() as u64;
    }

    /// Keeps the earliest error.
    fn keep_error(&mut self, event: &Occurrence, message: String) {
        if self.slot.error.as_ref().is_none_or(|known| Moment::of(event) < known.moment()) {
            let (time, source) = (event.time, event.source.clone());
            self.slot.error = Some(Box::new(FilterError { time, source, message }));
        }
    }
}

impl Slot {
    /// No event after this can matter to it.
    pub(in crate::rules) fn last_needed(&self, role: SlotRole) -> Option<Moment<'_>> {
        Some(self.marks.get(role.first_few()? - 1)?.moment())
    }
}

impl crate::rules::Head {
    /// Events up to here belong to the round before.
    pub(in crate::rules) fn last_round_end(&self) -> Option<Moment<'_>> {
        Some(self.triggered.as_ref()?.after.as_ref()?.borrowed())
    }

    /// Whether an event at `time` would be applied after one that follows it.
    pub fn has_passed(&self, time: Timestamp) -> bool {
        !self.is_closed() && time <= self.applied_through
    }
}
