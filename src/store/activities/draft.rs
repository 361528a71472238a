//! One id's timeline between its read and its write, and how it is laid out in the state.
//!
//! A timeline is one value. A large activity keeps each [`Part`] in a field of its own, and only the
//! parts that change are written. Pending events come last, so that more can be added without decoding the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fields::{part_field, timeline_field};
use crate::base::{EventKey, LargeData, Occurrence, Source, Timestamp};
use crate::rules::{
    Activity, Entry, Head, Outcome, PAGE, Paging, Part, Rules, Slot, State, TimedCommand, Timeline,
    Timer,
};
use crate::store::encoding::{Symbols, ValueDecoder, ValueEncoder, flags};
use crate::store::index::filing::Filing;
use crate::store::{Bytes, Queue, StoreError};

/// A larger context would make every event slow.
const INLINE_CONTEXT: usize = 1024;

const ACTIVITY: u32 = 1;
/// It is listed and counted as waiting.
const WAITING: u32 = 1 << 1;
const TIMER: u32 = 1 << 2;
const COMMANDS: u32 = 1 << 3;
/// The next byte is its [`Timeline::room`].
const ROOM: u32 = 1 << 4;
const PROMPT: u32 = 1 << 5;
const EARLY: u32 = 1 << 6;
/// It has repeats or lookups.
const RARE: u32 = 1 << 7;

/// The default is that of an id which the store does not have.
#[derive(Debug, Default)]
pub struct Draft {
    pub timeline: Timeline,
    pub timer: Option<Timer>,
    /// The rest is what the store has.
    value: Bytes,
    pub(in crate::store) filing: Filing,
    paging: Paging,
    /// Those that are loaded.
    parts: BTreeMap<Part, Bytes>,
    /// The large data of the loaded marks and events, once for each.
    pub(in crate::store) shares: Vec<Arc<LargeData>>,
}

/// What saving a draft changes in the state. An empty value deletes its field.
pub(in crate::store) struct Saved {
    pub fields: smallvec::SmallVec<[(Bytes, Bytes); 1]>,
    pub filing: Filing,
    /// In the bytes of the state.
    pub growth: i64,
}

/// What the times of a timeline are counted from.
fn base(timeline: &Timeline) -> Timestamp {
    let registered = timeline.entry.activity().map(|activity| activity.head.registered_at);
    registered.or(timeline.commands.first().map(|first| first.time)).unwrap_or(Timestamp(0))
}

/// The loaded marks and the pending events.
pub fn occurrences(timeline: &mut Timeline) -> impl Iterator<Item = &mut Occurrence> {
    let activity =
        if let Entry::Activity(activity) = &mut timeline.entry { Some(activity) } else { None };
    let marks = activity.into_iter().flat_map(|activity| activity.slots.marks_mut());
    marks.map(|mark| &mut mark.event).chain(timeline.events.iter_mut().map(|one| &mut one.event))
}

pub(in crate::store) fn large_data(timeline: &mut Timeline) -> Vec<Arc<LargeData>> {
    occurrences(timeline).filter_map(|event| event.data.large().cloned()).collect()
}

/// For an activity that is whole. It keeps what it `had` until that is outgrown.
fn paging_for(activity: &Activity, had: Paging) -> Paging {
    let Activity { head, context, filters, condition, .. } = activity;
    if head.completion.is_some() {
        return Paging::default();
    }
    let pages = |had: u32, items: u32| match items {
        _ if items <= 2 * PAGE => 0,
        _ if (had * PAGE / 2..=had * PAGE * 2).contains(&items) => had,
        _ => items.div_ceil(PAGE),
    };
    let texts = context.iter().chain(filters).map(|text| text.len());
    Paging {
        has_context: texts.chain(condition.iter().map(|own| own.size())).sum::<usize>()
            > INLINE_CONTEXT,
        slot_pages: pages(had.slot_pages, head.slots),
        memory_pages: pages(had.memory_pages, head.remembered),
    }
}

/// The bytes of each of `parts`.
fn encode_parts(
    activity: &Activity,
    paging: Paging,
    parts: impl Iterator<Item = Part>,
    symbols: &Symbols,
) -> BTreeMap<Part, Bytes> {
    let (mut slots, mut log, mut ids) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for slot in activity.slots.iter().filter(|_| paging.slot_pages > 0) {
        slots.entry(paging.page_of_key(&slot.key)).or_insert_with(Vec::<&Slot>::new).push(slot);
    }
    for ((hash, _), record) in &activity.log {
        log.entry(paging.page_of_memory(*hash)).or_insert_with(Vec::new).push(record);
    }
    for id @ (hash, _) in &activity.ids {
        ids.entry(paging.page_of_memory(*hash)).or_insert_with(Vec::new).push(id);
    }
    let encode = |part| {
        let (mut bytes, base, own) = (Vec::new(), activity.head.registered_at, &Some(part));
        let mut encoder = ValueEncoder(&mut bytes);
        match part {
            Part::Context => encoder.context(activity),
            Part::Slots(_) => {
                encoder.slots(slots.remove(own).unwrap_or_default().into_iter(), base, symbols)
            }
            Part::Memory(_) => encoder.memory(
                &log.remove(own).unwrap_or_default(),
                &ids.remove(own).unwrap_or_default(),
                base,
            ),
        }
        (part, bytes)
    };
    parts.map(encode).collect()
}

/// Adds events to the stored value of a timeline, if it has room for them. Returns whether it had.
pub(in crate::store) fn add_events(
    value: &mut Bytes,
    (key, events): (&EventKey, &[Occurrence]),
    symbols: &Symbols,
) -> bool {
    let Ok(Some((place, base))) = find_room(value, events.len()) else { return false };
    // Only a commit can give a new name its symbol.
    let fits = |event: &Occurrence| {
        event.time >= base
            && event.data.large().is_none()
            && symbols.known(&event.source.partition.topic, "").is_some()
    };
    if !events.iter().all(fits) || symbols.known(&key.event_class, &key.event_type).is_none() {
        return false;
    }
    value[place] -= events.len() as u8;
    // Doubling would waste a third of the shelf.
    value.reserve_exact(events.iter().map(|event| 32 + event.data.size()).sum());
    events
        .iter()
        .for_each(|event| ValueEncoder(value).pending_event((key, event, false), base, symbols));
    true
}

/// Where a value has its room, and its [`base`], if that is room for so many `events`.
fn find_room(value: &[u8], events: usize) -> Result<Option<(usize, Timestamp)>, StoreError> {
    let mut decoder = ValueDecoder(value);
    let (flags, place) = (decoder.take::<u32>()?, value.len() - decoder.0.len());
    if decoder.take_if::<u8>(flags & ROOM != 0)?.is_none_or(|room| usize::from(room) < events) {
        return Ok(None);
    }
    let base = match flags & ACTIVITY {
        0 => decoder.take::<usize>().and_then(|_| decoder.time_of_registration())?,
        _ => Some(decoder.registered_at()?),
    };
    Ok(base.map(|base| (place, base)))
}

impl Draft {
    /// Takes the value if it can be read.
    pub(in crate::store) fn decode(
        value: &mut Bytes,
        symbols: &Symbols,
    ) -> Result<Self, StoreError> {
        if value.is_empty() {
            return Ok(Self::default());
        }
        let mut decoder = ValueDecoder(value);
        let flags: u32 = decoder.take()?;
        decoder.take_if::<u8>(flags & ROOM != 0)?;
        let (has, mut timeline) = (|flag: u32| flags & flag != 0, Timeline::default());
        let commands = |decoder: &mut ValueDecoder| {
            (0..decoder.take::<usize>()?)
                .map(|_| decoder.command(symbols))
                .collect::<Result<_, _>>()
        };
        if has(ACTIVITY) {
            timeline.entry = Entry::Activity(decoder.activity(symbols)?);
        } else if has(EARLY) {
            timeline.entry = Entry::Early(commands(&mut decoder)?);
        }
        if has(COMMANDS) {
            timeline.commands = commands(&mut decoder)?;
        }

        (timeline.repeats, timeline.lookups) = decoder.take_if(has(RARE))?.unwrap_or_default();
        let time = has(TIMER).then(|| decoder.time(base(&timeline))).transpose()?;
        let timer = time.map(|time| Timer { time, is_prompt: has(PROMPT) });
        while !decoder.0.is_empty() {
            timeline.events.push(decoder.pending_event(base(&timeline), symbols)?);
        }
        timeline.sort_events();
        let parts = timeline.entry.activity().and_then(|activity| activity.parts.as_ref());
        Ok(Self {
            paging: parts.map(|parts| parts.paging).unwrap_or_default(),
            filing: Filing::of(&timeline, timer, has(WAITING)),
            shares: large_data(&mut timeline),
            parts: BTreeMap::new(),
            timeline,
            timer,
            value: std::mem::take(value),
        })
    }

    fn encode(&self, paging: Paging, is_waiting: bool, symbols: &Symbols) -> Bytes {
        let timeline @ Timeline { entry, commands, events, repeats, lookups } = &self.timeline;
        if timeline.is_empty() {
            return Bytes::new();
        }
        let mut bytes = Vec::with_capacity(self.value.len() + 128);
        let (mut encoder, early) = (ValueEncoder(&mut bytes), entry.early_commands());
        // Loading a part checks that the value is the one in Redis.
        let room = if paging == Paging::default() { timeline.room() } else { 0 };
        let is_rare = !repeats.is_empty() || !lookups.is_empty();
        encoder.put(&flags([
            (ACTIVITY, entry.activity().is_some()),
            (WAITING, is_waiting),
            (TIMER, self.timer.is_some()),
            (COMMANDS, !commands.is_empty()),
            (ROOM, room > 0),
            (PROMPT, self.timer.is_some_and(|timer| timer.is_prompt)),
            (EARLY, !early.is_empty()),
            (RARE, is_rare),
        ]));
        encoder.0.extend((room > 0).then_some(room));
        entry.activity().into_iter().for_each(|one| encoder.activity(one, paging, symbols));
        for list in [early, commands].into_iter().filter(|list| !list.is_empty()) {
            encoder.put(&list.len());
            list.iter().for_each(|command| encoder.command(command, symbols));
        }

        if is_rare {
            encoder.put(&(repeats, lookups));
        }
        self.timer.iter().for_each(|timer| encoder.time(timer.time, base(timeline)));
        for one in events {
            encoder.pending_event((&one.key, &one.event, one.is_applied), base(timeline), symbols);
        }
        bytes
    }

    /// Gives its activity some of its parts.
    pub(in crate::store) fn load(
        &mut self,
        parts: &[(Part, Bytes)],
        symbols: &Symbols,
    ) -> Result<(), StoreError> {
        let Entry::Activity(activity) = &mut self.timeline.entry else { return Ok(()) };
        let mut slots = Vec::new();
        for (part, bytes) in parts {
            let mut decoder = ValueDecoder(bytes);
            match part {
                Part::Context => decoder.context(activity)?,
                Part::Slots(_) => {
                    decoder.slots(&mut slots, activity.head.registered_at, symbols)?
                }
                Part::Memory(_) => decoder.memory(activity)?,
            }
        }
        let marks = slots.iter().flat_map(|slot| &slot.marks);
        self.shares.extend(marks.filter_map(|mark| mark.event.data.large().cloned()));
        activity.slots.extend(slots);
        activity
            .parts
            .iter_mut()
            .for_each(|own| own.loaded.extend(parts.iter().map(|(part, _)| *part)));
        self.parts.extend(parts.iter().cloned());
        Ok(())
    }

    /// Notes that the store lacks so many of the last bytes that it was decoded from.
    pub(in crate::store) fn lacks_last(&mut self, bytes: usize) {
        self.value.truncate(self.value.len() - bytes);
    }

    /// What the store has, if it is listed as waiting.
    pub(in crate::store) fn value_if_waiting(&self) -> Option<&[u8]> {
        self.filing.is_waiting().then_some(&self.value)
    }

    /// Whether the store has it with this value.
    pub(in crate::store) fn has_value(&self, value: &[u8]) -> bool {
        self.value == value
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        let pending = self.timeline.commands.iter().filter_map(TimedCommand::activity);
        let own: usize =
            self.timeline.entry.activity().into_iter().chain(pending).map(Activity::weight).sum();
        own + size_of::<Self>()
            + self.value.len()
            + self.timeline.events.len() * size_of::<Occurrence>()
    }

    /// Keeps only what tells a repeat from a conflict and what a listing shows, if the activity that
    /// `completion` is about is still here, and the completion shows all the rest.
    pub fn shorten(&mut self, ended: &Head, completion: Source) {
        let Entry::Activity(activity) = &mut self.timeline.entry else { return };
        let head = &activity.head;
        // The near misses that explain a deadline are found by the slots.
        let is_shown = !head.is_tree
            && head.amendments.is_none()
            && !matches!(head.state, State::Closed { outcome: Outcome::Deadline, .. });
        if head.registration == ended.registration && is_shown {
            let completion = Some(completion.into());
            let mut head =
                Head { completion, cancellation: None, data_size: 0, trace: None, ..head.clone() };
            head.deadline.iter_mut().for_each(|deadline| deadline.reminders.clear());
            **activity = Activity::of_head(head);
        }
    }

    /// Returns what differs from the store, which is then taken to have it.
    pub(in crate::store) fn save(
        &mut self,
        activity_id: &str,
        rules: &Rules,
        symbols: &Symbols,
    ) -> Saved {
        let activity = self.timeline.entry.activity();
        let partial = activity.filter(|one| !one.is_whole()).and_then(|one| one.parts.as_deref());
        let paging = match (activity, partial) {
            (_, Some(parts)) => parts.paging,
            (Some(whole), None) => paging_for(whole, self.paging),
            (None, None) => Paging::default(),
        };
        let parts = match (activity, partial) {
            (Some(one), Some(parts)) => {
                encode_parts(one, paging, parts.loaded.iter().copied(), symbols)
            }
            (Some(one), None) if paging != Paging::default() => {
                encode_parts(one, paging, paging.parts(), symbols)
            }
            _ => BTreeMap::new(),
        };
        let is_waiting = self.timeline.is_or_will_be_waiting(rules);
        let value = self.encode(paging, is_waiting, symbols);
        let size = |value: &Bytes, parts: &BTreeMap<Part, Bytes>| {
            let field = if value.is_empty() { 0 } else { activity_id.len() };
            (field + value.len() + parts.values().map(Vec::len).sum::<usize>()) as i64
        };
        let growth = size(&value, &parts) - size(&self.value, &self.parts);

        let mut fields = smallvec::SmallVec::new();
        if value != self.value {
            fields.push((timeline_field(activity_id), value.clone()));
        }
        let changed = parts.iter().filter(|(part, bytes)| self.parts.get(part) != Some(bytes));
        fields.extend(changed.map(|(part, bytes)| (part_field(activity_id, *part), bytes.clone())));
        if paging != self.paging {
            let gone = self.paging.parts().filter(|part| !parts.contains_key(part));
            fields.extend(gone.map(|part| (part_field(activity_id, part), Bytes::new())));
        }
        if let Entry::Activity(activity) = &mut self.timeline.entry
            && activity.is_whole()
        {
            activity.parts = None;
        }
        (self.value, self.parts, self.paging) = (value, parts, paging);
        let filing = Filing::of(&self.timeline, self.timer, is_waiting);
        Saved { fields, filing: std::mem::replace(&mut self.filing, filing), growth }
    }
}

impl Timer {
    pub(in crate::store) fn queue(self) -> Queue {
        if self.is_prompt { Queue::Prompt } else { Queue::Timers }
    }
}
