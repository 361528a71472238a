//! Why an activity is still waiting, or ended as it did.

use std::collections::BTreeSet;

use super::activities::not_found;
use super::session::{ApiError, ApiResult, ApiSession};
use crate::domain::{
    Activity, Entry, EventKey, MessageKind, Millis, Occurrence, Outcome, Report, State, Text,
    Timestamp, evaluate_filter,
};
use crate::service::apply::hints::{TYPES, fold, usual_spellings};
use crate::service::apply::large_data;
use crate::service::journal::OutcomeSettings;
use crate::store::{Cursor, Hint, KeyEntries, Store, StoreError};
use crate::wire::api::{Explanation, FrontierStatus, NearMiss, Reason, RecentRefusal};
use crate::wire::outgoing::{Shown, event, to_json};
use crate::wire::wording::{quote, sentence};

/// Missing wait records that are looked into, and near misses shown for each.
const RECORDS: usize = 20;
const SHOWN: usize = 5;

struct Miss {
    missing: usize,
    reason: Reason,
    message: String,
    key: EventKey,
    event: Occurrence,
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
        let mut events = store.held(found).await?;
        if found.has_more() {
            let cursors: Vec<_> = times.iter().map(|&time| (key, Cursor::From(time))).collect();
            events.extend(
                store.more_held(&cursors, SHOWN).await?.into_iter().flat_map(|page| page.events),
            );
        }
        let settings = OutcomeSettings::of(&self.service.state.config);
        large_data::load(&self.service.kafka, &settings, &mut events)?;
        events.sort_by(|a, b| a.order().cmp(&b.order()));
        events.dedup();
        Ok(events)
    }
}

/// Why an event with a wait record's very key did not count, unless it does and is being applied.
fn why_not(
    activity: &Activity,
    key: &EventKey,
    filter: Option<&str>,
    event: &Occurrence,
) -> Option<(Reason, String)> {
    let (since, until) = (activity.head.since(), activity.head.until());
    if event.time < since {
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
    match evaluate_filter(filter?, key, event, activity.context.as_deref()) {
        Ok(true) => None,
        Ok(false) => Some((Reason::FilterFalse, "The filter is false for it.".to_owned())),
        Err(error) => {
            Some((Reason::FilterError, format!("The filter failed on it: {}.", sentence(&error))))
        }
    }
}

/// The keys that might have been meant for `key`.
async fn lookalikes(
    store: &mut Store,
    key: &EventKey,
    types: &BTreeSet<(Text, Text)>,
) -> Result<BTreeSet<EventKey>, StoreError> {
    let folded = fold(key);
    let mut spellings = usual_spellings(&folded).to_vec();
    spellings.extend(store.read_hints::<Text>(&Hint::Spellings(folded), Timestamp::MIN, 64).await?);
    let respelt = spellings.into_iter().map(|match_key| EventKey { match_key, ..key.clone() });
    let retyped = types
        .iter()
        .map(|(class, kind)| EventKey::new(class.clone(), kind.clone(), key.match_key.clone()));
    Ok(respelt.chain(retyped).collect())
}

async fn near_misses(
    session: &mut ApiSession<'_>,
    activity: &Activity,
    report: &Report<'_>,
) -> Result<Vec<Miss>, ApiError> {
    let types: BTreeSet<_> = session
        .store()
        .await?
        .read_hints(&Hint::Types, Timestamp::MIN, 8 * TYPES)
        .await?
        .into_iter()
        .take(8 * TYPES)
        .collect();
    let awaited: BTreeSet<_> = activity.slots().map(|(_, slot)| &slot.key).collect();
    let since = activity.head.since();
    let times = [Timestamp::MIN, since - Millis::seconds(60), since, activity.head.until()];
    let mut all = Vec::new();
    for (missing, &(key, filter)) in report.missing.iter().take(RECORDS).enumerate() {
        let store = session.store().await?;
        let others = lookalikes(store, key, &types).await?;
        let keys: Vec<_> = [key]
            .into_iter()
            .chain(others.iter().filter(|other| !awaited.contains(other)))
            .collect();
        let mut misses = Vec::new();
        for (&other, found) in keys.iter().zip(store.look_up(&keys).await?) {
            if misses.len() >= SHOWN {
                break;
            }
            let events = session.held(other, &found, &times).await?.into_iter().rev();
            let judged = events.filter_map(|event| {
                let (reason, message) = if other == key {
                    why_not(activity, key, filter, &event)?
                } else if other.match_key == key.match_key {
                    (
                        Reason::OtherType,
                        "It has this match key, under another class or type.".to_owned(),
                    )
                } else {
                    let (has, wanted) = (quote(&other.match_key), quote(&key.match_key));
                    (
                        Reason::SimilarKey,
                        format!(
                            "Its match key is {has}, not {wanted}. Keys compare as exact text."
                        ),
                    )
                };
                Some(Miss { missing, reason, message, key: other.clone(), event })
            });
            misses.extend(judged.take(if other == key { SHOWN - 2 } else { 1 }));
        }
        all.append(&mut misses);
    }
    Ok(all)
}

fn summarize(
    report: &Report,
    misses: &[Miss],
    frontier: &FrontierStatus,
    now: Timestamp,
) -> String {
    let (head, have) = (report.head, report.events.len() as u32);
    let mut text = match (report.outcome, report.missing.first()) {
        (Some(Outcome::Satisfied), _) => return format!("It was satisfied at {}.", report.time),
        (Some(Outcome::Cancelled), _) => return format!("It was cancelled at {}.", report.time),
        (Some(Outcome::Deadline), _) => {
            format!("Its deadline passed with {have} of the {} events it needed.", head.need)
        }
        _ if head.state == State::Opening => "It is being registered.".to_owned(),
        (None, Some((key, _)))
            if have < head.need && head.cancellation.is_none() && head.until() > now =>
        {
            match report.missing.len() {
                1 => format!("It waits for {key}."),
                missing => format!(
                    "It waits for {} of {missing} missing events, such as {key}.",
                    head.need - have
                ),
            }
        }
        _ => "It is due to end, as soon as all input that could have come first has been read."
            .to_owned(),
    };
    if let Some(Miss { key, message, .. }) = misses.first() {
        text += &format!(" An event {key} came close. {message}");
    }
    if frontier.stalled && report.outcome.is_none() {
        text += &format!(
            " Reading is {:.0} s behind, so its events may be unread.",
            frontier.delay_seconds
        );
    }
    text
}

impl ApiSession<'_> {
    pub async fn explain(&mut self, activity_id: &str) -> ApiResult {
        let state = &self.service.state;
        let (config, frontier) = (&state.config, state.figures().frontier);
        let refused = self.refusals(activity_id, Timestamp::MIN).await?;
        let refused = &refused[refused.len().saturating_sub(SHOWN)..];
        let store = self.store().await?;
        let (entry, now) = (store.entry(activity_id).await?, store.now());

        let (mut activity_view, mut misses) = (None, Vec::new());
        let summary = match (&entry, refused.last()) {
            (Entry::Activity(activity), _) => {
                let report = activity.report(activity_id, &MessageKind::Completion);
                if matches!(report.outcome, None | Some(Outcome::Deadline)) {
                    misses = near_misses(self, activity, &report).await?;
                }
                activity_view = Some(self.view(activity_id, activity)?);
                summarize(&report, &misses, &frontier, now)
            }
            (Entry::Restored(_), _) => {
                "It completed before the last rebuild, and only its completion is kept.".to_owned()
            }
            (Entry::Cancelled(_), _) => {
                "It was cancelled before any registration, and will end as cancelled if one comes."
                    .to_owned()
            }
            (Entry::Free, Some(last)) => format!(
                "It is not registered: a command was refused as {}: {}.",
                last.error, last.message
            ),
            (Entry::Free, None) => not_found(activity_id, config.rules.history),
        };
        let near_misses = misses.iter().map(|miss| NearMiss {
            missing: miss.missing,
            reason: miss.reason,
            message: miss.message.clone(),
            event: event((&miss.key, &miss.event)),
        });
        let refusals = refused.iter().map(|refused| RecentRefusal {
            refused_at: Shown(refused.at),
            error: &refused.error,
            message: &refused.message,
            source: (&refused.source).into(),
        });
        Ok(to_json(&Explanation {
            summary,
            activity: activity_view.as_deref().and_then(|json| serde_json::from_slice(json).ok()),
            near_misses: near_misses.collect(),
            refusals: refusals.collect(),
            frontier,
        }))
    }
}
