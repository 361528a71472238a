//! The rest of a registration: subscribe, then mark the held events, and only then let it close.

use foldhash::{HashMap, HashMapExt, HashSet};

use super::marks::Deliveries;
use super::pipeline::StageContext;
use crate::domain::{Activity, EventKey, KeyEvents, Occurrence, RegistrationId, Text, Timestamp};
use crate::service::ServiceError;
use crate::store::{CachedEntry, Cursor, Subscriber};

pub struct Opening {
    activity_id: Text,
    registration: RegistrationId,
    since: Timestamp,
    filtered: bool,
    keys: Vec<(EventKey, Subscriber)>,
    /// The activity as it was created.
    pub cached: Option<CachedEntry>,
}

impl Opening {
    pub fn new(activity_id: &Text, activity: &Activity) -> Self {
        Self {
            activity_id: activity_id.clone(),
            registration: activity.head.registration,
            since: activity.head.since(),
            filtered: activity.head.filtered,
            keys: Subscriber::all(activity_id, activity)
                .into_iter()
                .map(|(key, s)| (key.clone(), s))
                .collect(),
            cached: None,
        }
    }

    fn subscriptions(&self) -> impl Iterator<Item = (&EventKey, Subscriber)> {
        self.keys.iter().map(|(key, subscriber)| (key, subscriber.clone()))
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
    let at_once = stage.state.config.batching.subscriptions;
    let cached: Vec<_> = openings.iter_mut().map(|opening| opening.cached.take()).collect();
    let mut closed = HashSet::default();
    let count = openings.iter().map(|opening| opening.keys.len()).sum();
    let mut subscriptions = Vec::with_capacity(at_once.min(count));
    let mut complete = Vec::new();
    for (opening, cached) in openings.iter().zip(cached) {
        for (key, subscriber) in opening.subscriptions() {
            if subscriptions.len() == at_once {
                let (subscriptions, complete) =
                    (std::mem::take(&mut subscriptions), std::mem::take(&mut complete));
                closed.extend(subscribe(stage, subscriptions, complete).await?);
            }
            let (since, filtered) = (opening.since, opening.filtered);
            subscriptions.push(Subscription { key, subscriber, since, filtered });
        }
        complete.push((opening, cached));
    }
    closed.extend(subscribe(stage, subscriptions, complete).await?);

    // Another run opened these, and the relay may have cleared them away before this one subscribed.
    let late = openings.iter().filter(|opening| closed.contains(&opening.activity_id));
    Ok(stage.store.unsubscribe(&late.flat_map(Opening::subscriptions).collect::<Vec<_>>()).await?)
}

/// Subscribes, marks what was held, and opens the activities whose subscriptions are `complete`.
/// Returns those of them that had closed.
async fn subscribe(
    stage: &mut StageContext<'_>,
    subscriptions: Vec<Subscription<'_>>,
    complete: Vec<(&Opening, Option<CachedEntry>)>,
) -> Result<Vec<Text>, ServiceError> {
    let mut places = HashMap::with_capacity(subscriptions.len());
    let mut keys = Vec::<(&EventKey, Vec<Subscriber>)>::with_capacity(subscriptions.len());
    let mut groups = Vec::with_capacity(subscriptions.len());
    for Subscription { key, subscriber, .. } in &subscriptions {
        let group = *places.entry(*key).or_insert_with(|| {
            keys.push((key, Vec::with_capacity(1)));
            keys.len() - 1
        });
        keys[group].1.push(subscriber.clone());
        groups.push(group);
    }
    let found = stage.store.subscribe(&keys).await?;
    let mut held = Vec::with_capacity(found.len());
    for found in &found {
        let mut events: Vec<Occurrence> = found.held().collect::<Result<_, _>>()?;
        events.sort_by(|a, b| a.order().cmp(&b.order()));
        held.push(events);
    }

    let spilled = subscriptions.iter().zip(&groups).filter(|(_, group)| found[**group].has_more());
    let (filtered, plain): (Vec<_>, Vec<_>) = spilled.map(|(s, _)| s).partition(|s| s.filtered);
    mark_spilled_through_filters(stage, filtered).await?;
    mark_earliest_spilled(stage, plain).await?;

    let held: Vec<_> =
        keys.iter().zip(&held).map(|((key, _), events)| KeyEvents::new(key, events)).collect();
    let mut deliveries = Deliveries::new(stage.rules, stage.budget);
    for (Subscription { subscriber, .. }, group) in subscriptions.into_iter().zip(groups) {
        if !held[group].occurrences().is_empty() {
            deliveries.add(subscriber, &held[group]);
        }
    }
    deliveries.reserve(complete.len());
    for (opening, cached) in complete {
        deliveries.open(opening.activity_id.clone(), opening.registration, cached);
    }
    deliveries.deliver(stage).await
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
        let firsts = stage.store.more_held(&cursors, 1).await?;
        let firsts: Vec<_> = ranges
            .iter()
            .zip(&firsts)
            .map(|(range, first)| KeyEvents::new(range[0].key, first))
            .collect();
        let mut deliveries = Deliveries::new(stage.rules, stage.budget);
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
        let (key, mut events) = (group[0].key, Vec::new());
        loop {
            let cursor = events.last().map_or(Cursor::From(group[0].since), Cursor::After);
            events = stage
                .store
                .more_held(&[(key, cursor)], state.config.batching.held_events)
                .await?
                .concat();
            let page = KeyEvents::new(key, &events);
            let mut deliveries = Deliveries::new(stage.rules, stage.budget);
            for subscription in
                group.iter().filter(|s| events.last().is_some_and(|last| last.time >= s.since))
            {
                deliveries.add(subscription.subscriber.clone(), &page);
            }
            deliveries.deliver(stage).await?;
            if events.len() < state.config.batching.held_events {
                break;
            }
        }
    }
    Ok(())
}
