//! Recording events and cancels on an activity. Each keeps the earliest, so repeating a mark
//! or changing the order of marks changes nothing.

#[cfg(test)]
mod tests;

use super::filter::Filter;
use super::{
    Activity, Cancellation, Data, FilterError, Head, KeyEvents, Millis, Occurrence, PAGE,
    RegistrationWarning, Rules, Slot, Text, Timestamp,
};

/// What marking cost, and what is worth telling about events that did not count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marked {
    /// The filter could not be evaluated for one.
    pub filter_error: Option<String>,
    /// The filter put two strings that look like numbers in order as text.
    pub compared_text: bool,
    /// An event missed `since` by this much, which is less than the tolerance.
    pub near_miss: Option<Millis>,
    /// How often the filter was evaluated. An evaluation takes time even if it spends no steps.
    pub evaluations: u64,
    /// The steps that those evaluations spent together.
    pub filter_steps: u64,
}

impl Activity {
    /// Marks `slot`, whose page is loaded, with the earliest of `events` that counts.
    pub fn mark(&mut self, slot: u32, events: &KeyEvents, rules: &Rules) -> Marked {
        let (head, mut marked) = (&mut self.head, Marked::default());
        let page = self.pages.get_mut(&(slot / PAGE));
        let Some(target) = page.and_then(|page| page.get_mut((slot % PAGE) as usize)) else {
            return marked;
        };
        if head.is_closed() || target.key != *events.key() {
            return marked;
        }
        let source = target.filter.and_then(|place| self.filters.get(usize::from(place)));
        let mut filter = None;
        let mut passes = |place: usize| {
            source.is_none_or(|source| {
                let new = || Filter::new(source, self.context.as_deref(), events);
                filter.get_or_insert_with(new).passes(place)
            })
        };
        let sorted = events.occurrences();
        let early = sorted.partition_point(|event| event.time < head.since());
        let improves = |&place: &usize| {
            sorted[place].time <= head.until()
                && target.mark.as_ref().is_none_or(|mark| sorted[place].order() < mark.order())
        };
        let found = (early..sorted.len()).take_while(improves).find(|&place| passes(place));
        let gap = |place: usize| head.since().since(sorted[place].time);
        let near = early.checked_sub(1).filter(|&last| {
            found.is_none() && target.mark.is_none() && gap(last) < rules.tolerance && passes(last)
        });
        marked.near_miss = near.map(gap);
        if let Some(filter) = filter {
            (marked.evaluations, marked.filter_steps) = (filter.evaluations, filter.steps);
            marked.compared_text = filter.compared_text;
            if marked.compared_text {
                head.warnings.insert(RegistrationWarning::TextComparison);
            }
            let failed = filter.failed_at().filter(|&place| place >= early);
            marked.filter_error = filter.error();
            if let Some((place, message)) = failed.zip(marked.filter_error.as_ref()) {
                target.keep_error_if_earliest(&sorted[place], message);
            }
        }
        let Some(place) = found else { return marked };

        let event = &sorted[place];
        let replaced = target.mark.take();
        // A page can be newer than the head that was read before it. The write is then refused.
        let freed = replaced.as_ref().map_or(0, |mark| mark.data.size());
        head.data_size = head.data_size.saturating_sub(freed as u64);
        let mark = within_limits(event, head.data_size as usize, rules);
        head.data_size += mark.data.size() as u64;
        target.error.take_if(|error| error.order() > mark.order());
        target.mark = Some(mark);
        if slot >= head.total {
            head.keep_if_earliest(Cancellation {
                time: event.time,
                reason: None,
                slot: Some(slot),
            });
        } else {
            head.count(event.time, replaced.is_none());
        }
        marked
    }
}

impl Slot {
    fn keep_error_if_earliest(&mut self, event: &Occurrence, message: &str) {
        if self.error.as_ref().is_none_or(|known| event.order() < known.order()) {
            let (time, source) = (event.time, event.source.clone());
            self.error = Some(Box::new(FilterError { time, source, message: message.to_owned() }));
        }
    }
}

fn within_limits(event: &Occurrence, kept: usize, rules: &Rules) -> Occurrence {
    let room = rules.limits.activity_data_size.saturating_sub(kept);
    let fits = event.data.size() <= room.min(rules.limits.event_data_size);
    Occurrence {
        time: event.time,
        source: event.source.clone(),
        id: event.id.clone(),
        raised_by: event.raised_by.clone(),
        data: if fits { event.data.clone() } else { Data::Omitted },
    }
}

impl Head {
    /// Records a cancel command with the timestamp `time`.
    pub fn cancel(&mut self, time: Timestamp, reason: Option<&Text>) {
        // One that came first beats even the events that a lookback finds.
        let time = if time <= self.registered_at { Timestamp::MIN } else { time };
        if !self.is_closed() && time <= self.until() {
            self.keep_if_earliest(Cancellation { time, reason: reason.cloned(), slot: None });
        }
    }

    fn keep_if_earliest(&mut self, cancellation: Cancellation) {
        if self.cancellation.as_ref().is_none_or(|known| cancellation.time < known.time) {
            self.cancellation = Some(cancellation);
        }
    }

    fn count(&mut self, time: Timestamp, first_for_slot: bool) {
        self.satisfied_by = Some(match self.satisfied_by {
            None => time,
            Some(bound) if self.need == 1 => bound.min(time),
            Some(bound) if first_for_slot && self.marked < self.need => bound.max(time),
            Some(bound) => bound,
        });
        self.marked += u32::from(first_for_slot);
    }
}
