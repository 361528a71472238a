//! Looking through a key's held events for the timelines that have yet to see them.
//!
//! A hot key may hold very many, so each step reads only as many pages as its budget allows. A timeline
//! keeps how far it has got, and settles nothing until it is through.

use std::collections::BTreeMap;

use tracing::warn;

use super::tenure::Tenure;
use crate::base::{EventKey, Occurrence, Timestamp};
use crate::expr::KeyEvents;
use crate::rules::Repeat;
use crate::service::ServiceError;
use crate::service::journal::OutcomeSettings;
use crate::service::reader::large_data;
use crate::store::{Document, Held};

/// What reading one held event costs, in the steps of a filter.
const STEPS_PER_EVENT: u64 = 20;

/// How far a timeline has got in a key, and its place on the desk.
type Looker = (Timestamp, Vec<u8>, usize);

impl Tenure<'_> {
    /// Returns the time of the earliest that was among the timeline's events.
    pub(super) fn receive_repeats(
        &mut self,
        place: usize,
        repeats: &[Repeat],
    ) -> Option<Timestamp> {
        repeats
            .iter()
            .filter(|&repeat| self.receive_repeat(place, repeat.clone()))
            .map(|repeat| repeat.time)
            .min()
    }

    /// Returns whether a later event could still matter.
    pub(super) fn receive_held(&mut self, place: usize, events: &KeyEvents) -> bool {
        let one = &mut self.desk.all[place];
        let (received, rules) = (&self.shards[&one.shard].received, &self.state.config.rules);
        let before = one.draft.timeline.events.len();
        let sifted = one.draft.timeline.receive_events(events, Some(received), rules);
        self.desk.weight += (one.draft.timeline.events.len() - before) * size_of::<Occurrence>();
        self.budget.spend(events.key(), sifted.cost);
        sifted.wants_more
    }

    pub(super) async fn look_up(&mut self) -> Result<(), ServiceError> {
        let mut keys = BTreeMap::<EventKey, Vec<Looker>>::new();
        for &place in self.desk.touched() {
            for lookup in &self.desk.all[place].draft.timeline.lookups {
                keys.entry(lookup.key.clone()).or_default().push((
                    lookup.from,
                    lookup.after.clone(),
                    place,
                ));
            }
        }
        if keys.is_empty() {
            return Ok(());
        }
        self.relies_on_keys = true;
        // Deliveries may have spent the step's budget, and these must get on all the same.
        self.budget.renew(self.state.config.batching.filter_steps);
        let wanted =
            keys.iter().flat_map(|(key, all)| all.iter().map(move |(.., place)| (*place, key)));
        self.load_keys(wanted).await?;
        let mut keys = Vec::from_iter(keys);
        keys.iter_mut().for_each(|(_, lookers)| lookers.sort_unstable());
        keys.sort_by_key(|(_, lookers)| lookers[0].0);
        let mut has_looked = false;
        for chunk in keys.chunks_mut(self.state.config.batching.held_events) {
            let found =
                self.store.look_up(&Vec::from_iter(chunk.iter().map(|(key, _)| key))).await?;
            let mut packed = Vec::new();
            for ((_, lookers), found) in chunk.iter().zip(&found) {
                let mut held = self.store.held(found).await?;
                held.events.retain(|event| event.time >= lookers[0].0);
                packed.push(held);
            }
            self.load_from_kafka(packed.iter_mut().flat_map(|held| &mut held.events).collect())
                .await?;
            for (((key, lookers), held), found) in chunk.iter_mut().zip(packed).zip(found) {
                // Many timelines with filters can spend the budget on one page.
                for some in lookers.chunks(self.state.config.batching.held_events) {
                    if std::mem::replace(&mut has_looked, true)
                        && (self.budget.is_spent() || self.is_full())
                    {
                        return Ok(());
                    }
                    self.look_through(key, some.to_vec(), &held, found.has_more()).await?;
                }
            }
        }
        Ok(())
    }

    /// `packed` are the events that have not spilled. `lookers` are sorted.
    async fn look_through(
        &mut self,
        key: &EventKey,
        mut lookers: Vec<Looker>,
        packed: &Held,
        has_more: bool,
    ) -> Result<(), ServiceError> {
        let shared = KeyEvents::new(key, &packed.events);
        let mut again = Vec::new();
        for &(.., place) in &lookers {
            again.extend(self.receive_repeats(place, &packed.repeats).map(|time| (place, time)));
            self.receive_held(place, &shared);
        }
        let (mut finished, mut limit) = (Vec::new(), self.state.config.batching.held_events);
        if !has_more {
            finished.append(&mut lookers);
        }
        while let Some((from, after, _)) = lookers.first() {
            let mut page = self.store.more_held(key, (*from, after), limit).await?;
            self.load_from_kafka(page.held.events.iter_mut().collect()).await?;
            let Held { events, repeats } = &page.held;
            self.budget.spend(key, STEPS_PER_EVENT * events.len() as u64);
            let is_reached = |(from, after, _): &Looker| {
                page.last.as_ref().is_none_or(|(time, last)| (from, after) <= (time, last))
            };
            let reached = Vec::from_iter(lookers.drain(..lookers.partition_point(is_reached)));
            // The store does not sort the events of one millisecond, so the next page may have an earlier one.
            let last_time = page.last.as_ref().map_or(Timestamp::MAX, |(time, _)| *time);
            let (whole, cut) = events.split_at(events.partition_point(|one| one.time < last_time));
            let [whole, cut] = [whole, cut].map(|events| KeyEvents::new(key, events));
            for looker @ (.., place) in reached {
                again.extend(self.receive_repeats(place, repeats).map(|time| (place, time)));
                let wants_more = self.receive_held(place, &whole);
                if wants_more {
                    self.receive_held(place, &cut);
                }
                match (wants_more, &page.last) {
                    (true, Some((time, last))) => lookers.insert(0, (*time, last.clone(), place)),
                    _ => finished.push(looker),
                }
            }
            if self.budget.is_spent() || self.is_full() {
                break;
            }
            let bytes: usize = events.iter().map(|event| 128 + event.data.size()).sum();
            limit *= if bytes < 1 << 20 { 2 } else { 1 };
        }
        finished
            .into_iter()
            .for_each(|(.., place)| self.desk.all[place].draft.timeline.move_lookup(key, None));
        for (from, after, place) in lookers {
            self.desk.all[place].draft.timeline.move_lookup(key, Some((from, after)));
        }
        // A repeat that has gone from a timeline may have stood for events which were passed over.
        for (place, time) in again {
            self.desk.all[place].draft.timeline.look_up(key, time);
        }
        Ok(())
    }

    async fn load_from_kafka(&mut self, events: Vec<&mut Occurrence>) -> Result<(), ServiceError> {
        let bytes: usize =
            events.iter().filter_map(|event| Some(event.data.unloaded()?.size)).sum();
        if bytes == 0 {
            return Ok(());
        }
        self.desk.weight += bytes;
        let config = &self.state.config;
        let gone =
            large_data::load(self.kafka, &config.schemas, &OutcomeSettings::of(config), events)?;
        let Some((time, source)) = gone else { return Ok(()) };
        let (_, accepted_at) = self.store.read_document::<Timestamp>(Document::GapAccepted).await?;
        if accepted_at < Some(time) {
            return Err(ServiceError::Gap(format!(
                "a registration looks back to the event at {source}, whose data was left in that record"
            )));
        }
        warn!("Kafka no longer has the data of the event at {source}; going on without it");
        Ok(())
    }
}
