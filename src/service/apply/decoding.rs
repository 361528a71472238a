//! Turning a record into its events.

use crate::domain::{Event, Refusal};
use crate::kafka::Record;
use crate::service::journal::OutcomeSettings;
use crate::wire::sources::Parts;

pub fn decode(
    settings: &OutcomeSettings,
    record: &Record,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let Record { source, key, value, headers, .. } = record;
    let parts = Parts { key: key.as_deref(), value: value.as_deref(), headers };
    let decoder = settings.sources.decoder(&source.partition.topic);
    decoder.read(parts, &settings.rules.limits, events).map_err(|error| error.refusal)
}

/// Whether a record has events that count although it gets a dead letter.
pub fn is_partly_valid(settings: &OutcomeSettings, record: &Record) -> bool {
    let mut events = Vec::new();
    decode(settings, record, &mut events).is_err() && !events.is_empty()
}
