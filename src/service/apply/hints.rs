//! Leaving the few hints that let an explanation find near misses without searching.

use serde::{Deserialize, Serialize};

use smallvec::SmallVec;

use super::batch::BatchContext;
use super::pipeline::StageContext;
use crate::domain::{Digest, EventKey, Millis, Occurrence, Source, Text, Timestamp};
use crate::kafka::Record;
use crate::service::ServiceError;
use crate::store::Hint;

/// Classes and types that an instance keeps hints of.
pub const TYPES: usize = 256;

/// About what Redis takes for a held event besides its texts, and for the record of an event's id.
const ENTRY_OVERHEAD: usize = 95;

/// What is kept of a refused command.
#[derive(Serialize, Deserialize)]
pub struct RefusalHint {
    pub at: Timestamp,
    pub source: Source,
    /// If it was a registration that could be read.
    pub digest: Option<Digest>,
    pub error: Text,
    pub message: String,
}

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

/// Leaves a hint of each class and type now and then, and the unusual spellings that matched nobody.
pub async fn hint_at_events(
    stage: &mut StageContext<'_>,
    groups: &[(EventKey, SmallVec<[Occurrence; 1]>)],
    unmatched: &[usize],
) -> Result<(), ServiceError> {
    let (rules, now) = (&stage.settings.rules, stage.store.now());
    let until = now + Millis(rules.event_window.0 / 4);
    let mut types = Vec::new();
    {
        let mut hinted = stage.state.hinted_types.lock();
        hinted.retain(|_, until| *until > now);
        let same_type = |a: &(EventKey, _), b: &(EventKey, _)| {
            (&a.0.event_class, &a.0.event_type) == (&b.0.event_class, &b.0.event_type)
        };
        for (key, _) in groups.chunk_by(same_type).map(|run| &run[0]) {
            let name = (key.event_class.clone(), key.event_type.clone());
            if hinted.len() < TYPES && !hinted.contains_key(&name) {
                hinted.insert(name.clone(), until);
                types.push((Hint::Types, until, name));
            }
        }
    }
    stage.store.add_hints(&types).await?;

    let outside = rules.outside_window(stage.frontier.commands);
    let spellings = unmatched.iter().map(|&group| &groups[group]).filter_map(|(key, events)| {
        // Most keys are their own folding, which is quicker to see than to make.
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
        if !key.match_key.starts_with('0') && key.match_key.bytes().all(is_plain) {
            return None;
        }
        let (folded, time) = (fold(key), events.last()?.time);
        let unusual = time > outside && !usual_spellings(&folded).contains(&key.match_key);
        unusual.then(|| (Hint::Spellings(folded), time, &key.match_key))
    });
    Ok(stage.store.add_hints(&spellings.collect::<Vec<_>>()).await?)
}

pub async fn hint_at_refusals(
    batch: &mut BatchContext<'_>,
    records: &[Record],
) -> Result<(), ServiceError> {
    let now = batch.store.now();
    let hints = batch.refusals.iter().filter_map(|refused| {
        let hint = RefusalHint {
            at: now,
            source: records[refused.place].source.clone(),
            digest: refused.digest,
            error: refused.refusal.code.as_str().into(),
            message: refused.refusal.message.clone(),
        };
        Some((Hint::Refusals(refused.activity_id.as_ref()?), now, hint))
    });
    Ok(batch.store.add_hints(&hints.collect::<Vec<_>>()).await?)
}

/// Reports what held events take, whenever that has grown by a portion of Redis's limit.
pub async fn hint_at_held_bytes(
    batch: &mut BatchContext<'_>,
    held: &[(&EventKey, &[Occurrence])],
    is_in_kafka: impl Fn(&Occurrence) -> bool,
) -> Result<(), ServiceError> {
    let Some(portion) = batch.pressure.portion() else { return Ok(()) };
    let events = || held.iter().flat_map(|(_, events)| *events);
    let Some(latest) = events().map(|event| event.time).max() else { return Ok(()) };
    let size = |event: &Occurrence| {
        let id = event.id.as_ref().map_or(0, |id| ENTRY_OVERHEAD + id.len());
        let is_left = event.data.large().is_some() && is_in_kafka(event);
        let data = if is_left { size_of::<Digest>() } else { event.data.size() };
        (ENTRY_OVERHEAD + id + event.raised_by.as_ref().map_or(0, |name| name.len()) + data) as u64
    };
    let bytes = {
        let unreported = &mut *batch.state.unreported_bytes.lock();
        *unreported += events().map(size).sum::<u64>();
        if *unreported < portion {
            return Ok(());
        }
        std::mem::take(unreported)
    };
    Ok(batch.store.add_hints(&[(Hint::HeldBytes, latest, bytes)]).await?)
}
