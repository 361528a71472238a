//! What a record has besides its value: a topic, and so a source, a key and headers.

use std::cell::RefCell;

use crate::cli::error::CliError;
use crate::domain::wording::{quote, suggestion};
use crate::domain::{Code, Event, Limits};
use crate::kafka::Header;
use crate::outbound::{Registry, RegistryError};
use crate::settings::Settings;
use crate::wire::ParseError;
use crate::wire::schemas::{Schema, SchemaSet};
use crate::wire::sources::{Parts, Sources};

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
}

fn header(text: &str) -> Result<Header, &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), Some(value.into())))
}

pub struct SampleRecord<'a> {
    args: &'a RecordArgs,
    sources: Sources,
    /// For a sample that is written as JSON.
    json_sources: Sources,
    registry: Option<Registry>,
}

impl<'a> SampleRecord<'a> {
    pub fn new(args: &'a RecordArgs, settings: &Settings) -> Result<Self, CliError> {
        let topics = settings.topics()?;
        let sources = match &args.topic {
            None => Sources::default(),
            Some(topic) if topics.events.contains(topic) || topics.is_matched(topic) => {
                settings.sources()
            }
            Some(topic) => {
                let remedy = suggestion(topic, &topics.events).unwrap_or_else(|| {
                    "; give --config a file with a source that names it, or whose pattern \
                     matches the whole name"
                        .to_owned()
                });
                let topic = quote(topic);
                return Err(CliError::Usage(format!("no source reads the topic {topic}{remedy}")));
            }
        };
        let (json_sources, registry) =
            (sources.clone().without_schemas(), settings.registry.registry()?);
        Ok(Self { args, sources, json_sources, registry })
    }

    fn topic(&self) -> &str {
        self.args.topic.as_deref().unwrap_or_default()
    }

    /// Whether its source takes values that are bare Avro or Protobuf.
    pub fn has_schema(&self) -> bool {
        self.sources.decoder(self.topic()).schema.is_some()
    }

    /// Whether the messages are known to be records of an event topic, whatever they look like.
    pub fn is_record(&self) -> bool {
        self.args.topic.is_some() || !self.args.headers.is_empty()
    }

    /// Gives the result, and the source's warnings. Only a value that `is_binary` needs a schema.
    pub fn read(
        &self,
        value: Option<&[u8]>,
        is_binary: bool,
        limits: &Limits,
        events: &mut Vec<Event>,
    ) -> (Result<(), ParseError>, Vec<String>) {
        let key = self.args.key.as_deref().map(str::as_bytes);
        let (record, warnings) =
            (Parts { key, value, headers: &self.args.headers }, RefCell::default());
        let reader =
            if is_binary { &self.sources } else { &self.json_sources }.reader(self.topic());
        let mut schemas = SchemaSet::default();
        for (id, registry) in
            reader.schema_ids(record).filter_map(|id| Some((id, self.registry.as_ref()?)))
        {
            let schema = match registry.fetch(id.number) {
                Ok(written) => Schema::registered(&written),
                Err(RegistryError::Unusable(why)) => Err(why),
                Err(RegistryError::Unavailable(why)) => {
                    return (Err(ParseError::new(Code::Malformed, 0, why)), Vec::new());
                }
            };
            schemas.insert(id, schema);
        }
        (reader.read(record, &schemas, limits, events, Some(&warnings)), warnings.into_inner())
    }
}
