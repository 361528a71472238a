//! Finding the held events that almost counted for a wait record.

use std::collections::{BTreeMap, BTreeSet};

use super::session::{ApiError, ApiSession};
use crate::base::wording::{nearest, quote, sentence};
use crate::base::{EventKey, Millis, Occurrence, Text, Timestamp};
use crate::expr::evaluate_filter;
use crate::rules::{Activity, Moment, Unsatisfied};
use crate::service::journal::OutcomeSettings;
use crate::service::reader::hints::{TYPES, fold, usual_spellings};
use crate::service::reader::large_data;
use crate::store::{Held, Hint, KeyEntries, Store, StoreError};
use crate::wire::api::{NearMiss, Reason};
use crate::wire::outgoing::event;

/// Near misses shown for each wait record.
const SHOWN: usize = 5;

pub struct Miss {
    /// Of its wait record.
    place: usize,
    reason: Reason,
    /// The lowest is the likeliest cause.
    pub unlikeliness: u8,
    pub message: String,
    pub key: EventKey,
    event: Occurrence,
}

impl Miss {
    pub fn view(&self) -> NearMiss<'_> {
        let Self { place, reason, message, key, .. } = self;
        let event = event((key, &self.event));
        NearMiss { missing: *place, reason: *reason, message: message.clone(), event }
    }
}

pub fn filter_failed(error: &str) -> String {
    format!("The filter failed on it: {}.", sentence(error).trim_end_matches('.'))
        .replace("?.", "?")
}

impl ApiSession<'_> {
    /// The events that `found` shows, and of a key with spilled entries a few from each of `times`.
    /// Oldest first.
    pub(super) async fn held(
        &mut self,
        key: &EventKey,
        found: &KeyEntries,
        times: &[Timestamp],
    ) -> Result<Vec<Occurrence>, ApiError> {
        let store = self.store().await?;
        let Held { mut events, mut repeats } = store.held(found).await?;
        for &time in times.iter().filter(|_| found.has_more()) {
            let mut page = store.more_held(key, (time, &[]), SHOWN).await?.held;
            events.append(&mut page.events);
            repeats.append(&mut page.repeats);
        }
        events.retain(|event| !repeats.iter().any(|repeat| repeat.is_of_event(key, event)));
        let settings = OutcomeSettings::of(&self.service.state.config);
        large_data::load(
            &self.service.kafka,
            &self.service.state.config.schemas,
            &settings,
            &mut events,
        )?;
        events.sort_by(|a, b| a.order().cmp(&b.order()));
        events.dedup();
        Ok(events)
    }
}

/// Why an event with a wait record's very key did not count, unless it does and is being applied.
fn why_not(
    activity: &Activity,
    &Unsatisfied { key, filter, start, since: own, .. }: &Unsatisfied,
    event: &Occurrence,
) -> Option<(Reason, String)> {
    let (since, until) = (own.unwrap_or(activity.head.since()), activity.head.until());
    if event.time < since && own.is_some() {
        let early = since.since(event.time);
        let message = format!("It came {early} too early for the amendment that added the record.");
        return Some((Reason::BeforeSince, message));
    } else if event.time < since {
        let (early, lookback) =
            (since.since(event.time), activity.head.registered_at.since(event.time));
        let message = format!(
            "It came {early} before the activity's since. A lookback of {lookback} would have counted it."
        );
        return Some((Reason::BeforeSince, message));
    }
    if event.time > until {
        return Some((
            Reason::AfterDeadline,
            format!("It came {} after the deadline.", event.time.since(until)),
        ));
    }
    if start.is_none_or(|start| Moment::of(event) <= start) {
        return Some((Reason::OutOfTurn, "It came before its turn in a sequence.".to_owned()));
    }
    match evaluate_filter(filter?, key, event, activity.context.as_deref()) {
        Ok(true) => None,
        Ok(false) => Some((Reason::FilterFalse, "The filter is false for it.".to_owned())),
        Err(error) => Some((Reason::FilterError, filter_failed(&error))),
    }
}

/// How unlikely it is that an event of `other` was meant for `key`. Most keys see events of many
/// types, so one of those says little, unless the type looks misspelt.
fn unlikeliness(key: &EventKey, other: &EventKey) -> u8 {
    let is_like = |own: &str, its: &str| own == its || nearest(own, [its]).is_some();
    match is_like(&key.event_class, &other.event_class) {
        _ if other == key => 0,
        _ if other.match_key != key.match_key => 1,
        true if is_like(&key.event_type, &other.event_type) => 2,
        true => 4,
        false => 5,
    }
}

/// The keys that might have been meant for `key`, and that key, the likeliest first.
async fn lookalikes(
    store: &mut Store,
    key: &EventKey,
    types: &BTreeSet<(Text, Text)>,
) -> Result<BTreeSet<(u8, EventKey)>, StoreError> {
    let folded = fold(key);
    let mut spellings = usual_spellings(&folded).to_vec();
    spellings.push(key.match_key.clone());
    spellings.extend(store.read_hints::<Text>(&Hint::Spellings(folded), Timestamp::MIN, 64).await?);
    let respelt = spellings.into_iter().map(|match_key| EventKey { match_key, ..key.clone() });
    let retyped = types
        .iter()
        .map(|(class, kind)| EventKey::new(class.clone(), kind.clone(), key.match_key.clone()));
    Ok(respelt.chain(retyped).map(|other| (unlikeliness(key, &other), other)).collect())
}

fn judge(
    activity: &Activity,
    record @ &Unsatisfied { key, .. }: &Unsatisfied,
    other: &EventKey,
    event: &Occurrence,
) -> Option<(Reason, String)> {
    if other == key {
        return why_not(activity, record, event);
    }
    let (has, wanted) = (quote(&other.match_key), quote(&key.match_key));
    Some(match other.match_key == key.match_key {
        true => (Reason::OtherType, "It has this match key, under another class or type.".into()),
        false => (
            Reason::SimilarKey,
            format!("Its match key is {has}, not {wanted}. Keys compare as exact text."),
        ),
    })
}

/// The latest near misses of a record, which comes with its place, among `events` of `other`.
fn misses_of_key(
    activity: &Activity,
    (place, record): (usize, &Unsatisfied),
    other: &EventKey,
    events: &[Occurrence],
) -> Vec<Miss> {
    let judged = events.iter().rev().filter_map(|event| {
        let (reason, message) = judge(activity, record, other, event)?;
        // An event from before the wait is often just the last round's.
        let unlikeliness =
            if reason == Reason::BeforeSince { 3 } else { unlikeliness(record.key, other) };
        Some(Miss {
            place,
            reason,
            unlikeliness,
            message,
            key: other.clone(),
            event: event.clone(),
        })
    });
    judged.take(if other == record.key { SHOWN - 2 } else { 1 }).collect()
}

/// The near misses of each of `records`, where `events` are all that there are.
pub fn misses_among(
    activity: &Activity,
    records: &[(usize, Unsatisfied)],
    events: &BTreeMap<&EventKey, Vec<Occurrence>>,
) -> Vec<Miss> {
    let of_record = |(place, record): &(usize, Unsatisfied)| {
        let is_awaited = |key: &EventKey| activity.slots.iter().any(|slot| slot.key == *key);
        let is_alike =
            |key: &EventKey| key.match_key == record.key.match_key || fold(key) == fold(record.key);
        let others = events
            .iter()
            .filter(|(key, _)| **key == record.key || (is_alike(key) && !is_awaited(key)));
        let mut misses = Vec::from_iter(
            others.flat_map(|(key, events)| misses_of_key(activity, (*place, record), key, events)),
        );
        misses.sort_by_key(|miss| miss.unlikeliness);
        misses.into_iter().take(SHOWN)
    };
    records.iter().flat_map(of_record).collect()
}

impl ApiSession<'_> {
    /// The near misses of each of `records`, which come with their places.
    pub(super) async fn near_misses(
        &mut self,
        activity: &Activity,
        records: &[(usize, Unsatisfied<'_>)],
    ) -> Result<Vec<Miss>, ApiError> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let hints = self.store().await?.read_hints(&Hint::Types, Timestamp::MIN, 8 * TYPES).await?;
        let types: BTreeSet<_> = hints.into_iter().take(8 * TYPES).collect();
        let awaited: BTreeSet<_> = activity.slots.iter().map(|slot| &slot.key).collect();
        let since = activity.head.since();
        let times = [Timestamp::MIN, since - Millis::seconds(60), since, activity.head.until()];
        let mut all = Vec::new();
        for &(place, ref record) in records {
            let store = self.store().await?;
            let mut others = lookalikes(store, record.key, &types).await?;
            others.retain(|(_, other)| other == record.key || !awaited.contains(other));
            let found = store.look_up(&Vec::from_iter(others.iter().map(|(_, key)| key))).await?;
            let mut misses = Vec::new();
            for ((_, other), found) in others.iter().zip(found) {
                if misses.len() >= SHOWN {
                    break;
                }
                let events = self.held(other, &found, &times).await?;
                misses.extend(misses_of_key(activity, (place, record), other, &events));
            }
            misses.sort_by_key(|miss| miss.unlikeliness);
            all.append(&mut misses);
        }
        Ok(all)
    }
}
