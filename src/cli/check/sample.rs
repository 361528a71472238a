//! What a record has besides its value: a topic, and so a source, a key and headers.

use crate::base::wording::{quote, suggestion};
use crate::base::{Code, Partition, Source, Timestamp};
use crate::cli::error::CliError;
use crate::kafka::{Header, Record};
use crate::outbound::{Registry, RegistryError};
use crate::service::OutcomeSettings;
use crate::settings::Settings;
use crate::wire::ParseError;
use crate::wire::schemas::{Schema, SchemaSet};
use crate::wire::sources::{SourceReader, Trial, is_binary_mode};

#[derive(Debug, clap::Args)]
pub struct RecordArgs {
    /// Read each message as a record of this event topic, by its source in the settings
    #[arg(long, value_name = "TOPIC")]
    topic: Option<String>,

    /// The record key that the events will be sent with
    #[arg(long, value_name = "KEY")]
    key: Option<String>,

    /// A header that they will be sent with; repeat it for more
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<Header>,

    /// The full name of the Avro or Protobuf type that a record written as JSON stands for
    #[arg(long, value_name = "NAME", requires = "topic")]
    schema: Option<String>,
}

fn header(text: &str) -> Result<Header, &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), Some(value.into())))
}

pub struct SampleRecord<'a> {
    args: &'a RecordArgs,
    settings: &'a OutcomeSettings,
    /// It lacks only its value.
    record: Record,
    registry: Option<Registry>,
}

impl<'a> SampleRecord<'a> {
    /// Without `--topic`, it is a record of the first event topic, which may have a source too.
    pub fn new(
        args: &'a RecordArgs,
        (all, settings): (&Settings, &'a OutcomeSettings),
        now: Timestamp,
    ) -> Result<Self, CliError> {
        let topics = all.topics()?;
        let topic = args.topic.as_ref().unwrap_or(&topics.events[0]);
        if !topics.events.contains(topic) && !topics.is_matched(topic) {
            let remedy = suggestion(topic, &topics.events).unwrap_or_else(|| {
                "; give --config a file with a source that names it, or whose pattern matches the \
                 whole name"
                    .to_owned()
            });
            let topic = quote(topic);
            return Err(CliError::Usage(format!("no source reads the topic {topic}{remedy}")));
        }
        let key = args.key.as_ref().map(|text| settings.sources.decoder(topic).key_from_text(text));
        let record = Record {
            source: Source { partition: Partition { topic: topic.into(), number: 0 }, offset: 0 },
            time: Some(now),
            key: key.transpose().map_err(CliError::Usage)?,
            value: None,
            headers: args.headers.clone(),
        };
        Ok(Self { args, settings, record, registry: all.registry.registry()? })
    }

    fn reader(&self) -> SourceReader<'_> {
        self.settings.sources.reader(&self.record.source.partition.topic)
    }

    /// Whether its source takes values that are bare Avro or Protobuf.
    pub fn has_schema(&self) -> bool {
        self.reader().decoder.schema.is_some()
    }

    /// Whether the messages are known to be records of an event topic, whatever they look like.
    pub fn is_record(&self) -> bool {
        self.args.topic.is_some() || !self.args.headers.is_empty()
    }

    /// Whether the headers are those of a CloudEvent, whose data may be anything at all.
    pub fn is_cloudevent(&self) -> bool {
        is_binary_mode(self.record.parts())
    }

    /// Unless the value `is_binary`, it is the JSON that its schema would give.
    pub fn with_value(&self, value: Option<&[u8]>, is_binary: bool) -> (Record, Trial) {
        let (is_decoded, schema) = (!is_binary, self.args.schema.clone());
        let record = Record { value: value.map(Vec::from), ..self.record.clone() };
        (record, Trial { is_decoded, schema, ..Trial::default() })
    }

    /// Adds those that the record needs from the registry.
    pub fn fetch_schemas(
        &self,
        (record, trial): (&Record, &Trial),
        schemas: &mut SchemaSet,
    ) -> Result<(), ParseError> {
        let (reader, limits) = (self.reader().on_trial(trial), &self.settings.rules.limits);
        while let Some(registry) = &self.registry
            && let Some(address) = reader.missing_schema(record.parts(), schemas, limits)
        {
            let schema = match registry.fetch(address) {
                Ok(written) => Schema::registered(&written),
                Err(RegistryError::Unusable(why)) => Err(why),
                Err(RegistryError::Unavailable(why)) => {
                    return Err(ParseError::new(Code::Malformed, 0, why));
                }
            };
            schemas.insert(address.id(), schema);
        }
        // Finding them may have read the record already.
        trial.warnings.take();
        Ok(())
    }
}
