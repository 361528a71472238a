//! Turning a record into its events.

use crate::domain::{Code, Event, Refusal};
use crate::kafka::Record;
use crate::service::journal::OutcomeSettings;
use crate::wire::sources::Parts;

const NO_TIMESTAMP: &str = "the record has no timestamp; produce it with one, or say where the \
                            time is in the topic's source, as with time = { pointer = \"/time\" }";

/// Replaces `events` by those of the record, each of which has its time.
pub fn decode(
    settings: &OutcomeSettings,
    record: &Record,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let Record { source, key, value, headers, .. } = record;
    let parts = Parts { key: key.as_deref(), value: value.as_deref(), headers };
    let decoder = settings.sources.decoder(&source.partition.topic);
    events.clear();
    let result = decoder.read(parts, &settings.rules.limits, events);
    events.iter_mut().for_each(|event| event.time = event.time.or(record.time));
    if events.extract_if(.., |event| event.time.is_none()).count() > 0 {
        return Err(Refusal::new(Code::Invalid, NO_TIMESTAMP));
    }
    result.map_err(|error| error.refusal)
}

/// Whether a record has events that count although it gets a dead letter.
pub fn is_partly_valid(settings: &OutcomeSettings, record: &Record) -> bool {
    let mut events = Vec::new();
    decode(settings, record, &mut events).is_err() && !events.is_empty()
}
