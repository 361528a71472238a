//! Telling which events of a key may matter to an activity, before it is their turn.
//!
//! Thousands of activities may wait on a key that has thousands of events. Each must keep only the few
//! that it could use. An unread event can only make a later one matter less, and an unread command
//! looks at the held events for itself, so the rest can go at once.

use super::reading::EventReader;
use crate::base::{Millis, Occurrence, Text};
use crate::expr::KeyEvents;
use crate::rules::condition::SlotRole;
use crate::rules::{Activity, Moment, Reading, Rules};

/// What an evaluation costs besides its steps.
const STEPS_PER_EVALUATION: u64 = 10;

/// What sifting some events showed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sifted {
    /// An event after these could still matter.
    pub wants_more: bool,
    /// In the steps of a filter.
    pub cost: u64,
}

impl Activity {
    /// Sets the flag in `keep` of each event that may matter.
    pub(in crate::rules) fn sift(
        &self,
        events: &KeyEvents,
        keep: &mut [bool],
        rules: &Rules,
    ) -> Sifted {
        let (key, sorted, mut sifted) = (events.key(), events.occurrences(), Sifted::default());
        if self.require_key(key).is_err() {
            keep.fill(true);
            return Sifted { wants_more: true, cost: 0 };
        }
        let (numbers, roles) = (self.slots.with_key(key), SlotRole::all(&self.condition));
        let cursor = self.condition.as_ref().and_then(|condition| condition.cursor.as_ref());
        let admits = cursor.map(|cursor| cursor.admits(key));
        // Elsewhere an event may turn out to repeat the id of one that the activity has taken.
        let counts_any_id = !self.head.is_tree && numbers.len() == 1;
        for slot in numbers.iter().filter_map(|&number| self.slot(number)) {
            let (role, since) = (roles.of(slot.number), slot.since().unwrap_or(self.head.since()));
            let early = sorted.partition_point(|event| event.time < since);
            if let Some(near) = early.checked_sub(1).filter(|_| slot.marks.is_empty()) {
                keep[near] |= since.since(sorted[near].time) < rules.tolerance;
            }
            let is_needed =
                |event: &_| slot.last_needed(role).is_none_or(|l| Moment::of(event) < l);
            let end = sorted.partition_point(is_needed).max(early);
            // Only a filter can rule an event out, and only the first few can be enough.
            let filter = slot.filter.map(|place| Text::as_str(&self.filters[usize::from(place)]));
            if let (SlotRole::Quiet(length), None, None) = (role, filter, cursor) {
                keep_enough_to_break_silence(&sorted[early..end], &mut keep[early..end], length);
                sifted.wants_more = true;
                continue;
            }
            let mut room = role.first_few().unwrap_or(usize::MAX);
            let may_drop =
                (filter.is_some() || room < end - early) && keep[early..end].contains(&false);
            let mut reader = EventReader::new(filter, role, self.context.as_deref(), events);
            for (place, event) in sorted.iter().enumerate().take(end).skip(early) {
                if !may_drop {
                    keep[place] = true;
                } else if room == 0 {
                    break;
                } else if admits.as_ref().is_none_or(|admits| admits(event))
                    && let Some(reading) = reader.read(place)
                {
                    keep[place] = true;
                    let is_sure =
                        reading == Reading::Counts && (event.id.is_none() || counts_any_id);
                    // Identical events of one record count once.
                    let is_twin = place > 0 && sorted[place - 1].order() == event.order();
                    room -= usize::from(is_sure && !is_twin);
                }
            }
            let (evaluations, steps) = reader.cost();
            sifted.cost += evaluations * STEPS_PER_EVALUATION + steps;
            sifted.wants_more |= room > 0 && end == sorted.len();
            if let Some((failed, _)) = reader.error() {
                keep[failed] = true;
            }
        }
        sifted
    }
}

/// An event between two that are closer together than a quiet period's `length` changes nothing. One with an
/// `id` is remembered, and may turn out to be a repeat, so it neither goes nor stands in for another.
fn keep_enough_to_break_silence(sorted: &[Occurrence], keep: &mut [bool], length: Millis) {
    let mut last_kept = None;
    for (place, event) in sorted.iter().enumerate() {
        let next = sorted.get(place + 1).filter(|next| next.id.is_none() && event.id.is_none());
        if last_kept.zip(next).is_none_or(|(last, next)| next.time.since(last) >= length) {
            keep[place] = true;
            last_kept = event.id.is_none().then_some(event.time);
        }
    }
}
