//! Holding events under their keys, without their repeats. A reader does this, and so does a rebuild.

use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;

use super::repeats::find_repeats;
use super::{DecodedEvent, ReadEvent, large_data};
use crate::base::{Digest, EventKey, Occurrence, Timestamp};
use crate::kafka::Kafka;
use crate::rules::Repeat;
use crate::service::journal::OutcomeSettings;
use crate::service::state::{InstanceState, Pressure};
use crate::store::{Fired, Hint, KeyEntries, Store, StoreError};

/// About what Redis takes for a held event besides its texts, and for the record of an event's id.
const ENTRY_OVERHEAD: usize = 95;

/// The events of one key, sorted, and what the key had before them.
pub struct Group {
    pub key: EventKey,
    pub events: SmallVec<[Occurrence; 1]>,
    pub found: KeyEntries,
    pub is_held: bool,
}

pub struct Holding {
    /// For each event that was given. It may be empty if none is.
    pub is_repeat: Vec<bool>,
    pub groups: Vec<Group>,
    /// Events that were read before and have turned out to be repeats, each with what its key had.
    pub overtaken: Vec<(Repeat, Fired, KeyEntries)>,
}

pub struct Holder<'a> {
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub settings: &'a OutcomeSettings,
    /// No registration can look back to an event up to this time.
    pub old: Option<Timestamp>,
    /// An event up to this time may have been read before the store lost writes.
    pub lost: Timestamp,
    pub pressure: Pressure,
}

impl Holder<'_> {
    pub async fn hold(
        &self,
        store: &mut Store,
        events: Vec<ReadEvent>,
    ) -> Result<Holding, StoreError> {
        let (rules, old) = (&self.settings.rules, self.old.unwrap_or(Timestamp::MIN));
        let (is_repeat, repeats) = find_repeats(store, &events, (old, self.lost), rules).await?;
        let mut overtaken = Vec::new();
        for (repeat, fired) in repeats {
            let found = store.hold_repeat(&repeat).await?;
            overtaken.push((repeat, fired, found));
        }
        let firsts =
            events.into_iter().zip(0..).filter(|(_, place)| is_repeat.get(*place) != Some(&true));
        let mut groups = group(firsts.map(|(read, _)| read.event));
        let is_in_kafka = |now| {
            move |event: &Occurrence| {
                large_data::is_in_kafka(self.kafka, event, rules, now)
                    && !self.settings.sources.decoder(&event.source.partition.topic).reads_time()
            }
        };
        groups
            .iter_mut()
            .for_each(|group| group.is_held = group.events.iter().any(|one| one.time > old));
        // Those who wait need the old events with ids too, in case the first turns out to be a repeat.
        let mut unheld = Vec::from_iter(groups.iter_mut().filter(|group| !group.is_held));
        let found = store.look_up(&Vec::from_iter(unheld.iter().map(|group| &group.key))).await?;
        for (group, found) in unheld.iter_mut().zip(found) {
            group.is_held =
                found.may_have_subscribers() && group.events.iter().any(|one| one.id.is_some());
            group.found = found;
        }
        let held = groups.iter().filter(|group| group.is_held);
        let held = Vec::from_iter(held.map(|group| (&group.key, &group.events[..])));
        hint_at_held_bytes(self, store, &held, is_in_kafka(store.now())).await?;
        let found = store.hold(&held, is_in_kafka(store.now())).await?;
        groups
            .iter_mut()
            .filter(|group| group.is_held)
            .zip(found)
            .for_each(|(own, found)| own.found = found);
        Ok(Holding { is_repeat, groups, overtaken })
    }
}

fn group(events: impl Iterator<Item = DecodedEvent>) -> Vec<Group> {
    let count = events.size_hint().1.unwrap_or(0);
    let (mut places, mut groups) = (HashMap::with_capacity(count), Vec::with_capacity(count));
    for (key, event, _) in events {
        let place = *places.entry(key).or_insert_with_key(|key| {
            let (events, found) = Default::default();
            groups.push(Group { key: key.clone(), events, found, is_held: false });
            groups.len() - 1
        });
        groups[place].events.push(event);
    }
    groups.iter_mut().for_each(|group| group.events.sort_by(|a, b| a.order().cmp(&b.order())));
    groups
}

/// Reports what held events take, whenever that has grown by a portion of Redis's limit.
async fn hint_at_held_bytes(
    holder: &Holder<'_>,
    store: &mut Store,
    held: &[(&EventKey, &[Occurrence])],
    is_in_kafka: impl Fn(&Occurrence) -> bool,
) -> Result<(), StoreError> {
    let Some(portion) = holder.pressure.portion() else { return Ok(()) };
    let events = || held.iter().flat_map(|(_, events)| *events);
    let Some(latest) = events().map(|event| event.time).max() else { return Ok(()) };
    let size = |event: &Occurrence| {
        let id = event.id.as_ref().map_or(0, |id| ENTRY_OVERHEAD + id.len());
        let is_left = event.data.large().is_some() && is_in_kafka(event);
        let data = if is_left { size_of::<Digest>() } else { event.data.size() };
        (ENTRY_OVERHEAD + id + event.raised_by.as_ref().map_or(0, |name| name.len()) + data) as u64
    };
    let bytes = {
        let unreported = &mut *holder.state.unreported_bytes.lock();
        *unreported += events().map(size).sum::<u64>();
        if *unreported < portion {
            return Ok(());
        }
        std::mem::take(unreported)
    };
    store.add_hints(&[(Hint::HeldBytes, latest, bytes)]).await
}
