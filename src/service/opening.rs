//! The rest of a registration: subscribe, then mark the held events, and only then let it close.

use foldhash::{HashMap, HashSet};

use super::Fault;
use super::ingest::Batch;
use super::marks::Deliveries;
use crate::domain::{Activity, EventKey, Occurrence, RegistrationId, Text, Timestamp};
use crate::store::Subscriber;

/// Subscriptions made in one round trip.
const AT_ONCE: usize = 8192;

pub struct Opening {
    activity_id: Text,
    registration: RegistrationId,
    since: Timestamp,
    /// Of each slot.
    keys: Vec<EventKey>,
}

impl Opening {
    pub fn new(activity_id: &Text, activity: &Activity) -> Self {
        Self {
            activity_id: activity_id.clone(),
            registration: activity.head.registration,
            since: activity.head.since(),
            keys: activity.slots().map(|(_, slot)| slot.record.key.clone()).collect(),
        }
    }

    fn subscriptions(&self) -> impl Iterator<Item = (&EventKey, Subscriber)> {
        let subscriber = |slot| Subscriber {
            activity_id: self.activity_id.clone(),
            registration: self.registration,
            slot,
        };
        self.keys.iter().zip((0..).map(subscriber))
    }
}

pub async fn open(batch: &mut Batch<'_>, openings: &[Opening]) -> Result<(), Fault> {
    let mut closed = HashSet::default();
    let mut subscriptions = Vec::new();
    let mut complete = Vec::new();
    for opening in openings {
        for (key, subscriber) in opening.subscriptions() {
            if subscriptions.len() == AT_ONCE {
                let (subscriptions, complete) =
                    (std::mem::take(&mut subscriptions), std::mem::take(&mut complete));
                closed.extend(subscribe(batch, subscriptions, complete).await?);
            }
            subscriptions.push((key, subscriber, opening.since));
        }
        complete.push(opening);
    }
    closed.extend(subscribe(batch, subscriptions, complete).await?);

    // Another run opened these, and the relay may have cleared them away before this one subscribed.
    let late = openings.iter().filter(|opening| closed.contains(&opening.activity_id));
    Ok(batch.store.unsubscribe(&late.flat_map(Opening::subscriptions).collect::<Vec<_>>()).await?)
}

/// Subscribes, marks what was held, and opens the activities whose subscriptions are `complete`.
/// Returns those of them that had closed.
async fn subscribe(
    batch: &mut Batch<'_>,
    subscriptions: Vec<(&EventKey, Subscriber, Timestamp)>,
    complete: Vec<&Opening>,
) -> Result<Vec<Text>, Fault> {
    let mut places = HashMap::default();
    let mut keys = Vec::<(&EventKey, Vec<Subscriber>)>::new();
    let mut groups = Vec::with_capacity(subscriptions.len());
    for (key, subscriber, _) in &subscriptions {
        let group = *places.entry(*key).or_insert_with(|| {
            keys.push((key, Vec::with_capacity(1)));
            keys.len() - 1
        });
        keys[group].1.push(subscriber.clone());
        groups.push(group);
    }
    let found = batch.store.subscribe(&keys).await?;
    let mut held = Vec::with_capacity(found.len());
    for found in &found {
        let mut events: Vec<Occurrence> = found.held().collect::<Result<_, _>>()?;
        events.sort_by(|a, b| a.order().cmp(&b.order()));
        held.push(events);
    }

    // Of a crowded key's events, only the first from each `since` on can be a mark.
    let crowded = subscriptions.iter().zip(&groups).filter(|(_, group)| found[**group].has_more());
    let mut ranges: Vec<_> = crowded.map(|((key, _, since), _)| (*key, *since)).collect();
    ranges.sort_unstable();
    ranges.dedup();
    let spilled = batch.store.more_held(&ranges, 1).await?;

    let shared = batch.shared;
    let mut deliveries = Deliveries::new(&shared.config.rules);
    for ((key, subscriber, since), group) in subscriptions.into_iter().zip(groups) {
        let more = ranges.binary_search(&(key, since)).ok().map(|range| &spilled[range]);
        for events in more.into_iter().chain([&held[group]]).filter(|events| !events.is_empty()) {
            deliveries.add(subscriber.clone(), key, events);
        }
    }
    for opening in complete {
        deliveries.open(opening.activity_id.clone(), opening.registration);
    }
    deliveries.deliver(batch).await
}
