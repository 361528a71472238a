//! Reading a record of one topic: opening it, and then finding its events.

use super::opening::{OpenValue, RecordOpener, TopicRegistry};
use super::options::{ReadOptions, Trial};
use super::select::Surroundings;
use super::{Decoder, Parts, Sources, framed_data};
use crate::base::Event;
use crate::rules::Limits;
use crate::wire::ParseError;
use crate::wire::schemas::{SchemaAddress, SchemaFile, SchemaSet};

#[derive(Clone, Copy)]
pub struct SourceReader<'a> {
    pub decoder: &'a Decoder,
    registry: Option<TopicRegistry<'a>>,
    trial: Option<&'a Trial>,
}

impl Sources {
    pub fn reader<'a>(&'a self, topic: &'a str) -> SourceReader<'a> {
        let registry = |url| TopicRegistry { url, topic: self.by_subject.then_some(topic) };
        let (decoder, registry) = (self.decoder(topic), self.registry.as_deref().map(registry));
        SourceReader { decoder, registry, trial: None }
    }
}

impl<'a> SourceReader<'a> {
    pub fn on_trial(self, trial: &'a Trial) -> Self {
        Self { trial: Some(trial), ..self }
    }

    /// A schema that [`Self::read`] needs for this record, and `schemas` lack. Once that is added,
    /// it may need another.
    pub fn missing_schema(
        self,
        record: Parts<'_>,
        schemas: &SchemaSet,
        limits: &Limits,
    ) -> Option<SchemaAddress<'a>> {
        let opener = RecordOpener::new(self.decoder, self.registry, record, schemas);
        // Only reading shows whether the key is needed, or what the value has inside it.
        if opener.names_unknown_schema() || record.value.is_some_and(framed_data::may_be_in) {
            _ = self.read_opened(record, &opener, limits, &mut Vec::new());
        }
        opener.missing.get()
    }

    /// Adds the record's events to `events`; none if it is to be skipped. The error is that of the
    /// first invalid event, and the others are added all the same.
    pub fn read(
        self,
        record: Parts<'_>,
        schemas: &SchemaSet,
        limits: &Limits,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        let opener = RecordOpener::new(self.decoder, self.registry, record, schemas);
        self.read_opened(record, &opener, limits, events)
    }

    fn read_opened(
        self,
        record: Parts<'_>,
        opener: &RecordOpener<'_, '_>,
        limits: &Limits,
        events: &mut Vec<Event>,
    ) -> Result<(), ParseError> {
        let Self { decoder, trial, .. } = self;
        let as_json = trial.filter(|trial| trial.is_decoded);
        let given_name = as_json.and_then(|trial| {
            trial.schema.as_deref().or(decoder.schema.as_ref().and_then(SchemaFile::name))
        });
        let options = ReadOptions {
            only: decoder.only.as_ref(),
            match_key: &decoder.match_key,
            time: &decoder.time,
            limits,
            around: Surroundings { key: opener, schema: None },
            is_decoded: false,
            trial,
        };
        match opener.value(as_json.is_some()) {
            Ok(OpenValue { bytes, is_decoded, schema }) => {
                let around = Surroundings { key: opener, schema: schema.as_deref().or(given_name) };
                let options = ReadOptions { around, is_decoded, ..options };
                decoder.find_events(Parts { value: bytes.as_deref(), ..record }, options, events)
            }
            // Its headers or its key may show that it is not wanted.
            Err(_) if decoder.skips_unread(record, options) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
