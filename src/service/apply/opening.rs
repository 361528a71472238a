//! The rest of a registration or an amendment: subscribe, then mark the held events, and only then
//! let it take effect.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::{HashMap, HashMapExt, HashSet};
use smallvec::SmallVec;
use tracing::warn;

use super::large_data;
use super::marks::{DATA_AT_ONCE, Deliveries, Opens};
use super::pipeline::StageContext;
use crate::domain::{
    Activity, Entry, EventKey, KeyEvents, Lookup, Occurrence, ReadAmendment, RegistrationId, Slot,
    Text, Timestamp,
};
use crate::service::ServiceError;
use crate::store::{CachedEntry, Cursor, Document, Subscriber};

/// About what a held event takes, apart from its data.
const HELD_EVENT_SIZE: usize = 128;

/// What one activity's commands in a batch have to subscribe for.
pub struct Opening {
    activity_id: Text,
    opens: Opens,
    filtered: bool,
    /// Each with the time from which its events count.
    keys: Vec<(EventKey, Subscriber, Timestamp)>,
    /// The keys that amendments name, if the activity is too large to search.
    lookups: Vec<EventKey>,
    /// The activity as it was created.
    pub cached: Option<CachedEntry>,
}

impl Opening {
    /// The opening in `known`, or a new one if that is not for this activity.
    pub fn of<'a>(
        known: &'a mut Option<Self>,
        activity_id: &Text,
        activity: &Activity,
    ) -> &'a mut Self {
        let registration = activity.head.registration;
        known.take_if(|opening| opening.registration() != registration);
        known.get_or_insert_with(|| Self::new(activity_id, registration))
    }

    fn new(activity_id: &Text, registration: RegistrationId) -> Self {
        let opens = Opens {
            registration,
            activity: false,
            amendments: Vec::new(),
            found: Lookup::EveryPage,
        };
        let (keys, lookups) = Default::default();
        Self {
            activity_id: activity_id.clone(),
            opens,
            filtered: false,
            keys,
            lookups,
            cached: None,
        }
    }

    pub fn registration(&self) -> RegistrationId {
        self.opens.registration
    }

    pub fn add_registration(&mut self, activity: &Activity) {
        self.opens.activity = true;
        self.keys.clear();
        self.add_slots(activity, 0..activity.head.slots);
    }

    pub fn add_amendment(&mut self, activity: &Activity, read: &ReadAmendment, slots: Range<u32>) {
        if activity.awaits_subscription(read) {
            self.opens.amendments.push((read.time, read.place));
            self.lookups.extend(activity.keys_to_look_up(read));
        }
        self.add_slots(activity, slots);
    }

    fn add_slots(&mut self, activity: &Activity, slots: Range<u32>) {
        self.filtered = activity.head.filtered;
        let since =
            |slot| activity.slot(slot).and_then(Slot::since).unwrap_or(activity.head.since());
        self.keys.extend(Subscriber::of(&self.activity_id, activity, slots).into_iter().map(
            |(key, one)| {
                let since = since(one.slot);
                (key.clone(), one, since)
            },
        ));
    }

    pub fn has_work(&self) -> bool {
        self.opens.activity || !self.opens.amendments.is_empty() || !self.keys.is_empty()
    }

    fn subscriptions(&self) -> impl Iterator<Item = (&EventKey, Subscriber)> {
        self.keys.iter().map(|(key, subscriber, _)| (key, subscriber.clone()))
    }
}

struct Subscription<'a> {
    key: &'a EventKey,
    subscriber: Subscriber,
    since: Timestamp,
    filtered: bool,
}

pub async fn open(
    stage: &mut StageContext<'_>,
    mut openings: Vec<Opening>,
) -> Result<(), ServiceError> {
    let cached = openings.iter_mut().map(|opening| opening.cached.take()).collect();
    let opened = subscribe_all(stage, &openings, cached).await;
    // Another run opened these, and the relay may have cleared them away before this one subscribed.
    let late: Vec<_> = match &opened {
        Ok(closed) => openings.iter().filter(|one| closed.contains(&one.activity_id)).collect(),
        // The next try will not subscribe for those that have closed, and so cannot undo this one.
        Err(ServiceError::OverBudget) => {
            let ids = Vec::from_iter(openings.iter().map(|opening| &opening.activity_id));
            let found = openings.iter().zip(stage.store.heads(&ids).await?);
            let closed = |(one, mut entry): (_, Entry)| {
                Some(one).filter(|one: &&Opening| entry.waiting(one.registration()).is_none())
            };
            found.filter_map(closed).collect()
        }
        Err(_) => Vec::new(),
    };
    stage
        .store
        .unsubscribe(&Vec::from_iter(late.into_iter().flat_map(Opening::subscriptions)))
        .await?;
    opened.map(drop)
}

/// Returns the ids of the activities that had closed.
async fn subscribe_all(
    stage: &mut StageContext<'_>,
    openings: &[Opening],
    cached: Vec<Option<CachedEntry>>,
) -> Result<HashSet<Text>, ServiceError> {
    let at_once = stage.state.config.batching.subscriptions;
    let mut closed = HashSet::default();
    let count = openings.iter().map(|opening| opening.keys.len()).sum();
    let mut subscriptions = Vec::with_capacity(at_once.min(count));
    let mut complete = Vec::new();
    for (opening, cached) in openings.iter().zip(cached) {
        for (key, subscriber, since) in &opening.keys {
            if subscriptions.len() == at_once {
                let (subscriptions, complete) =
                    (std::mem::take(&mut subscriptions), std::mem::take(&mut complete));
                closed.extend(subscribe(stage, subscriptions, complete).await?);
            }
            let (subscriber, since, filtered) = (subscriber.clone(), *since, opening.filtered);
            subscriptions.push(Subscription { key, subscriber, since, filtered });
        }
        complete.push((opening, cached));
    }
    closed.extend(subscribe(stage, subscriptions, complete).await?);
    Ok(closed)
}

/// Subscribes, marks what was held, and opens the activities whose subscriptions are `complete`.
/// Returns those of them that had closed.
async fn subscribe(
    stage: &mut StageContext<'_>,
    subscriptions: Vec<Subscription<'_>>,
    complete: Vec<(&Opening, Option<CachedEntry>)>,
) -> Result<Vec<Text>, ServiceError> {
    let mut places = HashMap::with_capacity(subscriptions.len());
    let mut keys =
        Vec::<(&EventKey, SmallVec<[Subscriber; 1]>)>::with_capacity(subscriptions.len());
    let mut groups = Vec::with_capacity(subscriptions.len());
    for Subscription { key, subscriber, .. } in &subscriptions {
        let group = *places.entry(*key).or_insert_with(|| {
            keys.push((key, SmallVec::new()));
            keys.len() - 1
        });
        keys[group].1.push(subscriber.clone());
        groups.push(group);
    }
    let found = stage.store.subscribe(&keys).await?;
    let mut held = Vec::with_capacity(found.len());
    for found in &found {
        held.push(stage.store.held(found).await?);
    }
    mark_with_data_from_kafka(stage, &subscriptions, &groups, &mut held).await?;

    let spilled = subscriptions.iter().zip(&groups).filter(|(_, group)| found[**group].has_more());
    let (filtered, plain): (Vec<_>, Vec<_>) = spilled.map(|(s, _)| s).partition(|s| s.filtered);
    mark_spilled_through_filters(stage, filtered).await?;
    mark_earliest_spilled(stage, plain).await?;

    let held: Vec<_> =
        keys.iter().zip(&held).map(|((key, _), events)| KeyEvents::new(key, events)).collect();
    let mut deliveries = Deliveries::new(&stage.settings.rules, stage.budget);
    for (Subscription { subscriber, .. }, group) in subscriptions.into_iter().zip(groups) {
        if !held[group].occurrences().is_empty() {
            deliveries.add(subscriber, &held[group]);
        }
    }
    deliveries.reserve(complete.len());
    for (opening, cached) in complete {
        let (id, mut opens) = (&opening.activity_id, opening.opens.clone());
        if !opening.lookups.is_empty() {
            let slots = stage.store.slots_on((id, opens.registration), &opening.lookups).await?;
            opens.found = slots.as_deref().map_or(Lookup::EveryPage, Lookup::of_slots);
        }
        deliveries.open(id.clone(), opens, cached);
    }
    deliveries.deliver(stage).await
}

/// Marks from the keys whose `held` events need data from Kafka, a few at a time, and takes those
/// events away. `groups` has the place in `held` for each subscription.
async fn mark_with_data_from_kafka(
    stage: &mut StageContext<'_>,
    subscriptions: &[Subscription<'_>],
    groups: &[usize],
    held: &mut [Vec<Occurrence>],
) -> Result<(), ServiceError> {
    let mut needs = BTreeMap::<usize, (BTreeSet<usize>, Vec<&Subscription>)>::new();
    for (subscription, &group) in subscriptions.iter().zip(groups) {
        let events = &held[group];
        if events.iter().any(|event| event.data.unloaded().is_some()) {
            let first = events.partition_point(|event| event.time < subscription.since);
            // A filter also judges the event before, if that is a near miss. An older one may be
            // held for as long as another activity waits, and so outlive its record.
            let near = subscription.since - stage.settings.rules.tolerance;
            let is_near = events[..first].last().is_some_and(|event| event.time > near);
            let seen = match subscription.filtered {
                true => first - usize::from(is_near)..events.len(),
                false => first..events.len().min(first + 1),
            };
            let (places, subscriptions) = needs.entry(group).or_default();
            places.extend(seen);
            subscriptions.push(subscription);
        }
    }
    let mut needs = needs.into_iter().peekable();
    while needs.peek().is_some() {
        let (mut keys, mut spent) = (Vec::new(), 0);
        while let Some((group, (places, subscriptions))) = needs.next_if(|_| spent < DATA_AT_ONCE) {
            spent += places.iter().map(|&place| held[group][place].data.size()).sum::<usize>();
            keys.push((std::mem::take(&mut held[group]), places, subscriptions));
        }
        let needed = keys.iter_mut().flat_map(|(events, places, _)| {
            events.iter_mut().enumerate().filter(|(place, _)| places.contains(place))
        });
        load(stage, needed.map(|(_, event)| event).collect()).await?;
        let events: Vec<_> =
            keys.iter().map(|(events, _, s)| KeyEvents::new(s[0].key, events)).collect();
        let mut deliveries = Deliveries::new(&stage.settings.rules, stage.budget);
        for ((.., subscriptions), events) in keys.iter().zip(&events) {
            subscriptions.iter().for_each(|s| deliveries.add(s.subscriber.clone(), events));
        }
        deliveries.deliver(stage).await?;
    }
    Ok(())
}

async fn load(
    stage: &mut StageContext<'_>,
    events: Vec<&mut Occurrence>,
) -> Result<(), ServiceError> {
    let Some((time, source)) =
        large_data::load(stage.kafka, &stage.state.config.schemas, stage.settings, events)?
    else {
        return Ok(());
    };
    let (_, accepted_at) = stage.store.read_document::<Timestamp>(Document::GapAccepted).await?;
    if accepted_at < Some(time) {
        return Err(ServiceError::Gap(format!(
            "a registration looks back to the event at {source}, whose data was left in that record"
        )));
    }
    warn!("Kafka no longer has the data of the event at {source}; going on without it");
    Ok(())
}

/// Without a filter, only the first spilled event from `since` on can be a mark.
async fn mark_earliest_spilled(
    stage: &mut StageContext<'_>,
    mut subscriptions: Vec<&Subscription<'_>>,
) -> Result<(), ServiceError> {
    let state = stage.state;
    subscriptions.sort_by_key(|subscription| (subscription.key, subscription.since));
    let ranges: Vec<_> =
        subscriptions.chunk_by(|a, b| (a.key, a.since) == (b.key, b.since)).collect();
    for ranges in ranges.chunks(state.config.batching.held_events) {
        let cursors: Vec<_> =
            ranges.iter().map(|range| (range[0].key, Cursor::From(range[0].since))).collect();
        let mut firsts = stage.store.more_held(&cursors, 1).await?;
        load(stage, firsts.iter_mut().flat_map(|page| &mut page.events).collect()).await?;
        let firsts: Vec<_> = ranges
            .iter()
            .zip(&firsts)
            .map(|(range, first)| KeyEvents::new(range[0].key, &first.events))
            .collect();
        let mut deliveries = Deliveries::new(&stage.settings.rules, stage.budget);
        for (range, first) in
            ranges.iter().zip(&firsts).filter(|(_, first)| !first.occurrences().is_empty())
        {
            range.iter().for_each(|s| deliveries.add(s.subscriber.clone(), first));
        }
        deliveries.deliver(stage).await?;
    }
    Ok(())
}

/// Shows filters every spilled event that is late enough, since any may be the first to pass.
async fn mark_spilled_through_filters(
    stage: &mut StageContext<'_>,
    mut subscriptions: Vec<&Subscription<'_>>,
) -> Result<(), ServiceError> {
    let state = stage.state;
    subscriptions.sort_by_key(|subscription| (subscription.key, subscription.since));
    for group in subscriptions.chunk_by(|a, b| a.key == b.key) {
        let (key, mut last, mut limit) = (group[0].key, None, state.config.batching.held_events);
        loop {
            let cursor = last.as_ref().map_or(Cursor::From(group[0].since), Cursor::After);
            let mut pages = stage.store.more_held(&[(key, cursor)], limit).await?;
            let events = &mut last.insert(pages.pop().unwrap_or_default()).events;
            load(stage, events.iter_mut().collect()).await?;
            let page = KeyEvents::new(key, events);
            let mut deliveries = Deliveries::new(&stage.settings.rules, stage.budget);
            for subscription in
                group.iter().filter(|s| events.last().is_some_and(|last| last.time >= s.since))
            {
                deliveries.add(subscription.subscriber.clone(), &page);
            }
            deliveries.deliver(stage).await?;
            if events.len() < limit {
                break;
            }
            // A tree may keep all of them until it opens, and is written again for each page.
            let size: usize = events.iter().map(|event| HELD_EVENT_SIZE + event.data.size()).sum();
            if size < DATA_AT_ONCE / 2 {
                limit *= 2;
            }
        }
    }
    Ok(())
}
