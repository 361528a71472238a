//! Turning a record into its events.

use crate::domain::{Code, Event, Refusal};
use crate::kafka::Record;
use crate::service::journal::OutcomeSettings;
use crate::wire::schemas::SchemaSet;

const NO_TIMESTAMP: &str = "the record has no timestamp; produce it with one, or say where the \
                            time is in the topic's source, as with time = { pointer = \"/time\" }";

/// Replaces `events` by those of the record, each of which has its time.
pub fn decode(
    settings: &OutcomeSettings,
    schemas: &SchemaSet,
    record: &Record,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let reader = settings.sources.reader(&record.source.partition.topic);
    events.clear();
    let result = reader.read(record.parts(), schemas, &settings.rules.limits, events, None);
    events.iter_mut().for_each(|event| event.time = event.time.or(record.time));
    if events.extract_if(.., |event| event.time.is_none()).count() > 0 {
        return Err(Refusal::new(Code::Invalid, NO_TIMESTAMP));
    }
    result.map_err(|error| error.refusal)
}

/// Whether a record has events that count although it gets a dead letter.
pub fn is_partly_valid(settings: &OutcomeSettings, schemas: &SchemaSet, record: &Record) -> bool {
    let mut events = Vec::new();
    decode(settings, schemas, record, &mut events).is_err() && !events.is_empty()
}
