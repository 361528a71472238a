//! Turning a record into its events.

use std::ops::RangeInclusive;

use crate::base::{Code, Event, EventKey, Occurrence, Refusal, Text, Timestamp};
use crate::kafka::Record;
use crate::rules::Limits;
use crate::service::journal::OutcomeSettings;
use crate::store::Fired;
use crate::wire::ParseError;
use crate::wire::schemas::SchemaSet;
use crate::wire::sources::{SourceReader, Trial};

const NO_TIMESTAMP: &str = "the record has no timestamp; produce it with one, or say where the \
                            time is in the topic's source, as with time = { pointer = \"/time\" }";

/// An event, and the CloudEvents `source` within which its id is unique.
pub type DecodedEvent = (EventKey, Occurrence, Option<Text>);

pub struct ReadEvent {
    pub event: DecodedEvent,
    pub fired: Option<Fired>,
}

/// Replaces `events` by those of the record, each of which has its time.
pub fn decode(
    settings: &OutcomeSettings,
    schemas: &SchemaSet,
    record: &Record,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let reader = settings.sources.reader(&record.source.partition.topic);
    decode_with(reader, schemas, &settings.rules.limits, record, events).map_err(|why| why.refusal)
}

/// What the events worker would make of the record at `now`, for `check` and for scenarios.
pub fn decode_on_trial(
    settings: &OutcomeSettings,
    (trial, schemas): (&Trial, &SchemaSet),
    record: &Record,
    now: Timestamp,
) -> (Vec<DecodedEvent>, Result<(), ParseError>) {
    let reader = settings.sources.reader(&record.source.partition.topic).on_trial(trial);
    let (limits, mut events) = (&settings.rules.limits, Vec::new());
    let result = decode_with(reader, schemas, limits, record, &mut events);
    if let Err(refusal) = check_times(record, &events, limits, now) {
        return (Vec::new(), Err(refusal.into()));
    }
    (occurred(events, record).collect(), result)
}

/// The `events` that [`decode`] found in `record`.
pub fn occurred(events: Vec<Event>, record: &Record) -> impl Iterator<Item = DecodedEvent> {
    events
        .into_iter()
        .filter_map(|event| event.time.map(|at| event.occurred(at, record.source.clone())))
}

/// The times of a record's events, if it has any. One that is too far ahead of `now` refuses the
/// whole record.
pub fn check_times(
    record: &Record,
    events: &[Event],
    limits: &Limits,
    now: Timestamp,
) -> Result<Option<RangeInclusive<Timestamp>>, Refusal> {
    let times = || events.iter().filter_map(|event| event.time);
    let Some((earliest, latest)) = times().min().zip(times().max()) else { return Ok(None) };
    limits.check_time(Some(latest), now).map_err(|mut refusal| {
        if record.time != Some(latest) {
            refusal.message.insert_str(0, "going by the time in its content, ");
        }
        refusal
    })?;
    Ok(Some(earliest..=latest))
}

fn decode_with(
    reader: SourceReader<'_>,
    schemas: &SchemaSet,
    limits: &Limits,
    record: &Record,
    events: &mut Vec<Event>,
) -> Result<(), ParseError> {
    events.clear();
    let mut result = reader.read(record.parts(), schemas, limits, events);
    events.iter_mut().for_each(|event| event.time = event.time.or(record.time));
    if events.extract_if(.., |event| event.time.is_none()).count() > 0 {
        result = Err(ParseError::new(Code::Invalid, 0, NO_TIMESTAMP));
    }
    if reader.decoder.reads_items() {
        events.iter_mut().zip(0..).for_each(|(event, item)| event.item = item);
    }
    result
}
