//! Leaving the few notes that let an explanation find near misses without searching.

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Fault;
use super::ingest::Batch;
use super::pipeline::Lane;
use crate::domain::{Command, Digest, EventKey, Occurrence, Source, Span, Text, Timestamp};
use crate::kafka::Record;
use crate::store::Clue;
use crate::wire;

/// Classes and types that an instance keeps notes of.
pub const TYPES: usize = 256;

/// Until when the store has a note of each class and type.
#[derive(Default)]
pub struct NotedTypes(Mutex<HashMap<(Text, Text), Timestamp>>);

/// What is kept of a refused command.
#[derive(Serialize, Deserialize)]
pub struct Refused {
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

/// Notes each class and type now and then, and the unusual spellings that matched nobody.
pub async fn note_events(
    lane: &mut Lane<'_>,
    groups: &[(EventKey, Vec<Occurrence>)],
    unmatched: &[usize],
) -> Result<(), Fault> {
    let (rules, now) = (&lane.shared.config.rules, lane.store.now());
    let until = now + Span(rules.event_window.0 / 4);
    let mut types = Vec::new();
    {
        let mut noted = lane.shared.noted_types.0.lock();
        noted.retain(|_, until| *until > now);
        let same_type = |a: &(EventKey, _), b: &(EventKey, _)| {
            (&a.0.event_class, &a.0.event_type) == (&b.0.event_class, &b.0.event_type)
        };
        for (key, _) in groups.chunk_by(same_type).map(|run| &run[0]) {
            let name = (key.event_class.clone(), key.event_type.clone());
            if noted.len() < TYPES && !noted.contains_key(&name) {
                noted.insert(name.clone(), until);
                types.push((Clue::Types, until, name));
            }
        }
    }
    lane.store.jot(&types).await?;

    let outside = rules.outside_window(lane.frontier.commands);
    let spellings = unmatched.iter().map(|&group| &groups[group]).filter_map(|(key, events)| {
        // Most keys are their own folding, which is quicker to see than to make.
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
        if !key.match_key.starts_with('0') && key.match_key.bytes().all(is_plain) {
            return None;
        }
        let (folded, time) = (fold(key), events.last()?.time);
        let unusual = time > outside && !usual_spellings(&folded).contains(&key.match_key);
        unusual.then(|| (Clue::Spellings(folded), time, &key.match_key))
    });
    Ok(lane.store.jot(&spellings.collect::<Vec<_>>()).await?)
}

pub async fn note_refusals(batch: &mut Batch<'_>, records: &[Record]) -> Result<(), Fault> {
    let (limits, now) = (&batch.shared.config.rules.limits, batch.store.now());
    let notes = batch.refusals.of_commands().map(|(place, refusal, activity_id)| {
        let Record { source, value, .. } = &records[place];
        let digest = match wire::read_command(value.as_deref().unwrap_or_default(), limits) {
            Ok(Command::Register(register)) => Some(register.digest),
            _ => None,
        };
        let (error, message) = (refusal.code.as_str().into(), refusal.message.clone());
        (
            Clue::Refusals(activity_id),
            now,
            Refused { at: now, source: source.clone(), digest, error, message },
        )
    });
    Ok(batch.store.jot(&notes.collect::<Vec<_>>()).await?)
}
