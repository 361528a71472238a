//! Leaving the few hints that let an explanation find near misses without searching.

use super::batch::BatchContext;
use super::holding::Group;
use crate::base::{EventKey, Millis, Text, Timestamp};
use crate::kafka::Record;
use crate::rules::Rules;
use crate::service::ServiceError;
use crate::service::state::InstanceState;
use crate::store::{Hint, Store, StoreError};

/// Classes and types that an instance keeps hints of.
pub const TYPES: usize = 256;

/// `key` without the differences in its match key that people overlook.
pub fn fold(key: &EventKey) -> EventKey {
    let trimmed = key.match_key.trim();
    let digits = trimmed.trim_start_matches('0');
    let bare = if digits.is_empty() && !trimmed.is_empty() { "0" } else { digits };
    EventKey { match_key: Text::from(bare).to_lowercase(), ..key.clone() }
}

/// The spellings of a folded key that an explanation tries without being told.
pub fn usual_spellings(folded: &EventKey) -> [Text; 2] {
    [folded.match_key.clone(), folded.match_key.to_uppercase()]
}

/// Leaves a hint of each class and type now and then.
pub async fn hint_at_types(
    state: &InstanceState,
    store: &mut Store,
    rules: &Rules,
    groups: &[Group],
) -> Result<(), StoreError> {
    let now = store.now();
    let until = now + Millis(rules.event_window.0 / 4);
    let mut types = Vec::new();
    {
        let mut hinted = state.hinted_types.lock();
        hinted.retain(|_, until| *until > now);
        let same_type = |a: &Group, b: &Group| {
            (&a.key.event_class, &a.key.event_type) == (&b.key.event_class, &b.key.event_type)
        };
        for Group { key, .. } in groups.chunk_by(same_type).map(|run| &run[0]) {
            let name = (key.event_class.clone(), key.event_type.clone());
            if hinted.len() < TYPES && !hinted.contains_key(&name) {
                hinted.insert(name.clone(), until);
                types.push((Hint::Types, until, name));
            }
        }
    }
    store.add_hints(&types).await
}

/// Leaves a hint of the unusual spellings that matched nobody, among the events after the time `outside`.
pub async fn hint_at_spellings(
    store: &mut Store,
    outside: Timestamp,
    unmatched: &[&Group],
) -> Result<(), StoreError> {
    let spellings = unmatched.iter().filter_map(|Group { key, events, .. }| {
        // Most keys are their own folding, which is quicker to see than to make.
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
        if !key.match_key.starts_with('0') && key.match_key.bytes().all(is_plain) {
            return None;
        }
        let (folded, time) = (fold(key), events.last()?.time);
        let unusual = time > outside && !usual_spellings(&folded).contains(&key.match_key);
        unusual.then(|| (Hint::Spellings(folded), time, &key.match_key))
    });
    store.add_hints(&spellings.collect::<Vec<_>>()).await
}

pub async fn hint_at_refusals(
    batch: &mut BatchContext<'_>,
    records: &[Record],
) -> Result<(), ServiceError> {
    // A hint would take yet more of a store that is full.
    let hints = batch
        .found
        .refusals
        .hints(records, batch.now)
        .filter(|_| !batch.pressure.refuses_registrations());
    let hints = Vec::from_iter(hints.map(|(id, hint)| (Hint::Refusals(id), hint.at, hint)));
    Ok(batch.store.add_hints(&hints).await?)
}
